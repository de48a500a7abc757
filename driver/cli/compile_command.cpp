#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/compile.h"
#include "driver/op/read_op.h"
#include "driver/output_file.h"
#include "runtime/base/error.h"

namespace autotune::cli {
namespace {

int compile_op(const Arguments& arguments) {
  const driver::Settings settings = settings_from(arguments);
  const std::optional<std::string> output = arguments.text("output-file");
  if (!output && settings.output_path.empty())
    bad_input("compile needs --output-file FILE, or --output-path DIR for the sources");
  const driver::ConfigChoice choice = driver::parse_config_choice(arguments.text("config").value_or("best"));
  const auto op = op_from(arguments.operands.front(), arguments);
  if (output) refuse_to_overwrite(*output, arguments.operands);
  const driver::Compiled compiled = driver::compile(*op, settings, choice, dims_from(arguments));
  const std::string path = output.value_or(fmt::format("{}/{}.so", compiled.folder, op->info().identifier));
  if (!output && compiled.folder.empty())
    bad_input("a bundle has no sources, so compile needs --output-file FILE");
  driver::write_output_file(path, compiled.library);
  if (is_standard_output(path)) return 0;

  if (arguments.flag("json")) {
    nlohmann::ordered_json line = {{"name", op->info().identifier},
                                   {"op_id", op->info().id},
                                   {"target", compiled.target},
                                   {"threads", compiled.threads},
                                   {"origin", compiled.origin},
                                   {"config", tuner::config_to_json(compiled.config)},
                                   {"library", path}};
    if (!compiled.folder.empty()) line["folder"] = compiled.folder;
    for (const auto& [name, amount] : compiled.resources)
      line["resources"][name] = static_cast<std::int64_t>(amount);
    print_json(line);
  } else {
    print_line(fmt::format("{}: {} for {} ({}: {})", path, op->info().identifier, compiled.target,
                           compiled.origin, tuner::to_text(compiled.config)));
    if (!compiled.folder.empty()) print_line("sources: " + compiled.folder);
  }
  return 0;
}

}  // namespace

Command compile_command() {
  return {"compile",
          "Build the best known config, or the default, with no timing",
          "OP",
          1,
          1,
          with_build_options(
              {{"output-file", "FILE", "the shared library to write"}, kConfigOption, kShapeInputOption}),
          compile_op};
}

}  // namespace autotune::cli

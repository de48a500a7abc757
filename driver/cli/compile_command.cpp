#include <unistd.h>

#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/config_file.h"
#include "driver/cli/print.h"
#include "driver/core/output_file.h"
#include "driver/jobs/compile.h"
#include "driver/jobs/given_sources.h"
#include "driver/jobs/tune.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"
#include "tuner/recorded/recording.h"
#include "tuner/recorded/text_log.h"

namespace autotune::cli {
namespace {

using driver::BuildPart;

BuildPart stage_from(const Arguments& arguments) {
  const std::string stage = ascii_lower(arguments.text("stage").value_or("all"));
  if (stage != "all" && stage != "host" && stage != "device")
    bad_input("--stage takes all, host or device, not {}", quote_name(stage));
  return stage == "all" ? BuildPart::All : stage == "host" ? BuildPart::Host : BuildPart::Device;
}

// A search writes the file, so before one it may be missing or empty.
std::optional<tuner::ConfigFile> config_file_from(const Arguments& arguments) {
  const std::optional<std::string> path = arguments.text("config-file");
  if (!path || (arguments.flag("search") && access(path->c_str(), F_OK) != 0)) return std::nullopt;
  const std::string text = tuner::read_log_bytes(*path);
  if (text.empty() && arguments.flag("search")) return std::nullopt;
  return tuner::parse_config_file(text, *path);
}

driver::Compiled compile_sources(const Arguments& arguments, const driver::Settings& settings,
                                 BuildPart stage) {
  if (!arguments.operands.empty()) bad_input("compile takes an OP or given sources, not both");
  if (arguments.flag("search") || arguments.text("config")) bad_input("{}", kGivenSourcesNeedSpec);
  const auto path_of = [&](std::string_view name, bool is_needed) {
    if (is_needed && !arguments.text(name)) bad_input("with given sources, this stage needs --{}", name);
    return is_needed ? *arguments.text(name) : "";
  };
  const std::optional<tuner::ConfigFile> file = config_file_from(arguments);
  return driver::compile_given(
      {path_of("tiling-def", true), path_of("host-tiling", stage != BuildPart::Device),
       path_of("kernel", stage != BuildPart::Host), arguments.text("graph-name").value_or(""),
       file ? file->line.config : ""},
      settings, stage);
}

// Returns false, and searches nothing, if the config file has the answer.
bool search_first(const driver::Workload& op, driver::Settings settings, const Arguments& arguments,
                  const std::optional<tuner::ConfigFile>& file) {
  settings.output_path.clear();  // only the winner's folder is wanted
  driver::TuneOptions options = search_options_from(arguments);
  op.require_whole();
  options.dims = driver::dims_at(op.choose_sizes(dims_from(arguments)));
  const std::optional<std::string> path = arguments.text("config-file");
  if (file && stands_for_search(*file, *path, op, settings, options)) return false;

  print_note("tuning " + op.info().identifier);
  const driver::TuneResult result = driver::tune(op, settings, options).back();
  if (path && !result.top.empty()) {
    const driver::RankedResult& winner = result.top.front();
    const tuner::LogLine line{driver::config_text_for_manifest(winner.config), winner.time_ns};
    driver::write_output_file(*path, tuner::format_config_file({line, true, tuned_for(result)}));
  }
  return true;
}

driver::Compiled compile_op(const Arguments& arguments, const driver::Settings& settings, BuildPart stage) {
  using Kind = driver::ConfigChoice::Kind;
  if (arguments.operands.empty())
    bad_input("compile needs OP, or --tiling-def, --host-tiling and --kernel; see `autotune compile --help`");
  if (arguments.text("config") && arguments.text("config-file"))
    bad_input("give --config or --config-file, not both");
  driver::ConfigChoice choice = driver::parse_config_choice(arguments.text("config").value_or("best"));
  const std::optional<tuner::ConfigFile> file = config_file_from(arguments);
  const auto op = op_from(arguments.operands.front(), arguments);
  if (op->is_cut() && arguments.text("config-file"))
    bad_input("each piece of a model has its own knobs, which one --config-file cannot hold");
  const bool may_search =
      arguments.flag("search") && choice.kind != Kind::Default && choice.kind != Kind::Random;
  const bool searched = may_search && search_first(*op, settings, arguments, file);
  const bool uses_file = file && !searched;
  if (uses_file) {
    require_tuned_for(*file, *arguments.text("config-file"), *op, settings);
    choice = choice_in(*file);
  }
  driver::Compiled compiled = driver::compile(*op, settings, choice, dims_from(arguments), stage);
  if (uses_file) compiled.origin = "file";
  return compiled;
}

int compile(const Arguments& arguments) {
  const driver::Settings settings = settings_from(arguments);
  const BuildPart stage = stage_from(arguments);
  const std::optional<std::string> output = arguments.text("output-file");
  if (!output && settings.output_path.empty())
    bad_input("compile needs --output-file FILE, or --output-path DIR for the sources");
  std::vector<std::string> sources;
  for (const char* name : {"tiling-def", "host-tiling", "kernel"}) {
    if (const auto path = arguments.text(name)) sources.push_back(*path);
  }
  for (const auto& read : {sources, arguments.operands, arguments.texts("config-file")})
    refuse_to_overwrite(output.value_or(""), read);
  const driver::Compiled compiled =
      (sources.empty() ? compile_op : compile_sources)(arguments, settings, stage);
  if (!output && compiled.folder.empty())
    bad_input("a bundle has no sources, so compile needs --output-file FILE");
  const std::string_view suffix =
      stage == BuildPart::Device ? driver::parse_target(compiled.target).toolchain->traits.device_part_suffix
                                 : "so";
  const std::string path = output.value_or(fmt::format("{}/{}.{}", compiled.folder, compiled.name, suffix));
  driver::write_output_file(path, compiled.library);
  if (is_standard_output(path)) return 0;

  if (arguments.flag("json")) {
    nlohmann::ordered_json line = {{"name", compiled.name},
                                   {"op_id", compiled.op_id},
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
    print_line(fmt::format("{}: {} for {} ({}{}{})", path, compiled.name, compiled.target, compiled.origin,
                           compiled.config.empty() ? "" : ": ", tuner::to_text(compiled.config)));
    if (!compiled.folder.empty()) print_line("sources: " + compiled.folder);
  }
  return 0;
}

}  // namespace

Command compile_command() {
  return {"compile",
          "Build the best known config, or the default, with no timing",
          "OP",
          0,
          1,
          with_build_options(with_search_options({
              {"output-file", "FILE", "the shared library to write"},
              {"stage", "all|host|device", "which of the sources to build", Given::AlsoInEnvironment},
              kConfigOption,
              {"config-file", "FILE", "build the config in this file; a search writes its winner there"},
              {"tiling-def", "HEADER", "in place of an OP: the tiling struct,"},
              {"host-tiling", "SOURCE", "the host's tiling function"},
              {"kernel", "SOURCE", "and the kernel, to be built as they are"},
              kShapeInputOption,
              {"search", "", "tune first, with the next five options as for tune", Given::AlsoInEnvironment},
          })),
          compile};
}

}  // namespace autotune::cli

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/core/output_file.h"
#include "driver/spec/source_files.h"
#include "driver/spec/starting_spec.h"
#include "runtime/base/error.h"
#include "runtime/text/quoting.h"

namespace autotune::cli {
namespace {

using Json = nlohmann::ordered_json;

// Laid out to be edited: a line for each key, knob and argument.
std::string spec_text(const Json& value, int depth = 0) {
  if (value.is_primitive()) return json_text(value);
  const bool is_tall = depth < 2 && value.is_object() &&
                       std::ranges::any_of(value, [](const Json& part) { return part.is_structured(); });
  const std::string indent = is_tall ? "\n" + std::string(2 * depth + 2, ' ') : "";
  std::string text;
  for (const auto& [key, part] : value.items()) {
    text += text.empty() ? indent : is_tall ? "," + indent : ", ";
    text += (value.is_object() ? spec_text(key) + ": " : "") + spec_text(part, depth + 1);
  }
  return value.is_array() ? "[" + text + "]" : "{" + text + indent.substr(0, 2 * depth + 1) + "}";
}

int write_starting_spec(const Arguments& arguments) {
  const std::string output = arguments.text("output").value_or("-");
  const bool to_file = !is_standard_output(output);
  refuse_to_overwrite(output, arguments.operands);
  if (to_file && access(output.c_str(), F_OK) == 0 && !arguments.flag("force"))
    bad_input("{} exists; --force replaces it", output);
  const driver::StartingSpecOptions options{
      arguments.text("entry").value_or(""),
      to_file ? driver::parent_folder(driver::join_path(driver::working_folder(), output)) : "",
      arguments.list("runtime")};
  const Json spec = driver::starting_spec(arguments.operands.front(), options, reading_settings(arguments));
  if (to_file) driver::write_output_file(output, spec_text(spec) + "\n");
  if (arguments.flag("json")) {
    print_json(spec);
  } else if (!to_file) {
    print_line(spec_text(spec));
  }
  print_note(
      "the sizes and the knobs' values are guesses; give \"write_only\": true to each output that is not "
      "read");
  return 0;
}

}  // namespace

Command init_command() {
  return {"init",
          "Write a starting spec for a C, C++, CUDA or OpenCL kernel, from its signature",
          "FILE",
          1,
          1,
          {{"output", "FILE", "write it here, and not to standard output"},
           {"entry", "NAME", "the kernel, where the file has several"},
           {"runtime", "NAME,...", "the numbers that callers pass: integers become symbols"},
           {"force", "", "replace the output if it exists"},
           kCompileOptionsOption},
          write_starting_spec};
}

}  // namespace autotune::cli

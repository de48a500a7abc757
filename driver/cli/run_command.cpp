#include <unistd.h>

#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/jobs/run.h"
#include "driver/pending/pending.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

int run_op(const Arguments& arguments) {
  const driver::Settings settings = settings_from(arguments);
  const std::optional<std::string> output = arguments.text("output");
  if (!output) bad_input("run needs --output FILE");
  refuse_to_overwrite(*output, arguments.operands);
  const driver::ConfigChoice choice = driver::parse_config_choice(arguments.text("config").value_or("best"));
  driver::GivenInputs inputs = read_inputs(arguments.texts("input"));
  const auto op = op_from(driver::read_op_bytes(arguments.operands.front()), arguments.operands.front(),
                          inputs, arguments);

  const driver::RunResult result =
      driver::run(*op, settings, std::move(inputs), choice, dims_from(arguments));
  driver::write_tensor_file(*output, result.outputs);
  if (choice.kind == driver::ConfigChoice::Kind::Best && choice.overrides.empty()) {
    driver::note_served(*op, settings, result.sizes);
  }
  if (is_standard_output(*output)) return 0;

  nlohmann::ordered_json outputs = nlohmann::ordered_json::array();
  for (const auto& [name, tensor] : result.outputs) {
    outputs.push_back({{"name", name}, {"dtype", dtype_name(tensor.dtype)}, {"shape", tensor.shape}});
    if (arguments.flag("json")) continue;
    print_line(fmt::format("{}: {} {} {}", *output, quote_name(name), dtype_name(tensor.dtype),
                           shape_text({tensor.shape.begin(), tensor.shape.end()})));
  }
  if (arguments.flag("json")) {
    print_json({{"name", op->info().identifier},
                {"dims", result.sizes},
                {"origin", result.origin},
                {"config", tuner::config_to_json(result.config)},
                {"file", *output},
                {"outputs", outputs}});
  }
  return 0;
}

}  // namespace

driver::GivenInputs read_inputs(const std::vector<std::string>& words) {
  driver::GivenInputs inputs;
  for (const std::string& word : words) {
    // Names and paths may both hold '=', so the split is the first that leaves a file.
    std::size_t equals = access(word.c_str(), F_OK) == 0 ? std::string::npos : word.find('=');
    for (std::size_t at = equals; at != std::string::npos; at = word.find('=', at + 1)) {
      if (access(word.c_str() + at + 1, F_OK) != 0) continue;
      equals = at;
      break;
    }
    const std::string path = word.substr(equals + 1);
    std::vector<driver::NamedTensor> tensors = driver::read_tensor_file(path);
    if (equals != std::string::npos) {
      const std::string name = word.substr(0, equals);
      if (tensors.size() > 1) std::erase_if(tensors, [&](const auto& tensor) { return tensor.name != name; });
      if (tensors.empty()) bad_input("{} has no tensor {}", path, quote_name(name));
      tensors.front().name = name;
    }
    for (auto& [name, tensor] : tensors) {
      if (!inputs.emplace(name, std::move(tensor)).second) {
        if (name.empty()) bad_input("{} does not name its tensor: give it as NAME={}", path, path);
        bad_input("input {} is given twice", quote_name(name));
      }
    }
  }
  return inputs;
}

std::unique_ptr<driver::Workload> op_from(const std::string& path, const Arguments& arguments) {
  const driver::GivenInputs inputs = read_inputs(arguments.texts("input"));
  return op_from(driver::read_op_bytes(path), path, inputs, arguments);
}

std::unique_ptr<driver::Workload> op_from(std::string_view bytes, const std::string& path,
                                          const driver::GivenInputs& inputs, const Arguments& arguments) {
  const auto release = arguments.text("release");
  if (release && *release != "0.1.0") bad_input("--release takes 0.1.0, the only earlier release");
  std::unique_ptr<driver::Workload> op =
      driver::parse_op(bytes, path, inputs, dims_from(arguments), reading_settings(arguments),
                       release ? codegen::Expansions::FirstRelease : codegen::Expansions::Current);
  if (const auto name = arguments.text("graph-name")) op->rename(*name);
  return op;
}

std::vector<std::unique_ptr<driver::Workload>> ops_from(const std::vector<std::string>& paths,
                                                        const Arguments& arguments) {
  const driver::GivenInputs inputs = read_inputs(arguments.texts("input"));
  std::vector<std::unique_ptr<driver::Workload>> ops;
  for (const std::string& path : expand_folders(paths))
    ops.push_back(op_from(driver::read_op_bytes(path), path, inputs, arguments));
  if (ops.size() > 1 && arguments.text("graph-name"))
    bad_input("--graph-name takes one op, and there are {}", ops.size());
  return ops;
}

Command run_command() {
  return {
      "run",
      "Run an op once on tensors from files",
      "OP",
      1,
      1,
      with_build_options({{"input", "[NAME=]FILE",
                           "a .safetensors file of named tensors, NAME=FILE.npy, or an ONNX .pb tensor"},
                          {"output", "FILE", "the .safetensors file to write, or a .npy file for one output"},
                          kConfigOption}),
      run_op};
}

}  // namespace autotune::cli

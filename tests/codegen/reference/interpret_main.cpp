// interpret GRAPH OUTPUT [INPUTS]: writes the reference's NAME.low, NAME.high and NAME.value for each output.
// Without INPUTS it makes samples, and writes those too.
#include <algorithm>

#include "codegen/graph/read_json.h"
#include "codegen/reference/interpreter.h"
#include "codegen/reference/samples.h"
#include "driver/tensor_files/tensor_files.h"
#include "runtime/base/error.h"
#include "runtime/system/files.h"

using namespace autotune;

int main(int argc, char** argv) try {
  if (argc < 3) bad_input("usage: interpret GRAPH OUTPUT [INPUTS]");
  const codegen::Graph graph = codegen::read_graph_json(try_read_file(argv[1]).value_or(""), argv[1]);
  std::vector<Tensor> inputs = codegen::sample_inputs(graph, {}, 0);
  std::vector<driver::NamedTensor> given, results;
  if (argc > 3) given = driver::read_tensor_file(argv[3]);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = graph.signature.inputs[i].name;
    const auto found = std::ranges::find(given, name, &driver::NamedTensor::name);
    if (found != given.end()) inputs[i] = found->tensor;
    if (given.empty()) results.push_back({name, inputs[i]});
  }
  const std::vector<codegen::Expected> outputs = codegen::interpret(graph, {}, inputs, {.keep_values = true});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = graph.signature.outputs[i].name;
    results.push_back({name + ".low", outputs[i].low});
    results.push_back({name + ".high", outputs[i].high});
    results.push_back({name + ".value", outputs[i].value});
  }
  driver::write_tensor_file(argv[2], results);
  return 0;
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}

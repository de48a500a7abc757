#include "codegen/reference/interpreter.h"

#include "codegen/reference/evaluator.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

void check_reference_inputs(const Graph& graph, const SymbolValues& sizes, std::span<const Tensor> inputs) {
  const std::vector<TensorSpec>& specs = graph.signature.inputs;
  if (inputs.size() != specs.size()) bad_input("the op takes {} inputs, not {}", specs.size(), inputs.size());
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const reference::Dims shape = evaluate(specs[i].shape, sizes);
    if (inputs[i].dtype != specs[i].dtype || inputs[i].count() != reference::product_of(shape)) {
      bad_input("input '{}' must be {} {}", specs[i].name, dtype_name(specs[i].dtype),
                shape_text(Shape(shape.begin(), shape.end())));
    }
  }
}

}  // namespace

std::vector<Expected> interpret(const Graph& graph, const SymbolValues& sizes, std::span<const Tensor> inputs,
                                const InterpreterOptions& options) {
  using reference::Cell;
  check_reference_inputs(graph, sizes, inputs);
  std::vector<Expected> outputs;
  for (const TensorSpec& spec : graph.signature.outputs) {
    const auto blank = [&] { return reference::make_tensor(spec.dtype, evaluate(spec.shape, sizes)); };
    outputs.push_back({blank(), blank(), options.keep_values ? blank() : Tensor{}});
  }
  reference::Evaluator(graph, sizes, inputs, /*exact=*/false)
      .evaluate(graph.results, [&](std::size_t i, std::int64_t first, std::span<const Cell> cells) {
        store_cells(cells, first, outputs[i].low, outputs[i].high);
      });
  if (options.keep_values) {
    reference::Evaluator(graph, sizes, inputs, /*exact=*/true)
        .evaluate(graph.results, [&](std::size_t i, std::int64_t first, std::span<const Cell> cells) {
          store_cells(cells, first, outputs[i].value, outputs[i].value);
        });
  }
  return outputs;
}

}  // namespace autotune::codegen

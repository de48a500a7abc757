#include "codegen/graph/specialize.h"

#include <algorithm>

#include "codegen/graph/node_table.h"
#include "codegen/graph/size_facts.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::codegen {
namespace {

void check_symbol_values(const std::vector<Symbol>& symbols, const SymbolValues& values) {
  for (const auto& [name, value] : values) {
    const auto symbol = std::ranges::find(symbols, name, &Symbol::name);
    if (symbol == symbols.end()) {
      std::vector<std::string_view> names(symbols.size());
      std::ranges::transform(symbols, names.begin(), &Symbol::name);
      bad_input("the op has no symbol {}{}", quote_name(name), did_you_mean(name, names));
    }
    if (value < symbol->min || value > symbol->max) {
      bad_input("{}={} is outside the symbol's range, {} to {}", name, value, symbol->min, symbol->max);
    }
  }
}

}  // namespace

Graph specialize(const Graph& graph, const SymbolValues& values) {
  check_symbol_values(graph.signature.symbols, values);
  const auto substitute = [&](Shape& shape) {
    for (Size& size : shape) size = size.substitute(values);
  };
  Graph result{.name = graph.name, .signature = graph.signature, .input_data = graph.input_data};
  std::erase_if(result.signature.symbols, [&](const Symbol& symbol) { return values.contains(symbol.name); });
  for (auto* specs : {&result.signature.inputs, &result.signature.outputs}) {
    for (TensorSpec& spec : *specs) {
      substitute(spec.shape);
      substitute(spec.strides);
    }
  }

  NodeTable table;
  std::vector<NodeId> moved;
  for (Node node : graph.nodes) {
    substitute(node.shape);
    node.size = node.size.substitute(values);
    for (NodeId& arg : node.args) arg = moved[arg];
    moved.push_back(table.add(std::move(node)));
  }
  std::vector<NodeId> results = graph.results;
  for (NodeId& id : results) id = moved[id];
  table.move_into(result, results);
  return result;
}

void keep_used_symbols(Graph& graph) {
  if (graph.signature.symbols.empty()) return;
  Shape sizes;
  const auto collect = [&](const Shape& shape) {
    std::ranges::copy_if(shape, std::back_inserter(sizes), [](const Size& size) { return !size.constant(); });
  };
  for (const auto* specs : {&graph.signature.inputs, &graph.signature.outputs}) {
    for (const TensorSpec& spec : *specs) collect(spec.shape);
    for (const TensorSpec& spec : *specs) collect(spec.strides);
  }
  for (const Node& node : graph.nodes) {
    if (!is_pointwise(node.op)) collect(node.shape);
    collect({node.size});
  }
  graph.signature.symbols = symbols_in(sizes, graph.signature.symbols);
}

}  // namespace autotune::codegen

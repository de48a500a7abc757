#include "codegen/fusion/cut_graph.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "codegen/fusion/partition.h"
#include "codegen/fusion/split_caches.h"
#include "codegen/graph/channels_last.h"
#include "codegen/graph/elements.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/node_table.h"
#include "codegen/graph/specialize.h"
#include "codegen/patterns/dequantising.h"
#include "codegen/patterns/find_attention.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

// A value that was just rounded loses nothing in 16 bits.
DType storage_type(const Node& node) {
  if (node.op == Primitive::RoundToF16) return DType::F16;
  return node.op == Primitive::RoundToBf16 ? DType::BF16 : node.dtype;
}

bool is_foreign(const Node& node, const std::set<int>& foreign_inputs) {
  return node.op == Primitive::Input && foreign_inputs.contains(node.input);
}

FusionRole role_of(const Graph& graph, const Node& node) {
  switch (node.op) {
    case Primitive::Input:
      return graph.signature.inputs[node.input].constant ? FusionRole::Constant : FusionRole::Input;
    case Primitive::Constant:
    case Primitive::SizeValue:
    case Primitive::Iota:
      return FusionRole::Source;
    case Primitive::Convert:
    case Primitive::RoundToF16:
    case Primitive::RoundToBf16:
    case Primitive::Cat:
      return FusionRole::Move;
    case Primitive::Matmul:
      return FusionRole::Product;
    default:
      if (is_layout(node.op)) return FusionRole::View;
      return is_reduction(node.op) || is_line(node.op) ? FusionRole::Reduction : FusionRole::Pointwise;
  }
}

// The graph's nodes, and after them a copy into each output.
std::vector<FusionNode> describe(const Graph& graph, const std::set<int>& foreign_inputs) {
  SymbolValues typical;
  for (const Symbol& symbol : graph.signature.symbols)
    typical[symbol.name] = std::clamp(kTypicalSize, symbol.min, symbol.max);
  std::vector<FusionNode> nodes;
  nodes.reserve(graph.nodes.size() + graph.results.size());
  const std::vector<bool> decodes = find_dequantising(graph);
  for (const Node& node : graph.nodes) {
    const FusionRole role = decodes[nodes.size()] ? FusionRole::View : role_of(graph, node);
    const std::int64_t bytes = element_count(node.shape).evaluate(typical) * byte_size(storage_type(node));
    nodes.push_back({is_foreign(node, foreign_inputs) ? FusionRole::Foreign : role, node.args,
                     static_cast<double>(bytes)});
  }
  for (const NodeId result : graph.results) nodes.push_back({FusionRole::Move, {result}, 0, true});
  return nodes;
}

// Attention is worth keeping as one op, which then never stores its scores. Gives its inner nodes.
std::map<NodeId, std::set<NodeId>> attention_by_last_product(const Graph& graph) {
  const auto row_count = [&](NodeId product) {
    const Shape& shape = graph.nodes[product].shape;
    return element_count({shape.begin(), shape.end() - 1});
  };
  std::map<NodeId, std::set<NodeId>> found;
  for (ScoreRegion& region : find_attention(graph)) {
    if (region.reduces && !region.has_result && region.products.size() == 1 &&
        row_count(*region.products.begin()) == row_count(region.scores))
      found.try_emplace(*region.products.begin(), std::move(region.inner));
  }
  return found;
}

// The last product stands for all of an attention, and reads what its other nodes read. Nothing reads those.
void merge_into(NodeId last, const std::set<NodeId>& inner, std::vector<FusionNode>& nodes) {
  std::vector<int> args;
  for (const NodeId id : inner) {
    std::ranges::copy(nodes[id].args, std::back_inserter(args));
    nodes[id] = {FusionRole::Source};
  }
  std::ranges::copy(nodes[last].args, std::back_inserter(args));
  std::erase_if(args, [&](int arg) { return inner.contains(arg); });
  nodes[last].args = std::move(args);
}

// Puts first what needs no product, such as a mask or a table of angles. Left where it is first used, it
// would join the first layer, which would then be an op of its own.
Graph with_early_nodes_first(Graph graph, const std::set<int>& foreign_inputs) {
  std::vector<bool> is_early;
  is_early.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    is_early.push_back(node.op != Primitive::Matmul && !is_foreign(node, foreign_inputs) &&
                       std::ranges::all_of(node.args, [&](NodeId arg) { return is_early[arg]; }));
  }
  std::vector<Node> nodes;
  std::vector<NodeId> moved(graph.nodes.size());
  for (const bool early : {true, false}) {
    for (std::size_t id = 0; id < moved.size(); ++id) {
      if (is_early[id] != early) continue;
      moved[id] = static_cast<NodeId>(nodes.size());
      for (NodeId& arg : nodes.emplace_back(std::move(graph.nodes[id])).args) arg = moved[arg];
    }
  }
  graph.nodes = std::move(nodes);
  for (NodeId& result : graph.results) result = moved[result];
  return graph;
}

// With scales and biases of any other size, nearly every quantised result would saturate, and prove nothing.
std::optional<SampleRange> sample_range(const InputData& data, bool quantises) {
  const Tensor* values = data.value.get();
  if (!quantises || !values || values->shape.size() != 1 || is_byte(values->dtype)) return data.range;
  SampleRange range{HUGE_VAL, -HUGE_VAL};
  for (std::int64_t i = 0; i < values->count(); ++i)
    range = {std::min(range.low, real_at(*values, i)), std::max(range.high, real_at(*values, i))};
  return std::isfinite(range.high - range.low) ? range : data.range;
}

class Cutter {
 public:
  Cutter(const Graph& whole, std::vector<SplitCache> caches)
      : whole_(whole),
        caches_(std::move(caches)),
        node_count_(static_cast<int>(whole.nodes.size())),
        channels_last_(find_channels_last(whole)) {
    const Signature& signature = whole.signature;
    cut_.symbols = signature.symbols;
    cut_.values = signature.inputs;
    for (const TensorSpec& output : signature.outputs) {
      if (output.into) bad_input("a graph that writes over an input cannot be cut into several ops");
      cut_.values.push_back(output);
    }
    for (const SplitCache& cache : caches_) place(cache);
  }

  CutGraph cut(const std::set<int>& foreign_inputs) && {
    std::vector<FusionNode> nodes = describe(whole_, foreign_inputs);
    // Once its parts are written, a cache is there with no work.
    for (const SplitCache& cache : caches_) {
      nodes[cache.whole].role = FusionRole::Foreign;
      nodes[node_count_ + cache.output] = {FusionRole::Source};
    }
    const auto attentions = attention_by_last_product(whole_);
    for (const auto& [last, inner] : attentions) merge_into(last, inner, nodes);
    for (Piece& piece : partition(nodes)) {
      if (nodes[piece.nodes.front()].role == FusionRole::Foreign) continue;
      for (const auto& [last, inner] : attentions) {
        if (std::ranges::count(piece.nodes, last) > 0)
          piece.nodes.insert(piece.nodes.end(), inner.begin(), inner.end());
      }
      std::ranges::sort(piece.nodes);
      cut_.pieces.push_back(extract(piece));
    }
    return std::move(cut_);
  }

 private:
  // Caches of one length share it.
  int spare_symbol(const Size& length) {
    const auto [entry, is_new] = spares_.try_emplace(length, static_cast<int>(cut_.symbols.size()));
    if (!is_new) return entry->second;
    std::string name = "spare";
    while (std::ranges::count(cut_.symbols, name, &Symbol::name) > 0) name += '_';
    cut_.symbols.push_back({name, 0, std::min(length.upper(), kMaxTensorBytes)});
    return entry->second;
  }

  void place(const SplitCache& split) {
    const Node& cat = whole_.nodes[split.whole];
    const int axis = cat.dims[0], output = value_of(node_count_ + split.output);
    const int spare = spare_symbol(cat.shape[axis]), first_part = static_cast<int>(cut_.values.size());
    Shape room = cat.shape;
    room[axis] = room[axis] + Size::of(cut_.symbols[spare]);
    cut_.values[output].strides = row_major_strides(room);
    temporaries_[split.whole] = output;
    const TensorSpec spec = cut_.values[output];
    for (const NodeId part : cat.args) {
      temporaries_[part] = static_cast<int>(cut_.values.size());
      cut_.values.push_back({fmt::format("{}#{}", spec.name, cut_.values.size()), spec.dtype,
                             whole_.nodes[part].shape, spec.strides});
    }
    const Size old_bytes = cut_.values[first_part].shape[axis] * spec.strides[axis] * byte_size(spec.dtype);
    cut_.caches.push_back({split.input, output, first_part, first_part + 1, axis, spare, old_bytes});
  }

  int value_of(int id) {
    if (id >= node_count_) return static_cast<int>(whole_.signature.inputs.size()) + id - node_count_;
    const Node& node = whole_.nodes[id];
    if (node.op == Primitive::Input) return node.input;
    const auto [entry, is_new] = temporaries_.try_emplace(id, static_cast<int>(cut_.values.size()));
    if (is_new) {
      // One label covers all the primitives of an op, so it is not a name yet.
      cut_.values.push_back(
          {fmt::format("{}#{}", node.label, entry->second), storage_type(node), node.shape,
           channels_last_[id] ? channels_last_strides(node.shape) : row_major_strides(node.shape)});
    }
    return entry->second;
  }

  GraphPiece extract(const Piece& piece) {
    GraphPiece result;
    Graph& graph = result.graph;
    NodeTable table;
    std::map<int, NodeId> moved;
    const bool quantises = std::ranges::any_of(
        piece.nodes, [&](int id) { return id < node_count_ && whole_.nodes[id].op == Primitive::Round; });
    for (const int id : piece.inputs) {
      const int value = result.inputs.emplace_back(value_of(id));
      const TensorSpec& spec = graph.signature.inputs.emplace_back(cut_.values[value]);
      graph.input_data.push_back({value < whole_.input_data.size()
                                      ? sample_range(whole_.input_data[value], quantises)
                                      : std::nullopt});
      moved[id] = table.add({.op = Primitive::Input,
                             .dtype = compute_type(spec.dtype),
                             .shape = spec.shape,
                             .input = static_cast<int>(result.inputs.size()) - 1,
                             .label = spec.name});
      if (compute_type(spec.dtype) != spec.dtype) table.mark_exact(moved[id], spec.dtype);
    }
    for (const int id : piece.nodes) {
      if (id >= node_count_) {
        moved[id] = moved.at(whole_.results[id - node_count_]);
        continue;
      }
      Node node = whole_.nodes[id];
      for (NodeId& arg : node.args) arg = moved.at(arg);
      const bool leads = node.op == Primitive::Matmul || (graph.name.empty() && is_reduction(node.op));
      if (leads) graph.name = node.label;
      moved[id] = table.add(std::move(node));
    }
    std::vector<NodeId> results;
    for (const int id : piece.outputs) {
      const TensorSpec& spec =
          graph.signature.outputs.emplace_back(cut_.values[result.outputs.emplace_back(value_of(id))]);
      const Node& node = table[moved.at(id)];
      const bool rounds_as_stored = spec.dtype != node.dtype && storage_type(node) == spec.dtype;
      results.push_back(rounds_as_stored ? node.args[0] : moved.at(id));
    }
    if (graph.name.empty()) graph.name = table[results.back()].label;
    table.move_into(graph, results);
    graph.signature.symbols = cut_.symbols;
    keep_used_symbols(graph);
    return result;
  }

  const Graph& whole_;
  std::vector<SplitCache> caches_;
  int node_count_;
  std::vector<bool> channels_last_;
  CutGraph cut_;
  std::map<int, int> temporaries_;  // a node's index among the values
  std::map<Size, int> spares_;
};

}  // namespace

CutGraph cut_graph(const Graph& whole, const std::set<int>& foreign_inputs) {
  Graph graph = with_early_nodes_first(whole, foreign_inputs);
  std::vector<SplitCache> caches = foreign_inputs.empty() ? split_caches(graph) : std::vector<SplitCache>();
  return Cutter(graph, std::move(caches)).cut(foreign_inputs);
}

int longest_chain(const CutGraph& cut) {
  std::vector<int> depth(cut.values.size());
  int longest = 0;
  for (const GraphPiece& piece : cut.pieces) {
    int deepest = 0;
    for (const int value : piece.inputs) deepest = std::max(deepest, depth[value]);
    for (const int value : piece.outputs) depth[value] = deepest + 1;
    for (const GrowingCache& cache : cut.caches) depth[cache.output] = depth[cache.new_part];
    longest = std::max(longest, deepest + 1);
  }
  return longest;
}

}  // namespace autotune::codegen

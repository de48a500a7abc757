// Cuts a graph that is too large for one op into fused ops.
#pragma once

#include <set>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

struct GraphPiece {
  // It embeds no values: weights are `constant` inputs, so that equal layers are equal ops. Its symbols are
  // those of the whole that it uses, which its own tensors need not determine.
  Graph graph;
  std::vector<int> inputs;  // an index into CutGraph::values for each of the graph's inputs
  std::vector<int> outputs;
};

// An output that is an input with more added along an axis, as a decoder's keys are. Each part is written
// straight into the output, whose strides are those of a tensor that is longer by the symbol `spare`.
struct GrowingCache {
  int input = 0;  // these four are indices into CutGraph::values
  int output = 0;
  int old_part = 0;
  int new_part = 0;
  int axis = 0;
  int spare = 0;     // an index into CutGraph::symbols
  Size new_part_at;  // in bytes
};

struct CutGraph {
  std::vector<Symbol> symbols;  // those of the whole, and then the caches' own
  // All the inputs of the whole, embedded ones too; then its outputs; then the parts of caches, and dense
  // temporaries, which are row-major or have their channels last.
  std::vector<TensorSpec> values;
  std::vector<GrowingCache> caches;
  std::vector<GraphPiece> pieces;  // in the order in which they run
};

// `foreign_inputs` are made while the graph runs, by someone else, from outputs that come before any output
// that needs them. Nothing fuses across one. Throws BadInput if an output goes `into` an input.
CutGraph cut_graph(const Graph& whole, const std::set<int>& foreign_inputs = {});

// The most pieces that a value passes through.
int longest_chain(const CutGraph& cut);

}  // namespace autotune::codegen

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

struct CutGraph {
  // All the inputs of the whole, embedded ones too; then its outputs; then dense temporaries, which
  // are row-major or have their channels last.
  std::vector<TensorSpec> values;
  std::vector<GraphPiece> pieces;  // in the order in which they run
};

// `foreign_inputs` are made while the graph runs, by someone else, from outputs that come before any output
// that needs them. Nothing fuses across one. Throws BadInput if an output goes `into` an input.
CutGraph cut_graph(const Graph& whole, const std::set<int>& foreign_inputs = {});

// The most pieces that a value passes through.
int longest_chain(const CutGraph& cut);

}  // namespace autotune::codegen

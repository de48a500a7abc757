// From a graph to stages. The same lowering serves every back end.
#pragma once

#include "codegen/lower/program.h"

namespace autotune::codegen {

struct LoweringOptions {
  // A long reduction with too few rows to share out is split into this many parts, in a fixed order.
  std::int64_t splits = 1;
  std::int64_t fewest_unsplit_rows = 0;
  std::int64_t fewest_split_points = 1 << 16;
  // Also split reductions down columns, so that each part reads memory in order.
  bool split_columns = true;
  // Axes and reductions up to this long, where they would be innermost, are written out in full.
  std::int64_t longest_unrolled_axis = 8;
  // No decision that orders a sum then looks at the number of rows: any long reduction is split.
  bool ignores_rows = false;
  bool merges_short_axes = false;
  // Scores are computed in the stages that use them, if all those stages then fit `Attention`.
  bool blocks_attention = false;
  // Some of the `repeated` nodes of the program that the other options give.
  std::vector<NodeId> stored;

  friend auto operator<=>(const LoweringOptions&, const LoweringOptions&) = default;
};

Program lower(const Graph& graph, const LoweringOptions& options);

}  // namespace autotune::codegen

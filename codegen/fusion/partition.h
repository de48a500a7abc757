// The rules for what may fuse. Each front end describes its nodes in these terms, and gets fused ops back.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace autotune::codegen {

enum class FusionRole : std::uint8_t {
  Input,
  Constant,   // an input whose values stay the same between calls
  Foreign,    // run by someone else, in its place in the order
  Source,     // made from sizes and numbers alone
  View,       // another way to index its operand, or to read its codes
  Move,       // a copy, a cast or a concatenation: no arithmetic
  Pointwise,  // gathers too
  Reduction,  // with any pointwise work around it, as in a softmax
  Product,    // one or more matrix products, as in attention
};

struct FusionNode {
  FusionRole role = FusionRole::Pointwise;
  std::vector<int> args;  // earlier nodes
  double bytes = 0;       // of its result, with each symbol at kTypicalSize
  bool is_result = false;
};

// The cut must not depend on the sizes that a model first met, or it would miss the store at other sizes.
inline constexpr std::int64_t kTypicalSize = 64;

// One fused op, or one foreign node.
struct Piece {
  // Ascending. What is cheap to repeat, such as a view, is in every piece that needs it.
  std::vector<int> nodes;
  std::vector<int> inputs;   // in order of first use
  std::vector<int> outputs;  // ascending
};

// The pieces in an order in which they can run. A view is never an output: where a foreign node or a result
// wants one, the tensor under it is written, and the caller takes the view.
std::vector<Piece> partition(std::span<const FusionNode> nodes);

}  // namespace autotune::codegen

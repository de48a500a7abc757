// The reference: evaluates a graph in f64, and bounds what a correct kernel may answer instead.
#pragma once

#include <span>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// The accepted answers for one output, as dense tensors of its dtype and shape. A number x is accepted if
// !(x < low) && x <= high, and NaN is accepted if low is NaN.
struct Expected {
  Tensor low;
  Tensor high;
  Tensor value;             // the f64 result, rounded once; empty unless asked for
  bool is_sampled = false;  // most elements were not computed, and accept anything
};

// Which outputs get a second pass, which narrows their intervals by following errors as noise. It takes
// several times as long as the first. Tests compare the choices.
enum class Narrowing { WhereWide, Never, Always };

// Which elements may be left out. The inputs' values choose the others.
enum class Sampling {
  None,
  LongAttention,  // most of its rows
  LargeOps,       // also most of the outputs of any op with large tensors
};

struct InterpreterOptions {
  bool keep_values = false;
  Narrowing narrowing = Narrowing::WhereWide;
  Sampling sampling = Sampling::None;
};

// Its elements that were computed, in a row.
Expected computed_part(const Expected& sampled);

// `inputs` are dense, in logical shape, one for each of the graph's inputs. Throws WorkFailed where a kernel
// would return an error: an index out of range, or an integer division by zero.
std::vector<Expected> interpret(const Graph& graph, const SymbolValues& sizes, std::span<const Tensor> inputs,
                                const InterpreterOptions& options = {});

// Each output's Expected::value alone, without the cost of bounds.
std::vector<Tensor> compute_in_f64(const Graph& graph, const SymbolValues& sizes,
                                   std::span<const Tensor> inputs);

}  // namespace autotune::codegen

// The sizes at which an op with symbols is tuned.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/signature.h"

namespace autotune::driver {

// The values that the user asked for, by symbol. The i-th values of all the symbols go together, and a
// single value goes with each.
using Dims = std::map<std::string, std::vector<std::int64_t>>;

struct SizeBucket {
  SymbolValues sizes;                   // tuned at
  std::vector<std::int64_t> low, high;  // what it serves, in the order of the symbols
};

// One bucket for each point of `dims`. Without any: one for each power of two if a single symbol varies,
// else one at the largest sizes. A symbol that `dims` leaves out takes its largest value, reduced until the
// tensors are of a size that can be tuned. A static op has one bucket. Throws BadInput.
std::vector<SizeBucket> plan_buckets(const Signature& signature, const Dims& dims);

// The one point that `dims` names, completed in the same way. Throws BadInput if it names several.
SymbolValues choose_sizes(const Signature& signature, const Dims& dims);

// The Dims that name just this point.
Dims dims_at(const SymbolValues& sizes);

std::vector<std::int64_t> in_symbol_order(const Signature& signature, const SymbolValues& sizes);

// Of all inputs and outputs, as dense tensors.
double tensor_bytes(const Signature& signature, const SymbolValues& sizes);

std::string sizes_text(const SymbolValues& sizes);  // "B=2 T=512"

}  // namespace autotune::driver

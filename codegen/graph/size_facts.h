// What holds of sizes over their symbols' whole ranges.
#pragma once

#include <span>
#include <vector>

#include "runtime/base/size.h"

namespace autotune::codegen {

enum class Holds { Always, NotAlways, Unknown };

// Whether a <= b. Where bounds cannot tell, as for T // 2 <= T, it tries the symbols' values.
Holds at_most(const Size& a, const Size& b, std::span<const Symbol> symbols);

// The symbols that the sizes mention, in order of first mention.
std::vector<Symbol> symbols_in(const Shape& sizes, std::span<const Symbol> symbols);

// Whether two indices may reach one element. A symbolic layout is tried at the ends of its ranges.
bool may_overlap_itself(const Shape& shape, const Shape& strides, std::span<const Symbol> symbols);

}  // namespace autotune::codegen

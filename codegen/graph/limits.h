// What an op may hold. Each is far above real use; docs/reference/graph-format.md states them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace autotune::codegen {

constexpr std::size_t kMaxNodes = 100'000;
constexpr std::size_t kMaxTensors = 4096;  // inputs, and outputs
constexpr std::size_t kMaxSymbols = 64;
constexpr std::size_t kMaxRank = 16;
constexpr std::size_t kMaxNameBytes = 4096;  // of a value or a symbol
// A tensor must fit the first at its symbols' least values, and the second at their greatest.
constexpr std::int64_t kMaxTensorBytes = std::int64_t{1} << 40;
constexpr std::int64_t kMaxSymbolicTensorBytes = std::int64_t{1} << 60;

// For a symbol whose op gives it no range. It is a part of such ops' ids.
inline constexpr std::int64_t kDefaultSymbolMax = 4096;

}  // namespace autotune::codegen

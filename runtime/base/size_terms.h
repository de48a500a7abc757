// The inside of a Size, for the files that implement it.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <vector>

#include "runtime/base/size.h"

namespace autotune {

struct SizeFactor {
  enum class Kind : std::uint8_t { Symbol, FloorDiv, Min, Max };
  Kind kind = Kind::Symbol;
  Symbol symbol;  // Kind::Symbol
  Size a, b;      // the other kinds
  // Kept, so that bounding a nested size does not walk its operands again.
  std::int64_t lower = 0, upper = 0;

  friend std::strong_ordering operator<=>(const SizeFactor& x, const SizeFactor& y) {
    if (x.kind != y.kind) return x.kind <=> y.kind;
    if (x.kind == Kind::Symbol) return x.symbol.name <=> y.symbol.name;
    const auto first = x.a <=> y.a;
    return first != 0 ? first : x.b <=> y.b;
  }
  friend bool operator==(const SizeFactor& x, const SizeFactor& y) { return (x <=> y) == 0; }
};

using Monomial = std::vector<SizeFactor>;             // sorted; empty for the constant term
using Polynomial = std::map<Monomial, std::int64_t>;  // no coefficient is 0

struct Size::Terms {
  Polynomial polynomial;

  static Polynomial of(const Size& size);
  static Size to_size(Polynomial polynomial);
};

// The quotient rounded down. `b` is not 0. Throws BadInput on overflow.
std::int64_t floor_quotient(std::int64_t a, std::int64_t b);

}  // namespace autotune

// Pointwise primitives on intervals. Each result holds every answer that a correct kernel may give.
#pragma once

#include <array>
#include <span>

#include "codegen/graph/graph.h"
#include "codegen/reference/elements.h"
#include "codegen/reference/leeway.h"
#include "codegen/reference/noise.h"

namespace autotune::codegen::reference {

struct Operands {
  DType dtype;  // of the first operand
  const Cell* a;
  const Cell* b;
  const Cell* c;
  Leeway leeway;
};

struct NoisyOperands {
  DType dtype;  // of the first operand
  std::array<const Chunk*, 3> chunks;
  Leeway leeway;
};

// What RoundToF16 or RoundToBf16 rounds to.
struct ShortFloat {
  double unit;   // the relative error of a rounding
  double least;  // the least positive number
};
constexpr ShortFloat short_float(Primitive op) {
  return op == Primitive::RoundToF16 ? ShortFloat{0x1p-11, 0x1p-24} : ShortFloat{0x1p-8, 0x1p-133};
}

// Where the first operand is a float, except Convert.
void apply_real(const Node& node, const Operands& operands, Precision precision, std::span<Cell> out);
// Where the first operand is an integer or a bool, except Convert.
void apply_whole(const Node& node, const Operands& operands, std::span<Cell> out);
void apply_convert(const Node& node, const Operands& operands, std::span<Cell> out);
// Where the result is a float, after one of the above has bounded it: gives it noise, and narrows it to that.
void follow_noise(const Node& node, const NoisyOperands& operands, const NoiseSource& source,
                  Positions positions, Chunk& out);

// A bool that is `certainly` true, `possibly` true, or false.
inline Whole truth(bool certainly, bool possibly) { return {certainly, possibly}; }

// For Eq, Ne, Lt and Le, between intervals without NaN.
template <typename Interval>
Whole compare_intervals(Primitive op, Interval a, Interval b) {
  if (op == Primitive::Lt) return truth(a.high < b.low, a.low < b.high);
  if (op == Primitive::Le) return truth(a.high <= b.low, a.low <= b.high);
  const bool same = a.is_point() && b.is_point() && a.low == b.low;
  const bool overlap = a.low <= b.high && b.low <= a.high;
  return op == Primitive::Eq ? truth(same, overlap) : truth(!overlap, !same);
}

}  // namespace autotune::codegen::reference

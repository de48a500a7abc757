// The noise of a reduction to a float.
#pragma once

#include "codegen/graph/graph.h"
#include "codegen/reference/noise.h"

namespace autotune::codegen::reference {

class ReductionNoise {
 public:
  ReductionNoise(Primitive op, std::int64_t length, const NoiseSource& source)
      : op_(op), length_(length), source_(source) {}

  void add(const Chunk& terms, std::size_t first, std::size_t count);
  // For the terms since the last call. `bounds` and `rounding` are the Reducer's.
  Noise finish(Real& bounds, double rounding, std::int64_t position);

 private:
  void add_to_sum(const Chunk& terms, std::size_t first, std::size_t count);
  void add_to_extreme(const Chunk& terms, std::size_t first, std::size_t count);

  // A minimum is followed as the maximum of the negated terms.
  double sign() const { return op_ == Primitive::Amin ? -1 : 1; }

  struct State {
    NoiseSum errors;
    double total = 0;
    double widest = 0;  // of the terms' spreads
    Noise leader{.centre = -kInfinity};
    Real leader_bounds{-kInfinity, -kInfinity};
    double rival = -kInfinity;  // the most that another term can be
  };

  Primitive op_;
  std::int64_t length_;
  NoiseSource source_;
  State state_;
};

}  // namespace autotune::codegen::reference

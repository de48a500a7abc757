#include "codegen/reference/reduction_noise.h"

#include <utility>

namespace autotune::codegen::reference {

void ReductionNoise::add(const Chunk& terms, std::size_t first, std::size_t count) {
  if (op_ == Primitive::Sum) add_to_sum(terms, first, count);
  if (op_ == Primitive::Amax || op_ == Primitive::Amin) add_to_extreme(terms, first, count);
}

void ReductionNoise::add_to_sum(const Chunk& terms, std::size_t first, std::size_t count) {
  double total = 0;
  for (std::size_t i = first; i < first + count; ++i) {
    total += terms.centre(i);
    if (terms.spread(i) == 0) continue;
    state_.errors.add(1, terms.noise[i]);
    state_.widest = std::max(state_.widest, terms.spread(i));
  }
  state_.total += total;
}

void ReductionNoise::add_to_extreme(const Chunk& terms, std::size_t first, std::size_t count) {
  for (std::size_t i = first; i < first + count; ++i) {
    const Real term = terms.cells[i].real;
    Real bounds = op_ == Primitive::Amin ? Real{-term.high, -term.low} : term;
    if (const double centre = sign() * terms.centre(i); centre > state_.leader.centre) {
      state_.leader = terms.noise.empty() ? Noise{} : terms.noise[i];
      state_.leader.centre = centre;
      std::swap(bounds, state_.leader_bounds);
    }
    state_.rival = std::max(state_.rival, bounds.high);
  }
}

Noise ReductionNoise::finish(Real& bounds, double rounding, std::int64_t position) {
  State state = std::exchange(state_, {});
  if (op_ == Primitive::Prod) return source_.within(bounds, position);
  if (op_ == Primitive::Sum) {
    const double fresh = rounding * share_of_sum_bound(length_) + kUncancelled * state.widest;
    return source_.settle(bounds, state.total, state.errors, fresh, position);
  }
  state.errors.add(1, state.leader);
  const double overtaking = std::max(state.rival - state.leader_bounds.low, 0.0);
  return source_.settle(bounds, sign() * state.leader.centre, state.errors, overtaking / kReach, position);
}

}  // namespace autotune::codegen::reference

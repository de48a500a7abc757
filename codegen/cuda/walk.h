// The order and the vectors in which threads visit a stage's points, from what is contiguous in memory.
#pragma once

#include <algorithm>
#include <bit>

#include "codegen/lower/passes.h"

namespace autotune::codegen::cuda {

constexpr int kWarp = 32;
constexpr int kWidestAccess = 16;  // bytes
constexpr std::int64_t kLongestUnrolledAxis = 4;

// Rows that start at odd places in memory are peeled. Their body is whole vectors from the first aligned
// element on, as many as any row has. Their edges are the elements before and after, one at a time.
enum class Part : std::uint8_t { Whole, Body, Edges };

// The points of some axes in row-major order, the last axis in vectors of `width`.
struct Walk {
  std::vector<VarId> vars;
  int width = 1;
  Part part = Part::Whole;
  Index row_start;  // of a peeled row: where it lies in the tensor that is to be aligned

  Walk edges() const { return {vars, width, Part::Edges, row_start}; }
};

// With the axis last along which these accesses are most contiguous.
std::vector<VarId> in_memory_order(const Stage& stage, const std::vector<Buffer>& buffers,
                                   std::vector<VarId> vars, std::span<const ElementAccess> accesses);
// The widest vector along `axis` whose accesses are aligned, and have up to `bytes`.
int choose_width(const Ir& ir, const std::vector<Buffer>& buffers, VarId axis,
                 std::span<const ElementAccess> accesses, int bytes);
// The same, but where nearly all is loads, those may be unaligned.
int width_with_shifts(const Ir& ir, const std::vector<Buffer>& buffers, VarId axis,
                      std::span<const ElementAccess> accesses, int bytes);
// The walk with vectors of up to `most_width`, as a body if that takes peeling. Failing that, the walk
// itself.
Walk peel(const Ir& ir, const std::vector<Buffer>& buffers, const Walk& walk,
          std::span<const ElementAccess> accesses, int bytes, int most_width);
// An upper bound where the walk is limited.
Size vector_count(const Ir& ir, const Walk& walk);
// Whether only a thread can tell its length.
bool is_limited(const Ir& ir, const Walk& walk);

// 1 where steps of `var` are neighbours in memory, and less where they are near or only sometimes so.
double nearness(const Ir& ir, const Index& index, VarId var);
// The share of the accessed bytes that neighbouring steps of `var` read or write side by side.
double contiguity(const Ir& ir, const std::vector<Buffer>& buffers, VarId var,
                  std::span<const ElementAccess> accesses);

// The stores, and the loads that they or the roots need outside any reduction.
std::vector<ElementAccess> accesses_of(const Ir& ir, std::vector<ValueId> roots,
                                       std::span<const ElementAccess> stores = {});

// The least power of two that is no less than `count`, kept between two others.
inline int power_of_two(std::int64_t count, int low, int high) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(count, low, high)));
}

inline Size divide_up(const Size& count, std::int64_t step) { return floor_div(count + (step - 1), step); }

}  // namespace autotune::codegen::cuda

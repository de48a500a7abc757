// How a stage is laid over a grid's threads, from which axes are contiguous in memory.
#pragma once

#include <algorithm>
#include <bit>

#include "codegen/cuda/cuda_generator.h"
#include "codegen/lower/passes.h"

namespace autotune::codegen::cuda {

constexpr int kWarp = 32;
constexpr int kWidestAccess = 16;  // bytes

enum class Form : std::uint8_t {
  Pointwise,
  Transposed,  // pointwise, with some loads brought through tiles in shared memory
  Rows,        // neighbouring threads share a row
  Columns,     // neighbouring threads have neighbouring rows, and a row's threads lie apart
  Product,     // in tiles; a thin product is Rows or Columns
  Attention,   // on the tensor cores
  Lines,       // a scan, a scatter or a sort, with a thread for each line
};

struct ProductAxes {
  std::vector<VarId> batch, rows, columns, depth;
  ValueId reduction = 0, left = 0, right = 0;
};

struct Layout {
  Stage stage;  // with the outer axes that move least in memory last
  Form form = Form::Pointwise;
  VarId source_axis = -1;  // along which a Transposed stage's tiled loads are contiguous
  ProductAxes product;
  std::optional<DType> half;  // the 16-bit type that holds the operands of a Product or an Attention exactly
};

struct GridLayout {
  Program program;
  std::vector<Layout> layouts;  // one for each stage
};

// Long reductions with few rows are cut into `splits` pieces, and the depth of products into `depth_splits`.
GridLayout plan_stages(const Graph& graph, const CudaTarget& target, int splits, int depth_splits);

// The points of some axes in row-major order, the last axis in vectors of `width`.
struct Walk {
  std::vector<VarId> vars;
  int width = 1;
};

// A walk over `vars` that keeps these accesses as contiguous as can be, in pieces of up to `bytes`.
Walk choose_walk(const Stage& stage, const std::vector<Buffer>& buffers, std::vector<VarId> vars,
                 std::span<const ElementAccess> accesses, int bytes);
// The same with the order given.
int choose_width(const Ir& ir, const std::vector<Buffer>& buffers, VarId axis,
                 std::span<const ElementAccess> accesses, int bytes);
Size vector_count(const Ir& ir, const Walk& walk);

// The stores, and the loads that they or the roots need outside any reduction.
std::vector<ElementAccess> accesses_of(const Ir& ir, std::vector<ValueId> roots,
                                       std::span<const ElementAccess> stores = {});
// The share of the accessed bytes that neighbouring steps of `var` read or write side by side.
double contiguity(const Ir& ir, const std::vector<Buffer>& buffers, VarId var,
                  std::span<const ElementAccess> accesses);

// The loads that go through a tile when the stores are contiguous along `axis` and they along `source_axis`.
std::vector<ValueId> tiled_loads(const Stage& stage, VarId axis, VarId source_axis);

// The least power of two that is no less than `count`, kept between two others.
inline int power_of_two(std::int64_t count, int low, int high) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(count, low, high)));
}

inline Size divide_up(const Size& count, std::int64_t step) { return floor_div(count + (step - 1), step); }

}  // namespace autotune::codegen::cuda

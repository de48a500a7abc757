// How a stage is laid over a grid's threads, from which axes are contiguous in memory.
#pragma once

#include "codegen/cuda/cuda_generator.h"
#include "codegen/cuda/walk.h"

namespace autotune::codegen::cuda {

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

// The loads that go through a tile when the stores are contiguous along `axis` and they along `source_axis`.
std::vector<ValueId> tiled_loads(const Stage& stage, VarId axis, VarId source_axis);

}  // namespace autotune::codegen::cuda

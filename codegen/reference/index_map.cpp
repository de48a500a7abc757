#include "codegen/reference/index_map.h"

#include <algorithm>

namespace autotune::codegen::reference {

std::int64_t product_of(std::span<const std::int64_t> shape) {
  if (std::ranges::count(shape, 0) > 0) return 0;  // the other sizes may overflow
  std::int64_t count = 1;
  for (std::int64_t size : shape) count *= size;
  return count;
}

Extents dense_strides(std::span<const std::int64_t> shape) {
  Extents strides(shape.size(), 1);
  if (product_of(shape) == 0) return strides;
  for (std::size_t dim = shape.size(); dim > 1; --dim) strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  return strides;
}

IndexMap::IndexMap(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides,
                   std::int64_t base)
    : base_(base), count_(product_of(shape)) {
  for (std::size_t dim = shape.size(); count_ > 0 && dim-- > 0;) {
    if (shape[dim] == 1) continue;
    if (!axes_.empty() && strides[dim] == axes_.back().size * axes_.back().stride) {
      axes_.back().size *= shape[dim];
    } else {
      axes_.push_back({shape[dim], strides[dim]});
    }
  }
  if (axes_.empty()) axes_.push_back({1, 1});
}

std::int64_t IndexMap::operator()(std::int64_t position) const {
  std::int64_t offset = base_;
  for (std::size_t i = 0; i + 1 < axes_.size(); ++i) {
    offset += position % axes_[i].size * axes_[i].stride;
    position /= axes_[i].size;
  }
  return offset + position * axes_.back().stride;
}

Extents IndexMap::operator()(std::span<const std::int64_t> positions) const {
  Extents offsets(positions.size());
  const Axis inner = axes_.front();
  std::int64_t row_start = 0, row_end = 0, row_offset = 0;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const std::int64_t position = positions[i];
    if (position < row_start || position >= row_end) {
      row_start = position - position % inner.size;
      row_end = row_start + inner.size;
      row_offset = (*this)(row_start);
    }
    offsets[i] = row_offset + (position - row_start) * inner.stride;
  }
  return offsets;
}

}  // namespace autotune::codegen::reference

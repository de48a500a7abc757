// From a row-major position in a shape to an offset under strides.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace autotune::codegen::reference {

using Extents = std::vector<std::int64_t>;

std::int64_t product_of(std::span<const std::int64_t> shape);
Extents dense_strides(std::span<const std::int64_t> shape);

class IndexMap {
 public:
  IndexMap(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides, std::int64_t base = 0);

  std::int64_t operator()(std::int64_t position) const;
  // Cheapest where the positions are consecutive.
  Extents operator()(std::span<const std::int64_t> positions) const;

  // Calls visit(position, offset, count, stride) for each evenly spaced run, in order.
  template <typename Visit>
  void for_each_run(Visit visit) const {
    const Axis inner = axes_.front();
    for (std::int64_t position = 0; position < count_; position += inner.size) {
      visit(position, (*this)(position), inner.size, inner.stride);
    }
  }

 private:
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
  };
  std::vector<Axis> axes_;  // innermost first, merged where they can be, never empty
  std::int64_t base_;
  std::int64_t count_;
};

}  // namespace autotune::codegen::reference

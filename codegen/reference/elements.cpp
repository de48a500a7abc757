#include "codegen/reference/elements.h"

#include "codegen/reference/element_types.h"

namespace autotune::codegen::reference {

Tensor make_tensor(DType dtype, const Extents& shape) {
  return {dtype, shape, std::vector<std::byte>(product_of(shape) * byte_size(dtype))};
}

Cells load_cells(const Tensor& low, const Tensor& high, Positions positions) {
  Cells cells(positions.size());
  const void* lows = low.bytes.data();
  const void* highs = high.bytes.data();
  with_element_type(low.dtype, [&]<typename T>(T) {
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const T from = read_element<T>(lows, positions[i]), to = read_element<T>(highs, positions[i]);
      if constexpr (std::is_integral_v<T>) {
        cells[i].whole = {flip_if_u64(low.dtype, from), flip_if_u64(low.dtype, to)};
      } else {
        cells[i].real = {static_cast<double>(from), static_cast<double>(to)};
      }
    }
  });
  if (low.dtype == DType::Bool) {
    for (Cell& cell : cells) cell.whole = {cell.whole.low != 0, cell.whole.high != 0};
  }
  return cells;
}

void store_cells(std::span<const Cell> cells, std::int64_t first, Tensor& low, Tensor& high) {
  void* lows = low.bytes.data();
  void* highs = high.bytes.data();
  with_element_type(low.dtype, [&]<typename T>(T) {
    std::int64_t position = first;
    for (const Cell& cell : cells) {
      if constexpr (std::is_integral_v<T>) {
        write_element(highs, position, static_cast<T>(flip_if_u64(low.dtype, cell.whole.high)));
        write_element(lows, position, static_cast<T>(flip_if_u64(low.dtype, cell.whole.low)));
      } else {
        write_element(highs, position, static_cast<T>(cell.real.high));
        write_element(lows, position, static_cast<T>(cell.real.low));
      }
      ++position;
    }
  });
}

}  // namespace autotune::codegen::reference

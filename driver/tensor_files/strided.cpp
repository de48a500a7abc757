#include "driver/tensor_files/strided.h"

#include <cstring>

#include "codegen/reference/element_types.h"
#include "codegen/reference/elements.h"

namespace autotune::driver {
namespace {

void copy_elements(DType dtype, std::int64_t count, const void* from, std::int64_t from_stride, void* to,
                   std::int64_t to_stride) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * byte_size(dtype));
    return;
  }
  using namespace codegen::reference;
  with_element_type(dtype, [&]<typename T>(T) {
    for (std::int64_t i = 0; i < count; ++i)
      write_element(to, i * to_stride, read_element<T>(from, i * from_stride));
  });
}

}  // namespace

std::int64_t strided_extent(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides) {
  if (codegen::reference::product_of(shape) == 0) return 0;
  std::int64_t extent = 1;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) extent += (shape[dim] - 1) * strides[dim];
  return extent;
}

void scatter(const Tensor& tensor, void* first, std::span<const std::int64_t> strides) {
  const int size = byte_size(tensor.dtype);
  codegen::reference::IndexMap(tensor.shape, strides)
      .for_each_run([&](std::int64_t position, std::int64_t offset, std::int64_t count, std::int64_t stride) {
        copy_elements(tensor.dtype, count, tensor.bytes.data() + position * size, 1,
                      static_cast<std::byte*>(first) + offset * size, stride);
      });
}

Tensor gather(DType dtype, std::span<const std::int64_t> shape, const void* first,
              std::span<const std::int64_t> strides) {
  Tensor tensor = codegen::reference::make_tensor(dtype, {shape.begin(), shape.end()});
  const int size = byte_size(dtype);
  codegen::reference::IndexMap(shape, strides)
      .for_each_run([&](std::int64_t position, std::int64_t offset, std::int64_t count, std::int64_t stride) {
        copy_elements(dtype, count, static_cast<const std::byte*>(first) + offset * size, stride,
                      tensor.bytes.data() + position * size, 1);
      });
  return tensor;
}

}  // namespace autotune::driver

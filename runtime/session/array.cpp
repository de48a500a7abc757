#include "runtime/session/array.h"

#include <algorithm>
#include <cstring>

#include "runtime/base/error.h"
#include "runtime/kernel/dlpack_types.h"
#include "runtime/kernel/parameter.h"
#include "runtime/system/zeroed_memory.h"
#include "runtime/text/words.h"

namespace autotune {
namespace {

Extents dense_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (std::size_t dim = shape.size(); dim-- > 1;) strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

// An empty shape counts as if its zeros were ones, so that its strides are in range too.
bool fits_in_memory(const Extents& shape) {
  double count = 1;
  for (const std::int64_t size : shape) count *= static_cast<double>(std::max<std::int64_t>(size, 1));
  return count < 0x1p56 && std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; });
}

// The first of the axes that both walk as one run of elements.
std::size_t first_axis_of_run(const Array& a, const Array& b) {
  std::size_t axis = a.shape.size();
  for (std::int64_t run = 1; axis > 0; run *= a.shape[--axis]) {
    if (a.shape[axis - 1] != 1 && (a.strides[axis - 1] != run || b.strides[axis - 1] != run)) break;
  }
  return axis;
}

struct Copier {
  const Array &from, &to;
  std::size_t outer_axes;
  std::size_t run_bytes;

  void copy(std::size_t axis, const char* source, char* target) const {
    if (axis == outer_axes) {
      run_bytes == 4 ? std::memcpy(target, source, 4) : std::memcpy(target, source, run_bytes);
      return;
    }
    const std::int64_t width = byte_size(from.dtype);
    for (std::int64_t i = 0; i < from.shape[axis]; ++i)
      copy(axis + 1, source + i * from.strides[axis] * width, target + i * to.strides[axis] * width);
  }
};

}  // namespace

Array Array::view(const DLTensor& tensor, std::string_view name) {
  const std::optional<DType> dtype = from_dlpack(tensor.dtype);
  const auto refuse = [&](std::string_view cause) { bad_input("input {} {}", quote_name(name), cause); };
  if (!dtype) refuse("has a dtype that is not supported");
  if (tensor.device.device_type != kDLCPU) refuse("is not on the CPU");
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) refuse("has no shape");
  Array array{
      dtype.value_or(DType::F32), {tensor.shape, tensor.shape + tensor.ndim}, {}, first_element(tensor)};
  if (!fits_in_memory(array.shape)) refuse("has a shape that no memory could hold");
  if (tensor.data == nullptr && array.count() > 0) refuse("has no data");
  array.strides = tensor.strides != nullptr ? Extents(tensor.strides, tensor.strides + tensor.ndim)
                                            : dense_strides(array.shape);
  return array;
}

std::int64_t Array::count() const {
  std::int64_t total = 1;
  for (const std::int64_t size : shape) total *= size;
  return total;
}

bool Array::is_dense() const { return count() == 0 || first_axis_of_run(*this, *this) == 0; }

DLTensor Array::tensor(bool with_strides) const {
  return {data,
          {kDLCPU, 0},
          static_cast<int>(shape.size()),
          to_dlpack(dtype),
          const_cast<std::int64_t*>(shape.data()),
          with_strides ? const_cast<std::int64_t*>(strides.data()) : nullptr};
}

Array Array::slice(int axis, std::int64_t start, std::int64_t length) const {
  Array part = *this;
  part.shape[axis] = length;
  part.data += start * strides[axis] * byte_size(dtype);
  return part;
}

std::string Array::dense_bytes() const {
  std::string bytes(count() * byte_size(dtype), '\0');
  copy_array(*this, {dtype, shape, dense_strides(shape), bytes.data()});
  return bytes;
}

std::int64_t Array::integer_at(std::int64_t position) const {
  const char* element = data;
  for (std::size_t dim = shape.size(); dim-- > 0; position /= shape[dim])
    element += position % shape[dim] * strides[dim] * byte_size(dtype);
  const auto read = [&](auto value) {
    std::memcpy(&value, element, sizeof value);
    return static_cast<std::int64_t>(value);
  };
  return dtype == DType::I64   ? read(std::int64_t{})
         : dtype == DType::I32 ? read(std::int32_t{})
                               : *element != 0;
}

void copy_array(const Array& from, const Array& to) {
  if (from.count() == 0) return;
  const std::size_t outer_axes = first_axis_of_run(from, to);
  std::size_t run_bytes = byte_size(from.dtype);
  for (std::size_t axis = outer_axes; axis < from.shape.size(); ++axis) run_bytes *= from.shape[axis];
  Copier{from, to, outer_axes, run_bytes}.copy(0, from.data, to.data);
}

Array ArrayPool::take(DType dtype, Extents shape) {
  if (!fits_in_memory(shape)) bad_input("these inputs give a result that no memory could hold");
  Array array{dtype, std::move(shape)};
  array.strides = dense_strides(array.shape);
  array.owner = take_bytes(array.count() * byte_size(dtype));
  array.data = static_cast<char*>(array.owner.get());
  return array;
}

Array ArrayPool::copy_of(const Array& array) {
  Array copy = take(array.dtype, array.shape);
  copy.declared = array.declared;
  copy_array(array, copy);
  return copy;
}

std::shared_ptr<void> ArrayPool::take_bytes(std::size_t bytes) {
  constexpr std::size_t kFewestKeptBytes = 32 << 10;
  if (bytes < kFewestKeptBytes) return zeroed_memory(bytes);
  std::shared_ptr<void> memory;
  {
    const std::lock_guard lock(mutex_);
    if (const auto spare = spares_.lower_bound(bytes); spare != spares_.end() && spare->first <= 2 * bytes) {
      bytes = spare->first;
      memory = std::move(spares_.extract(spare).mapped().memory);
    }
  }
  if (!memory) memory = zeroed_memory(bytes += bytes / 8);  // a size that grows with each run fits it again
  return {memory.get(), [memory, bytes, weak = weak_from_this()](void*) mutable {
            const std::shared_ptr<ArrayPool> pool = weak.lock();
            if (!pool) return;
            const std::lock_guard lock(pool->mutex_);
            pool->spares_.emplace(bytes, Spare{std::move(memory), pool->runs_});
          }};
}

void ArrayPool::end_run() {
  const std::lock_guard lock(mutex_);
  ++runs_;
  std::erase_if(spares_, [&](const auto& entry) { return entry.second.since + 2 <= runs_; });
}

}  // namespace autotune

// A pointer's tensor, from its type in the source and its entry in the spec.
#include <algorithm>
#include <numeric>

#include "codegen/graph/limits.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {
namespace {

// C++ keeps 16-bit floats in integers, flags in bytes, and structs in anything. An unsigned
// pointer's tensor is signed unless the spec says otherwise.
bool stores(const CType& type, DType own, DType given) {
  return (own == DType::I16 && (given == DType::F16 || given == DType::BF16)) ||
         (is_unsigned(given) && dtype_name(given) == type.element) ||
         (byte_size(own) == 1 && given == DType::Bool) ||
         (!type.record.empty() && (given == DType::U8 || byte_size(given) == byte_size(own)));
}

std::vector<std::int64_t> shape_of(const BoundKernel& kernel, const ArgumentSpec& argument) {
  std::vector<std::int64_t> shape;
  for (const Expression& size : argument.shape) {
    for (const std::string& name : size.names()) {
      if (!kernel.scope.contains(name) && std::ranges::count(kernel.spec.knobs, name, &tuner::Knob::name) > 0)
        bad_input("its shape depends on the knob {}, and every config must take the same tensors", name);
    }
    if (shape.emplace_back(python::as_whole(size.evaluate(kernel.scope))) < 0)
      bad_input("its shape has the size {}", shape.back());
  }
  return shape;
}

}  // namespace

Buffer make_buffer(const BoundKernel& kernel, const ArgumentSpec& argument, const CType& type) {
  const std::optional<DType> own = dtype_of_element(type.element);
  if (!own && !argument.dtype) bad_input("it is {}, so it needs a 'dtype'", type.spelling);
  Buffer buffer{argument, argument.dtype.value_or(own.value_or(DType::U8)), shape_of(kernel, argument)};
  if (own && buffer.dtype != *own && !stores(type, *own, buffer.dtype))
    bad_input("the source says {}, and the spec {}", type.spelling, dtype_name(buffer.dtype));
  buffer.use =
      argument.use.value_or(type.is_const || argument.is_constant ? BufferUse::Read : BufferUse::Update);
  if ((type.is_const || argument.is_constant) && buffer.use != BufferUse::Read)
    bad_input("it is {}, so the kernel cannot write it", type.is_const ? type.spelling : "constant");
  buffer.alignment = std::max(kernel.spec.alignment, type.alignment);
  if (!argument.dtype && type.lanes > 1) buffer.shape.push_back(type.lanes);
  double bytes = byte_size(buffer.dtype);
  for (const std::int64_t size : buffer.shape) bytes *= static_cast<double>(std::max<std::int64_t>(size, 1));
  if (bytes > codegen::kMaxTensorBytes) bad_input("its shape is too large");
  return buffer;
}

std::int64_t Buffer::count() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::optional<DType> dtype_of_element(const std::string& element) {
  return parse_dtype(element.starts_with('u') && element != "u8" ? "i" + element.substr(1) : element);
}

}  // namespace autotune::driver

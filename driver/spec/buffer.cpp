// A pointer's tensor, from its type in the source and its entry in the spec.
#include <algorithm>
#include <array>
#include <numeric>

#include "codegen/graph/limits.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {
namespace {

// C++ keeps 16-bit floats in integers, flags and bytes of either sign in chars, and structs in anything. An
// unsigned pointer's tensor is signed unless the spec says otherwise.
bool stores(const CType& type, DType own, DType given) {
  return (own == DType::I16 && (given == DType::F16 || given == DType::BF16)) ||
         (is_unsigned(given) && dtype_name(given) == type.element) ||
         (byte_size(own) == 1 && byte_size(given) == 1) ||
         (!type.record.empty() && (given == DType::U8 || byte_size(given) == byte_size(own)));
}

// The knobs that it names, but for those that have one value.
std::vector<tuner::Knob> knobs_named(const BoundKernel& kernel, const Expression& size) {
  std::vector<tuner::Knob> knobs;
  std::ranges::copy_if(kernel.spec.knobs, std::back_inserter(knobs), [&](const tuner::Knob& knob) {
    return !kernel.scope.contains(knob.name) && std::ranges::count(size.names(), knob.name) > 0;
  });
  return knobs;
}

// Over the values of its knobs.
Size least_size(const BoundKernel& kernel, const Expression& size) {
  constexpr double kMostCombinations = 4096;
  const tuner::Space combinations(knobs_named(kernel, size));
  if (combinations.size() > kMostCombinations)
    bad_input("{} depends on over {} combinations of knobs: give it as 'padded'", size.text(),
              kMostCombinations);
  tuner::Point point(combinations.knobs().size());
  Size least = size.to_size(kernel.scope_with(combinations.config(point)), kernel.open);
  while (combinations.advance(point))
    least = min(least, size.to_size(kernel.scope_with(combinations.config(point)), kernel.open));
  if (least.lower() < 0) bad_input("its shape has the size {}", least.lower());
  return least;
}

void lay_out(const BoundKernel& kernel, int lanes, Buffer& buffer) {
  const ArgumentSpec& argument = buffer.spec;
  const auto follows_knobs = [&](const Expression& size) { return !knobs_named(kernel, size).empty(); };
  buffer.padded = argument.padded;
  if (buffer.padded.empty() && std::ranges::any_of(argument.shape, follows_knobs)) {
    if (lanes > 1)
      bad_input(
          "its shape follows a knob, and so may its vector type: give a 'dtype', and the shape in numbers");
    buffer.padded = argument.shape;
  }
  for (const Expression& size : argument.shape) {
    const bool is_only_room = buffer.use == BufferUse::Scratch && follows_knobs(size);
    buffer.sizes.push_back(is_only_room ? 0 : least_size(kernel, size));
  }
  for (const Expression& stride : argument.strides) {
    if (follows_knobs(stride) || !buffer.padded.empty())
      bad_input(
          "every config must take the same strides: give only 'padded' for a copy whose rows follow a knob");
    buffer.strides.push_back(least_size(kernel, stride) * lanes);
  }
  if (lanes > 1) {
    buffer.sizes.emplace_back(lanes);
    if (!buffer.strides.empty()) buffer.strides.emplace_back(1);
    if (!buffer.padded.empty()) buffer.padded.emplace_back(std::to_string(lanes));
  }
  if (buffer.strides.empty()) buffer.strides = row_major_strides(buffer.sizes);
  buffer.shape = evaluate(buffer.sizes, kernel.sizes);
  if (!buffer.padded.empty() && buffer.use != BufferUse::Scratch && kernel.spec.is_cuda())
    bad_input("its shape depends on a knob, which for CUDA only that of scratch may");
}

// A vector type is aligned to its size, and so is any pointer that is cast to one.
bool has_vector_types(const SourceFiles& files) {
  return std::ranges::any_of(files.texts, [](const auto& file) {
    const SourceScan scan = scan_source(file.second);
    return std::ranges::any_of(std::array{"vector_size", "__vector_size__", "ext_vector_type"},
                               [&](const char* word) { return scan.uses.contains(word); }) ||
           (scan.uses.contains("simd") && scan.uses.contains("aligned"));
  });
}

int usual_alignment(const BoundKernel& kernel) {
  constexpr int kOfFloat4 = 16, kOfOpenClBuffers = 128, kOfWidestVector = 64;
  if (kernel.spec.launches()) return kernel.spec.is_cuda() ? kOfFloat4 : kOfOpenClBuffers;
  return has_vector_types(kernel.files) ? kOfWidestVector : 1;
}

}  // namespace

Buffer make_buffer(const BoundKernel& kernel, const ArgumentSpec& argument, const CType& type) {
  const std::optional<DType> own = dtype_of_element(type.element);
  if (!own && !argument.dtype) bad_input("it is {}, so it needs a 'dtype'", type.spelling);
  Buffer buffer{argument, argument.dtype.value_or(own.value_or(DType::U8))};
  if (own && buffer.dtype != *own && !stores(type, *own, buffer.dtype))
    bad_input("the source says {}, and the spec {}", type.spelling, dtype_name(buffer.dtype));
  buffer.use =
      argument.use.value_or(type.is_const || argument.is_constant ? BufferUse::Read : BufferUse::Update);
  if ((type.is_const || argument.is_constant) && buffer.use != BufferUse::Read)
    bad_input("it is {}, so the kernel cannot write it", type.is_const ? type.spelling : "constant");
  const bool is_number = type.form == CType::Form::Number;
  buffer.alignment =
      is_number ? 1 : std::max(kernel.spec.alignment.value_or(usual_alignment(kernel)), type.alignment);
  lay_out(kernel, argument.dtype ? 1 : type.lanes, buffer);
  if (argument.is_reported ? element_count(buffer.sizes) != 1
                           : type.is_value() && element_count(buffer.sizes) != type.lanes)
    bad_input("it must be one number");
  double bytes = byte_size(buffer.dtype);
  for (const Size& size : buffer.sizes) bytes *= static_cast<double>(std::max<std::int64_t>(size.upper(), 1));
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

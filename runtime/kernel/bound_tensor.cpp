#include "runtime/kernel/bound_tensor.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <span>

#include "runtime/base/error.h"

namespace autotune {
namespace {

struct Walk {
  std::int64_t count;
  std::int64_t step_bytes;
};

void copy_runs(std::span<const Walk> walks, std::size_t run_bytes, const char* from, char* to) {
  if (walks.empty()) {
    std::memcpy(to, from, run_bytes);
    return;
  }
  const auto [count, step] = walks.back();
  for (std::int64_t i = 0; i < count; ++i)
    copy_runs(walks.first(walks.size() - 1), run_bytes, from + i * step, to + i * step);
}

// Both addresses are those of the lowest element. What lies between elements is not the tensor's to read.
void copy_elements(const DLTensor& layout, const char* from, char* to) {
  std::int64_t run_bytes = layout.dtype.bits / 8;
  std::vector<Walk> walks;
  for (int dim = 0; dim < layout.ndim; ++dim) {
    if (layout.shape[dim] > 1 && layout.strides[dim] != 0)
      walks.push_back({layout.shape[dim], std::abs(layout.strides[dim]) * run_bytes});
  }
  std::ranges::sort(walks, {}, &Walk::step_bytes);
  std::span<const Walk> outer = walks;
  for (; !outer.empty() && outer.front().step_bytes == run_bytes; outer = outer.subspan(1))
    run_bytes *= outer.front().count;
  copy_runs(outer, run_bytes, from, to);
}

}  // namespace

BoundTensor::BoundTensor(int input, const DLTensor& tensor) : input_(input), tensor_(tensor) {
  for (int dim = 0; dim < tensor.ndim; ++dim) {
    shape_.push_back(tensor.shape[dim]);
    strides_.push_back(stride_of(tensor, dim));
  }
  tensor_.shape = shape_.data();
  tensor_.strides = strides_.data();
}

Extent BoundTensor::extent() const {
  if (std::ranges::count(shape_, 0) > 0) return {};
  constexpr __int128 kMostElements = __int128{1} << 56;
  __int128 below = 0, above = 0;
  for (int dim = 0; dim < tensor_.ndim; ++dim) {
    const __int128 reach = (__int128{shape_[dim]} - 1) * strides_[dim];
    (reach < 0 ? below : above) += reach;
    if (shape_[dim] < 0 || above - below > kMostElements)
      bad_input("a constant has a shape and strides that no memory could hold");
  }
  const auto first = reinterpret_cast<std::uintptr_t>(first_element(tensor_));
  const int element = tensor_.dtype.bits / 8;
  return {first - static_cast<std::uintptr_t>(-below * element),
          first + static_cast<std::uintptr_t>((above + 1) * element)};
}

void BoundTensor::take_copy(const std::shared_ptr<const Device>& device, void* stream,
                            std::string_view op_name) {
  const Extent from = extent();
  const std::size_t bytes = from.end - from.begin;
  if (bytes == 0) return;
  copy_ = DeviceBuffer(device, bytes);
  auto* const to = static_cast<char*>(copy_.data());
  const auto* const lowest = reinterpret_cast<const char*>(from.begin);
  device->is_host() ? copy_elements(tensor_, lowest, to) : device->copy(to, lowest, bytes, stream);
  tensor_.data = to + (first_element(tensor_) - lowest);
  tensor_.byte_offset = 0;
  life_ = profile::BufferLife("copied constants", op_name, bytes);
}

std::string BoundTensor::contents(const Device& device) const {
  const Extent held = extent();
  std::string bytes(held.end - held.begin, '\0');
  if (bytes.empty()) return bytes;
  const auto* from = reinterpret_cast<const char*>(held.begin);
  std::string downloaded;
  if (!device.is_host()) {
    downloaded.resize(bytes.size());
    device.read(downloaded.data(), from, bytes.size());
    from = downloaded.data();
  }
  copy_elements(tensor_, from, bytes.data());
  return bytes;
}

}  // namespace autotune

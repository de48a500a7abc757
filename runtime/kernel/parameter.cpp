#include "runtime/kernel/parameter.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "runtime/base/error.h"
#include "runtime/device/device_kinds.h"
#include "runtime/kernel/dlpack_types.h"

namespace autotune {
namespace {

// DLDeviceType is an enum that older headers cannot hold every value of.
constexpr int kPinnedHostMemory = 3, kManagedMemory = 13;

template <typename Get>
std::string list_text(int count, Get get) {
  std::string text = "[";
  for (int i = 0; i < count; ++i) text += fmt::format("{}{}", i > 0 ? ", " : "", get(i));
  return text + "]";
}

std::string device_text(int type) {
  const DeviceKind* kind = find_device_kind(type);
  return kind != nullptr ? std::string(kind->noun) : fmt::format("DLPack device {}", type);
}

// The tensor's bytes, taken modulo `period`, lie in [start, start + length), which may wrap round.
struct Footprint {
  std::int64_t start;
  std::int64_t length;
};

Footprint footprint(const DLTensor& tensor, std::int64_t period) {
  const std::int64_t bytes = tensor.dtype.bits / 8;
  auto start = reinterpret_cast<std::intptr_t>(first_element(tensor));
  std::int64_t length = bytes;
  for (int dim = 0; dim < tensor.ndim; ++dim) {
    if (tensor.shape[dim] == 1) continue;
    const std::int64_t reach = (tensor.shape[dim] - 1) * (stride_of(tensor, dim) * bytes % period);
    start += std::min<std::int64_t>(reach, 0);
    length += std::abs(reach);
  }
  return {(start % period + period) % period, length};
}

}  // namespace

bool may_share_bytes(const DLTensor& a, const DLTensor& b) {
  for (const DLTensor* tensor : {&a, &b}) {
    for (int dim = 0; dim < tensor->ndim; ++dim) {
      if (tensor->shape[dim] == 1 || stride_of(*tensor, dim) == 0) continue;
      const std::int64_t period = std::abs(stride_of(*tensor, dim)) * (tensor->dtype.bits / 8);
      const Footprint x = footprint(a, period), y = footprint(b, period);
      const std::int64_t gap = (y.start - x.start + period) % period;
      if (x.length <= gap && y.length <= period - gap) return false;
    }
  }
  return true;
}

Parameter::Parameter(const TensorSpec& spec, std::span<const Symbol> symbols, bool is_output)
    : dtype_(to_dlpack(spec.dtype)),
      ndim_(static_cast<int>(spec.shape.size())),
      bytes_(byte_size(spec.dtype)),
      spec_(spec),
      is_output_(is_output) {
  for (int dim = 0; dim < ndim_; ++dim) {
    dimensions_.push_back({SizeFormula(spec.shape[dim], symbols), SizeFormula(spec.strides[dim], symbols)});
  }
  for (const Symbol& symbol : symbols) symbol_names_.push_back(symbol.name);
  is_plain_ = ndim_ <= std::ssize(plain_sizes_) && spec.strides == row_major_strides(spec.shape);
  for (int dim = 0; dim < ndim_ && is_plain_; ++dim) {
    const SizeFormula& size = dimensions_[dim].size;
    is_plain_ = size.symbols().empty() || size.lone_symbol() >= 0;
    plain_sizes_[dim] = {size.symbols().empty() ? size(nullptr) : 0, size.lone_symbol()};
  }
}

std::string Parameter::label() const {
  return fmt::format("{} '{}'", is_output_ ? "output" : "input", spec_.name);
}

Extent Parameter::check_any_layout(const DLTensor& tensor, const std::int64_t* symbols) const {
  // Unsigned, so that nonsense wraps until the checks refuse it.
  std::uint64_t below = 0, above = 0, dense = 1;
  bool sizes_fit = true, strides_fit = true, empty = false;
  for (int dim = ndim_ - 1; dim >= 0; --dim) {
    const std::int64_t size = tensor.shape[dim];
    const std::int64_t stride = dimensions_[dim].stride(symbols);
    const auto given = tensor.strides != nullptr ? tensor.strides[dim] : static_cast<std::int64_t>(dense);
    sizes_fit &= size == dimensions_[dim].size(symbols) && size >= 0;
    strides_fit &= size == 1 || given == stride;
    empty |= size == 0;
    dense *= size;
    (stride < 0 ? below : above) += (static_cast<std::uint64_t>(size) - 1) * stride;
  }
  if (!sizes_fit || (!strides_fit && !empty)) refuse_layout(tensor, symbols);
  if (empty) return {};
  const auto first = reinterpret_cast<std::uintptr_t>(first_element(tensor));
  return {first + below * bytes_, first + (above + 1) * bytes_};
}

void Parameter::describe(const std::int64_t* symbols, DLTensor& tensor) const {
  tensor.dtype = dtype_;
  tensor.ndim = ndim_;
  for (int dim = 0; dim < ndim_; ++dim) {
    tensor.shape[dim] = dimensions_[dim].size(symbols);
    if (tensor.strides != nullptr) tensor.strides[dim] = dimensions_[dim].stride(symbols);
  }
}

void Parameter::refuse_type(const DLTensor& tensor) const {
  if (!same_dtype(tensor.dtype, dtype_)) {
    const auto given = from_dlpack(tensor.dtype);
    bad_input("{} has dtype {}, but the op needs {}: convert it, or tune for its own", label(),
              given ? std::string(dtype_name(*given))
                    : fmt::format("{{code {}, bits {}, lanes {}}}", int{tensor.dtype.code},
                                  int{tensor.dtype.bits}, tensor.dtype.lanes),
              dtype_name(spec_.dtype));
  }
  if (tensor.ndim < 0 || tensor.ndim > 64 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    bad_input("{} has no valid shape, and the op needs {}", label(), shape_text(spec_.shape));
  }
  refuse_shape(tensor, "");
}

void Parameter::refuse_shape(const DLTensor& tensor, const std::string& because) const {
  bad_input("{} has shape {}, but the op needs {}{}: give it that shape, or tune for its own", label(),
            list_text(tensor.ndim, [&](int dim) { return tensor.shape[dim]; }), shape_text(spec_.shape),
            because);
}

void Parameter::refuse_layout(const DLTensor& tensor, const std::int64_t* symbols) const {
  std::set<int> read;
  for (const Dimension& dim : dimensions_) read.insert(dim.size.symbols().begin(), dim.size.symbols().end());
  std::string values;
  for (const int symbol : read) {
    values +=
        fmt::format("{} {} = {}", values.empty() ? " with" : ",", symbol_names_[symbol], symbols[symbol]);
  }
  for (int dim = 0; dim < ndim_; ++dim) {
    const std::int64_t size = tensor.shape[dim];
    if (size < 0 || size != dimensions_[dim].size(symbols)) refuse_shape(tensor, values);
  }
  bad_input(
      "{} has strides {}, but the op needs {} (in elements): copy it to that layout, or tune for its own",
      label(), list_text(ndim_, [&](int dim) { return stride_of(tensor, dim); }),
      list_text(ndim_, [&](int dim) { return dimensions_[dim].stride(symbols); }));
}

void Parameter::check_unusual_memory(const DLTensor& tensor, const Extent& extent, DLDevice device) const {
  const int given = tensor.device.device_type;
  if (spec_.on_host && given == kDLCUDA)
    bad_input("{} is on {}, but is passed by value: give it as a number on the CPU", label(),
              device_text(given));
  if (given != device.device_type && given != kPinnedHostMemory && given != kManagedMemory) {
    bad_input("{} is on {}, but the kernel runs on {}", label(), device_text(given),
              device_text(device.device_type));
  }
  if (given == device.device_type && given != kDLCPU && tensor.device.device_id != device.device_id) {
    bad_input("{} is on GPU {}, but the kernel was opened for GPU {}", label(), tensor.device.device_id,
              device.device_id);
  }
  if (extent.begin == extent.end) return;
  if (tensor.data == nullptr) bad_input("{} has no data", label());
  if (needs_alignment_ && reinterpret_cast<std::uintptr_t>(first_element(tensor)) % bytes_ != 0) {
    bad_input("{} is not aligned to its {}-byte elements", label(), bytes_);
  }
}

}  // namespace autotune

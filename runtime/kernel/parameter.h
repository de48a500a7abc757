// One input or output of an op, and the checks that a caller's tensor must pass to stand for it.
#pragma once

#include <autotune/runtime.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/signature.h"
#include "runtime/execute/frame.h"
#include "runtime/execute/size_formula.h"

namespace autotune {

inline char* first_element(const DLTensor& tensor) {
  return reinterpret_cast<char*>(reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset);
}

inline std::int64_t stride_of(const DLTensor& tensor, int dim) {
  if (tensor.strides != nullptr) return tensor.strides[dim];
  std::uint64_t stride = 1;
  for (int inner = dim + 1; inner < tensor.ndim; ++inner) stride *= tensor.shape[inner];
  return static_cast<std::int64_t>(stride);
}

// False only if the tensors surely share no byte. Views that interleave, such as the two halves of each row,
// are told apart.
bool may_share_bytes(const DLTensor& a, const DLTensor& b);

// Every check throws BadInput.
class Parameter {
 public:
  Parameter(const TensorSpec& spec, std::span<const Symbol> symbols, bool is_output);

  struct Dimension {
    SizeFormula size;
    SizeFormula stride;
  };

  const TensorSpec& spec() const { return spec_; }
  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  std::string label() const;  // "input 'x'"

  // The dtype and the rank. After it, the tensor's shape is safe to read.
  void check_type(const DLTensor& tensor) const {
    if (tensor.ndim != ndim_ || tensor.dtype.code != dtype_.code || tensor.dtype.bits != dtype_.bits ||
        tensor.dtype.lanes != 1 || (ndim_ > 0 && tensor.shape == nullptr)) {
      refuse_type(tensor);
    }
  }

  // The shape and the strides. The stride of a dimension of one element, or of an empty tensor, is free.
  Extent check_layout(const DLTensor& tensor, const std::int64_t* symbols) const {
    if (!is_plain_) return check_any_layout(tensor, symbols);
    bool differs = false;
    std::int64_t count = 1;
    for (int dim = ndim_ - 1; dim >= 0; --dim) {
      const PlainSize& plain = plain_sizes_[dim];
      const std::int64_t size = plain.symbol < 0 ? plain.constant : symbols[plain.symbol];
      differs |= tensor.shape[dim] != size || size <= 0 ||
                 (tensor.strides != nullptr && tensor.strides[dim] != count);
      differs |= __builtin_mul_overflow(count, size, &count);
    }
    if (differs) return check_any_layout(tensor, symbols);
    const auto first = reinterpret_cast<std::uintptr_t>(first_element(tensor));
    return {first, first + static_cast<std::uint64_t>(count) * bytes_};
  }

  void allow_any_alignment() { needs_alignment_ = false; }

  // The device and the address.
  void check_memory(const DLTensor& tensor, const Extent& extent, DLDevice device) const {
    if (spec_.on_host) device = {kDLCPU, 0};
    const auto address = reinterpret_cast<std::uintptr_t>(first_element(tensor));
    if (tensor.device.device_type != device.device_type || tensor.device.device_id != device.device_id ||
        tensor.data == nullptr || (address & (bytes_ - 1)) != 0) {
      check_unusual_memory(tensor, extent, device);
    }
  }

  // Fills in the dtype, the rank, the shape, and the strides unless they are null.
  void describe(const std::int64_t* symbols, DLTensor& tensor) const;

  [[noreturn]] void refuse_shape(const DLTensor& tensor, const std::string& because) const;

 private:
  struct PlainSize {
    std::int64_t constant;
    int symbol;  // or -1
  };

  Extent check_any_layout(const DLTensor& tensor, const std::int64_t* symbols) const;
  [[noreturn]] void refuse_type(const DLTensor& tensor) const;
  [[noreturn]] void refuse_layout(const DLTensor& tensor, const std::int64_t* symbols) const;
  void check_unusual_memory(const DLTensor& tensor, const Extent& extent, DLDevice device) const;

  DLDataType dtype_;
  int ndim_;
  int bytes_;
  // Most parameters are row-major, with a number or a symbol for each size, and are checked with no formula.
  bool is_plain_ = false;
  std::array<PlainSize, 4> plain_sizes_{};
  std::vector<Dimension> dimensions_;
  TensorSpec spec_;
  std::vector<std::string> symbol_names_;
  bool is_output_;
  bool needs_alignment_ = true;
};

}  // namespace autotune

// An input that calls do not pass: a value that ships with the op, or a constant that was prepared.
#pragma once

#include <autotune/runtime.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/kernel/parameter.h"
#include "runtime/profile/profile.h"

namespace autotune {

class BoundTensor {
 public:
  // It keeps the description, and only points to the data.
  BoundTensor(int input, const DLTensor& tensor);
  BoundTensor(const BoundTensor&) = delete;
  BoundTensor& operator=(const BoundTensor&) = delete;

  int input() const { return input_; }  // its index in the signature
  const DLTensor& tensor() const { return tensor_; }
  // By its own shape and strides. Throws BadInput if no memory could hold them.
  Extent extent() const;

  // Points to a copy of the data from now on, in the same layout. The copy follows the work on `stream`, and
  // is done on return.
  void take_copy(const std::shared_ptr<const Device>& device, void* stream, std::string_view op_name);

  // The bytes of its extent, with zeros between the elements.
  std::string contents(const Device& device) const;

 private:
  int input_;
  DLTensor tensor_;
  std::vector<std::int64_t> shape_, strides_;
  DeviceBuffer copy_;
  profile::BufferLife life_;
};

}  // namespace autotune

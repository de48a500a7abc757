// Python's arrays as DLTensors, with no copy, and new arrays for a call's results.
#pragma once

#include <autotune/runtime.h>
#include <nanobind/nanobind.h>

#include <cstdlib>
#include <memory>
#include <memory_resource>
#include <optional>
#include <vector>

#include "dlpack_versioned.h"
#include "runtime/kernel/kernel.h"

namespace autotune::python {

namespace nb = nanobind;

// The views that it makes last as long as it does. It needs the GIL, and the views do not.
class ArrayViewer {
 public:
  explicit ArrayViewer(std::pmr::memory_resource& arena) : arena_(arena), kept_(&arena) {}

  // Throws BadInput if `array` is not one, or is to be `written` and is read-only.
  DLTensor view(PyObject* array, const Parameter& parameter, bool written);

  // The CUDA stream that will read the arrays, which their libraries then order after their own work.
  void use_stream(void* stream) { stream_ = stream; }

  // The objects that own the viewed memory.
  const std::pmr::vector<nb::object>& kept() const { return kept_; }

 private:
  DLTensor own_layout(DLTensor tensor);
  DLTensor view_through_capsule(PyObject* array, const Parameter& parameter, bool written);

  std::pmr::memory_resource& arena_;
  std::pmr::vector<nb::object> kept_;
  std::optional<void*> stream_;
};

// Memory for one output, on the kernel's device and aligned to 64 bytes, which becomes an array once the
// kernel has filled it.
class NewArray {
 public:
  NewArray() = default;
  NewArray(const std::shared_ptr<const Kernel>& kernel, const Parameter& parameter,
           const std::int64_t* symbols);

  const DLTensor& tensor() const { return block_->tensor; }

  // On a CPU: an array of the same library as `like`, or NumPy's if that is null.
  nb::object to_array(PyObject* like, DType dtype) &&;
  nb::object to_capsule() &&;

 private:
  struct Free {
    void operator()(VersionedTensor* block) const { block->deleter(block); }
  };

  // One allocation: the description, the shape, the strides, then the elements unless they are on a GPU.
  std::unique_ptr<VersionedTensor, Free> block_;
};

}  // namespace autotune::python

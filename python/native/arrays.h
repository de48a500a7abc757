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

// A compiled graph does autograd's books itself, and a prepared constant has none.
enum class Autograd { Respected, Ignored };

// The views that it makes last as long as it does. It needs the GIL, and the views do not.
class ArrayViewer {
 public:
  ArrayViewer(std::pmr::memory_resource& arena, Autograd autograd)
      : arena_(arena), autograd_(autograd), kept_(&arena) {}

  // Throws BadInput if `array` is not one, or is to be `written` and is read-only, or is more than its
  // memory.
  DLTensor view(PyObject* array, const Parameter& parameter, bool written);

  // The CUDA stream that will read the arrays, which their libraries then order after their own work.
  void use_stream(void* stream) { stream_ = stream; }

  // Tells their libraries that the arrays viewed as `written` have been.
  void note_writes() const;

 private:
  void admit_pytorch_tensor(PyObject* tensor, const Parameter& parameter, bool written);
  DLTensor own_layout(DLTensor tensor);
  DLTensor view_through_capsule(PyObject* array, const Parameter& parameter, bool written);

  std::pmr::memory_resource& arena_;
  Autograd autograd_;
  std::pmr::vector<nb::object> kept_;
  nb::object written_tensors_;  // PyTorch's: a list, once there is one
  std::optional<void*> stream_;
};

// Memory for one output, on the kernel's device and aligned to 64 bytes, which becomes an array once the
// kernel has filled it.
class NewArray {
 public:
  NewArray() = default;
  NewArray(const Kernel& kernel, const Parameter& parameter, const std::int64_t* symbols);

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

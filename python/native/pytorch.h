// What a PyTorch tensor has beside its memory, which DLPack leaves out.
#pragma once

#include <nanobind/nanobind.h>

#include "runtime/kernel/parameter.h"

namespace autotune::python {

namespace nb = nanobind;

bool is_pytorch_type(PyTypeObject* type);

// Each throws BadInput: if the tensor's values are not those in its memory, and if autograd would have to
// record the call.
void require_plain_values(PyObject* tensor, const Parameter& parameter);
void require_untracked(PyObject* tensor, const Parameter& parameter);

// Bumps the tensors' versions, so that a backward pass that saved one knows it was overwritten.
void count_writes(const nb::list& tensors);

}  // namespace autotune::python

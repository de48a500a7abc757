// NumPy's arrays, through its C API: several times quicker than DLPack, and it knows ml_dtypes' bfloat16.
#pragma once

#include <autotune/runtime.h>
#include <nanobind/nanobind.h>

#include <memory_resource>

#include "runtime/kernel/parameter.h"

namespace autotune::python {

namespace nb = nanobind;

// Does not import NumPy.
bool is_numpy_array(PyObject* object);

// The shape and strides are copied into `arena`. Throws BadInput.
DLTensor view_numpy_array(PyObject* array, const Parameter& parameter, bool written,
                          std::pmr::memory_resource& arena);

// The same for a session's input, which may have any dtype that we have.
DLTensor view_any_numpy_array(PyObject* array, std::string_view name, std::pmr::memory_resource& arena);

// A number or a NumPy scalar as an array of rank 0; a number takes the given dtype. Null for anything else.
nb::object scalar_as_numpy_array(PyObject* object, DType dtype);

// An array over the tensor's memory, which `owner` keeps alive.
nb::object make_numpy_array(const DLTensor& tensor, DType dtype, nb::object owner);

}  // namespace autotune::python

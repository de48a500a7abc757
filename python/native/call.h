// Calling a kernel from Python.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <vector>

#include "runtime/kernel/kernel.h"

namespace autotune::python {

namespace nb = nanobind;

struct KernelHandle {
  std::vector<nb::object> constants;  // the owners of the memory that the kernel is bound to
  std::shared_ptr<const Kernel> kernel;
};

// `constants` are in the op's order, and `sizes` is None or a dict of symbols' values.
KernelHandle prepare_kernel(const KernelHandle& handle, const nb::tuple& constants, nb::handle sizes);

// The base class of autotune.Kernel, made from a KernelHandle. It is written against Python's C API because
// it takes vectorcalls, which pass the arguments with no tuple or dict.
nb::object make_callable_type();

// Sets the Python exception that stands for `error`.
void raise_in_python(const Error& error);

}  // namespace autotune::python

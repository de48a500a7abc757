// Binding a kernel's constants, and saving them for a pickle.
#pragma once

#include <nanobind/nanobind.h>

#include "call.h"

namespace autotune::python {

// `constants` are in the op's order: arrays, or what save_constants() gave. `sizes` is None or a dict of
// symbols' values.
KernelHandle prepare_kernel(const KernelHandle& handle, const nb::tuple& constants, nb::handle sizes);

// An autotune._arrays.SavedConstant for each constant that was prepared.
nb::tuple save_constants(const KernelHandle& handle);

}  // namespace autotune::python

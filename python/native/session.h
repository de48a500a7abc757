// The runtime's Session, on NumPy arrays.
#pragma once

#include <nanobind/nanobind.h>

namespace autotune::python {

void define_session(nanobind::module_& module);

}  // namespace autotune::python

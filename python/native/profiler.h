// The native half of autotune.profiler.
#pragma once

#include <nanobind/nanobind.h>

namespace autotune::python {

void define_profiler(nanobind::module_& module);

}  // namespace autotune::python

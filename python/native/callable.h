// The Python type whose instances call a kernel.
#pragma once

#include <nanobind/nanobind.h>

namespace autotune::python {

namespace nb = nanobind;

// A base class, whose constructor takes a Handle. Its call is written by hand, to cost as little as it can.
nb::object make_callable_type();

// A subclass of a Python class that derives from that one, under the same name. Before Python 3.12, only a
// type that is made in C is called without a tuple and a dict for its arguments.
nb::object with_vectorcall(const nb::type_object& base);

}  // namespace autotune::python

// What a call needs beyond the CPU's when its kernel is on a GPU. autotune/_cuda.py is the other half.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "runtime/kernel/kernel.h"

namespace autotune::python {

namespace nb = nanobind;

// `given` is a call's `stream` argument, or null.
void* stream_for(const Kernel& kernel, PyObject* given);

// An output from the allocator of the library of `like`, which may be null. It is not valid if that library
// takes memory of ours instead. Throws BadInput if it does neither.
nb::object new_library_output(const Kernel& kernel, const Parameter& output, const std::int64_t* symbols,
                              PyObject* like, void* stream);

// An array of the library of `like`, from a capsule whose memory is being filled on `stream`.
nb::object adopt_gpu_output(const std::shared_ptr<const Kernel>& kernel, nb::object capsule, PyObject* like,
                            void* stream);

// Releases the GIL meanwhile.
void wait_for_stream(const Kernel& kernel, void* stream);

}  // namespace autotune::python

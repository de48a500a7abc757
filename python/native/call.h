// Calling a kernel from Python.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <vector>

#include "runtime/kernel/kernel.h"

namespace autotune::python {

namespace nb = nanobind;

struct KernelHandle {
  // A prepared constant whose library new outputs take, if calls may pass no array to tell it.
  nb::object model_array;
  std::shared_ptr<const Kernel> kernel;
  // The torch.compile backend does autograd's books, and itself sees to it that constants last unchanged.
  bool is_in_graph = false;
};

// `sizes` is None, which gives nothing, or a dict of symbols' values.
std::pmr::vector<std::int64_t> read_sizes(const Kernel& kernel, nb::handle sizes,
                                          std::pmr::memory_resource& arena);
AutotuneRunOptions options_with(const std::pmr::vector<std::int64_t>& sizes);

// The arguments are as in a vectorcall: `keywords` is null, or a tuple that names those after the positional.
nb::object call_kernel(const KernelHandle& handle, PyObject* const* args, std::size_t positional,
                       PyObject* keywords);

// Sets the Python exception that stands for `error`.
void raise_in_python(const Error& error);

}  // namespace autotune::python

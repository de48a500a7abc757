#include "gpu_call.h"
#include "gil.h"

namespace autotune::python {
namespace {

nb::object cuda_helper(const char* name) { return nb::module_::import_("autotune._cuda").attr(name); }

nb::handle or_none(PyObject* object) { return object != nullptr ? object : Py_None; }

std::uintptr_t address_of(void* stream) { return reinterpret_cast<std::uintptr_t>(stream); }

}  // namespace

void* stream_for(const Kernel& kernel, PyObject* given) {
  const nb::object address = cuda_helper("stream_address")(or_none(given), kernel.device().id().device_id);
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(address));
}

nb::object new_library_output(const Kernel& kernel, const Parameter& output, const std::int64_t* symbols,
                              PyObject* like, void* stream) {
  nb::list shape, strides;
  for (const Parameter::Dimension& dim : output.dimensions()) {
    shape.append(dim.size(symbols));
    strides.append(dim.stride(symbols));
  }
  const std::string dtype(dtype_name(output.spec().dtype));
  nb::object array = cuda_helper("new_output")(or_none(like), nb::str(dtype.c_str()), shape, strides,
                                               kernel.device().id().device_id, address_of(stream));
  return array.is_none() ? nb::object() : array;
}

nb::object adopt_gpu_output(const std::shared_ptr<const Kernel>& kernel, nb::object capsule, PyObject* like,
                            void* stream) {
  const nb::object wait = nb::cpp_function(
      [kernel](std::uintptr_t address) { wait_for_stream(*kernel, reinterpret_cast<void*>(address)); });
  return cuda_helper("adopt")(or_none(like), std::move(capsule), kernel->device().id().device_id,
                              address_of(stream), wait);
}

void wait_for_stream(const Kernel& kernel, void* stream) {
  const GilReleased released;
  kernel.device().wait(stream);
}

}  // namespace autotune::python

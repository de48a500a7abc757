#include "prepare.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>
#include <memory_resource>
#include <optional>
#include <vector>

#include "arrays.h"
#include "gil.h"
#include "gpu_call.h"
#include "numpy_arrays.h"
#include "runtime/kernel/bound_tensor.h"
#include "runtime/kernel/dlpack_types.h"

namespace autotune::python {
namespace {

nb::object saved_constant_type() { return nb::module_::import_("autotune._arrays").attr("SavedConstant"); }

// A saved constant as a tensor on the kernel's device. The saved one must outlive it.
class RestoredConstant {
 public:
  RestoredConstant(nb::handle saved, const Parameter& parameter, const std::shared_ptr<const Device>& device)
      : shape_(nb::cast<std::vector<std::int64_t>>(saved.attr("shape"))),
        strides_(nb::cast<std::vector<std::int64_t>>(saved.attr("strides"))) {
    if (shape_.size() != strides_.size()) refuse(parameter);
    tensor_ = {nullptr,
               device->id(),
               static_cast<int>(shape_.size()),
               to_dlpack(parameter.spec().dtype),
               shape_.data(),
               strides_.data(),
               0};
    const auto contents = nb::cast<nb::bytes>(saved.attr("contents"));
    const Extent from_zero = BoundTensor(0, tensor_).extent();
    if (from_zero.end - from_zero.begin != contents.size()) refuse(parameter);
    tensor_.byte_offset = -from_zero.begin;
    tensor_.data = const_cast<char*>(contents.c_str());
    if (device->is_host()) return;
    on_device_ = DeviceBuffer(device, contents.size());
    device->write(tensor_.data = on_device_.data(), contents.c_str(), contents.size());
  }

  const DLTensor& tensor() const { return tensor_; }

 private:
  [[noreturn]] static void refuse(const Parameter& parameter) {
    bad_input("the saved values of {} do not fit their shape", parameter.label());
  }

  std::vector<std::int64_t> shape_, strides_;
  DLTensor tensor_{};
  DeviceBuffer on_device_;
};

bool takes_only_numbers(const Kernel& kernel) {
  return std::ranges::all_of(kernel.passed_inputs(),
                             [&](int input) { return kernel.signature().inputs[input].shape.empty(); });
}

}  // namespace

KernelHandle prepare_kernel(const KernelHandle& handle, const nb::tuple& constants, nb::handle sizes) {
  const Kernel& kernel = *handle.kernel;
  std::pmr::monotonic_buffer_resource arena;
  ArrayViewer viewer(arena, Autograd::Ignored);
  void* const stream = kernel.device().is_host() ? nullptr : stream_for(kernel, nullptr);
  if (!kernel.device().is_host()) viewer.use_stream(stream);
  const nb::object saved_type = saved_constant_type();
  std::deque<RestoredConstant> restored;
  std::vector<DLTensor> tensors;
  for (std::size_t i = 0; i < kernel.passed_inputs().size(); ++i) {
    const Parameter& input = kernel.input(i);
    if (!input.spec().constant || tensors.size() == constants.size()) continue;
    const nb::handle given = constants[tensors.size()];
    tensors.push_back(nb::isinstance(given, saved_type)
                          ? restored.emplace_back(given, input, kernel.build().device).tensor()
                          : viewer.view(given.ptr(), input, false));
  }
  const std::pmr::vector<std::int64_t> values = read_sizes(kernel, sizes, arena);
  AutotuneRunOptions options = options_with(values);
  options.stream = stream;
  KernelHandle prepared = handle;
  {
    const GilReleased released;
    prepared.kernel = kernel.prepare(tensors, options,
                                     handle.is_in_graph ? Kernel::Binding::Borrow : Kernel::Binding::Copy);
  }
  if (!tensors.empty() && restored.empty() && !handle.is_in_graph && takes_only_numbers(*prepared.kernel) &&
      !is_numpy_array(constants[0].ptr())) {
    prepared.model_array = constants[0];
  }
  return prepared;
}

nb::tuple save_constants(const KernelHandle& handle) {
  const nb::object saved_type = saved_constant_type();
  nb::list saved;
  for (const auto& constant : handle.kernel->prepared_constants()) {
    const DLTensor& tensor = constant->tensor();
    const std::string contents = constant->contents(handle.kernel->device());
    saved.append(saved_type(std::vector(tensor.shape, tensor.shape + tensor.ndim),
                            std::vector(tensor.strides, tensor.strides + tensor.ndim),
                            nb::bytes(contents.data(), contents.size())));
  }
  return nb::tuple(saved);
}

}  // namespace autotune::python

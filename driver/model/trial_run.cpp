#include "driver/model/trial_run.h"

#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/kernel/dlpack_types.h"
#include "runtime/kernel/kernel.h"

namespace autotune::driver {
namespace {

// The tensors of one call, on the kernel's device and filled with zeros.
class TrialTensors {
 public:
  TrialTensors(const Program& program, const SymbolValues& sizes) : gpu_(program.gpu.get()), sizes_(sizes) {}

  DLTensor add(const TensorSpec& spec) {
    std::vector<std::int64_t>& shape = shapes_.emplace_back(evaluate(spec.shape, sizes_));
    const std::size_t bytes = element_count(spec.shape).evaluate(sizes_) * byte_size(spec.dtype);
    void* data = on_cpu_.emplace_back(bytes + 1).data();
    std::memset(data, 0, bytes);
    DLDevice device{kDLCPU, 0};
    if (gpu_ != nullptr) {
      const cuda::Device::Current current(*gpu_);
      const cuda::Address address = on_gpu_.emplace_back(*gpu_, bytes + 1).address();
      cuda::check(cuda::api().upload(address, data, bytes), "copy to the GPU");
      data = cuda::as_pointer(address);
      device = {kDLCUDA, gpu_->ordinal()};
    }
    return {data, device, static_cast<int>(shape.size()), to_dlpack(spec.dtype), shape.data(), nullptr, 0};
  }

 private:
  const cuda::Device* gpu_;
  const SymbolValues& sizes_;
  std::deque<std::vector<std::int64_t>> shapes_;
  std::deque<AlignedBuffer> on_cpu_;
  std::deque<cuda::Buffer> on_gpu_;
};

void call_on_zeros(const autotune::Kernel& kernel, const SymbolValues& sizes) {
  const Signature& signature = kernel.signature();
  TrialTensors tensors(kernel.program(), sizes);
  std::vector<DLTensor> inputs, outputs;
  inputs.reserve(kernel.passed_inputs().size());
  outputs.reserve(signature.outputs.size());
  for (const int input : kernel.passed_inputs()) inputs.push_back(tensors.add(signature.inputs[input]));
  for (const TensorSpec& output : signature.outputs) outputs.push_back(tensors.add(output));
  const std::vector<std::int64_t> symbols = in_symbol_order(signature, sizes);
  AutotuneRunOptions options = AUTOTUNE_RUN_OPTIONS_INIT;
  options.symbols = symbols.data();
  kernel.run(inputs, outputs, options);
  if (const cuda::Device* gpu = kernel.program().gpu.get()) {
    const cuda::Device::Current current(*gpu);
    cuda::check(cuda::api().synchronize_stream(nullptr), "run the model");
  }
  kernel.check_finished_runs();
}

// Such a failure is the inputs' own, and a caller may have others that suit the model.
bool is_due_to_values(std::string_view message) {
  return message.ends_with(kernel_status_text(AUTOTUNE_KERNEL_BAD_INDEX)) ||
         message.ends_with(kernel_status_text(AUTOTUNE_KERNEL_DIVISION_BY_ZERO));
}

}  // namespace

void open_and_run(const ModelOp& model, const ProgramRequest& build, std::span<const SymbolValues> points,
                  const Settings& settings) {
  std::string where;
  try {
    const autotune::Kernel kernel(load_program(Store(settings.store), model.info().id, build), build.threads,
                                  &model.signature());
    for (const SymbolValues& sizes : points) {
      throw_if_cancelled(settings.cancelled);
      where = sizes.empty() ? "" : " at " + sizes_text(sizes);
      call_on_zeros(kernel, sizes);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Interrupted || error.kind() == ErrorKind::Unavailable) throw;
    if (is_due_to_values(error.what())) return;
    fail(ErrorKind::WorkFailed, "the model cannot run{}: {}", where, error.what());
  }
}

}  // namespace autotune::driver

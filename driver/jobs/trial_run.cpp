#include "driver/jobs/trial_run.h"

#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/kernel/dlpack_types.h"
#include "runtime/kernel/kernel.h"

namespace autotune::driver {
namespace {

void call_on_zeros(const Kernel& kernel, const SymbolValues& sizes) {
  const Signature& signature = kernel.signature();
  std::deque<std::vector<std::int64_t>> shapes;
  std::deque<DeviceBuffer> buffers;
  const auto zeros = [&](const TensorSpec& spec) {
    std::vector<std::int64_t>& shape = shapes.emplace_back(evaluate(spec.shape, sizes));
    const DeviceBuffer& buffer =
        buffers.emplace_back(kernel.build().device, spec.dense_bytes().evaluate(sizes));
    kernel.device().clear(buffer.data(), buffer.size());
    return DLTensor{buffer.data(), kernel.device().id(), static_cast<int>(shape.size()),
                    to_dlpack(spec.dtype), shape.data()};
  };
  std::vector<DLTensor> inputs, outputs;
  std::ranges::transform(kernel.passed_inputs(), std::back_inserter(inputs),
                         [&](int input) { return zeros(signature.inputs[input]); });
  std::ranges::transform(signature.outputs, std::back_inserter(outputs), zeros);
  const std::vector<std::int64_t> symbols = in_symbol_order(signature, sizes);
  AutotuneRunOptions options = AUTOTUNE_RUN_OPTIONS_INIT;
  options.symbols = symbols.data();
  kernel.run(inputs, outputs, options);
  kernel.device().wait(nullptr);
  kernel.check_finished_runs();
}

// Such a failure is the inputs' own, and a caller may have others that suit the model.
bool is_due_to_values(std::string_view message) {
  return message.ends_with(kernel_status_text(AUTOTUNE_KERNEL_BAD_INDEX)) ||
         message.ends_with(kernel_status_text(AUTOTUNE_KERNEL_DIVISION_BY_ZERO));
}

}  // namespace

void open_and_run(const Workload& model, const BuildRequest& build, std::span<const SymbolValues> points,
                  const Settings& settings) {
  std::string where;
  try {
    const Kernel kernel(load_build(Store(settings.store), model.info().id, build), build.threads,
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

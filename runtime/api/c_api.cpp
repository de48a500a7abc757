// <autotune/runtime.h>: turns exceptions into statuses, and C++ descriptions into C ones.
#include <autotune/runtime.h>

#include <algorithm>

#include "runtime/api/c_calls.h"
#include "runtime/device/device_kinds.h"
#include "runtime/kernel/dlpack_types.h"
#include "runtime/kernel/kernel.h"
#include "runtime/profile/tally.h"
#include "runtime/system/cpu.h"

struct AutotuneKernel {
  explicit AutotuneKernel(std::unique_ptr<autotune::Kernel> opened) : kernel(std::move(opened)) {
    const auto describe = [](const autotune::TensorSpec& spec, int into) {
      return AutotuneTensorInfo{spec.name.c_str(), autotune::to_dlpack(spec.dtype),
                                static_cast<int32_t>(spec.shape.size()), spec.constant ? 1 : 0, into};
    };
    const autotune::Signature& signature = kernel->signature();
    for (const int input : kernel->passed_inputs()) inputs.push_back(describe(signature.inputs[input], -1));
    for (const autotune::TensorSpec& spec : signature.outputs) {
      outputs.push_back(describe(spec, kernel->overwritten_input(outputs.size())));
    }
    for (const autotune::Symbol& symbol : signature.symbols) {
      symbols.push_back({symbol.name.c_str(), symbol.min, symbol.max});
    }
    for (const std::string& note : kernel->build().notes) notes += note + "\n";
    const autotune::Manifest& manifest = kernel->build().manifest;
    info = {manifest.op.name.c_str(),
            manifest.op.id.c_str(),
            manifest.build.target.c_str(),
            notes.c_str(),
            manifest.build.threads,
            inputs.size(),
            outputs.size(),
            symbols.size()};
  }

  std::unique_ptr<autotune::Kernel> kernel;
  std::vector<AutotuneTensorInfo> inputs, outputs;
  std::vector<AutotuneSymbolInfo> symbols;
  std::string notes;
  AutotuneKernelInfo info{};
};

namespace autotune {
namespace {

std::vector<std::int64_t> symbols_for(const Kernel& kernel, const DLTensor* inputs, std::size_t count,
                                      const AutotuneRunOptions* options) {
  std::vector<std::int64_t> symbols(kernel.signature().symbols.size());
  kernel.infer_symbols(tensor_list(inputs, count, "inputs"), read_options(options), symbols.data());
  return symbols;
}

template <typename Info>
const Info* info_at(const AutotuneKernel* kernel, std::vector<Info> AutotuneKernel::* list,
                    std::size_t index) {
  return kernel != nullptr && index < (kernel->*list).size() ? &(kernel->*list)[index] : nullptr;
}

}  // namespace
}  // namespace autotune

using autotune::bad_input;
using autotune::guarded;
using autotune::required;
using autotune::symbols_for;

const char* autotune_version() { return AUTOTUNE_VERSION_TEXT; }

const char* autotune_last_error() { return autotune::last_error.c_str(); }

AutotuneStatus autotune_open(const char* op, const AutotuneOpenOptions* options, AutotuneKernel** kernel) {
  return guarded([&] {
    required(kernel, "kernel") = nullptr;
    const AutotuneOpenOptions chosen = autotune::read_options(options);
    if (chosen.threads < 0 || chosen.rank < 0) bad_input("`threads` and `rank` cannot be negative");
    const autotune::DeviceKind* device =
        autotune::find_device_kind(chosen.device_type != 0 ? chosen.device_type : kDLCPU);
    if (device == nullptr)
      autotune::fail(autotune::ErrorKind::Unavailable, "no kernel runs on DLPack device {}",
                     chosen.device_type);
    const int threads = chosen.threads > 0 ? chosen.threads : autotune::usable_cores();
    const autotune::Store store(chosen.store != nullptr ? chosen.store : "");
    const autotune::BuildRequest request{.device = std::string(device->name),
                                         .threads = threads,
                                         .rank = std::max(chosen.rank, 1),
                                         .device_id = chosen.device_id};
    autotune::profile::start_from_environment();
    try {
      *kernel = new AutotuneKernel(
          std::make_unique<autotune::Kernel>(load_build(store, &required(op, "op"), request), threads));
    } catch (const autotune::NotFoundError&) {
      note_miss(store, autotune::Miss{op, "", request.device, request.device_id, threads});
      throw;
    }
  });
}

void autotune_close(AutotuneKernel* kernel) { delete kernel; }

const AutotuneKernelInfo* autotune_kernel_info(const AutotuneKernel* kernel) {
  return kernel != nullptr ? &kernel->info : nullptr;
}

const AutotuneTensorInfo* autotune_input_info(const AutotuneKernel* kernel, size_t index) {
  return autotune::info_at(kernel, &AutotuneKernel::inputs, index);
}

const AutotuneTensorInfo* autotune_output_info(const AutotuneKernel* kernel, size_t index) {
  return autotune::info_at(kernel, &AutotuneKernel::outputs, index);
}

const AutotuneSymbolInfo* autotune_symbol_info(const AutotuneKernel* kernel, size_t index) {
  return autotune::info_at(kernel, &AutotuneKernel::symbols, index);
}

AutotuneStatus autotune_describe_output(const AutotuneKernel* kernel, const DLTensor* inputs,
                                        size_t input_count, const AutotuneRunOptions* options, size_t index,
                                        DLTensor* output) {
  return guarded([&] {
    const autotune::Kernel& callee = *required(kernel, "kernel").kernel;
    if (index >= kernel->outputs.size()) bad_input("the kernel has no output {}", index);
    required(output, "output");
    if (kernel->outputs[index].ndim > 0) required(output->shape, "output->shape");
    callee.output(index).describe(symbols_for(callee, inputs, input_count, options).data(), *output);
  });
}

AutotuneStatus autotune_workspace_bytes(const AutotuneKernel* kernel, const DLTensor* inputs,
                                        size_t input_count, const AutotuneRunOptions* options,
                                        size_t* bytes) {
  return guarded([&] {
    const autotune::Kernel& callee = *required(kernel, "kernel").kernel;
    required(bytes, "bytes") = callee.workspace_bytes(symbols_for(callee, inputs, input_count, options));
  });
}

AutotuneStatus autotune_run(const AutotuneKernel* kernel, const DLTensor* inputs, size_t input_count,
                            const DLTensor* outputs, size_t output_count, const AutotuneRunOptions* options) {
  return guarded([&] {
    required(kernel, "kernel")
        .kernel->run(autotune::tensor_list(inputs, input_count, "inputs"),
                     autotune::tensor_list(outputs, output_count, "outputs"),
                     autotune::read_options(options));
  });
}

AutotuneStatus autotune_check_finished_runs(const AutotuneKernel* kernel) {
  return guarded([&] { required(kernel, "kernel").kernel->check_finished_runs(); });
}

AutotuneStatus autotune_prepare(const AutotuneKernel* kernel, const DLTensor* constants, size_t count,
                                const AutotuneRunOptions* options, AutotuneKernel** prepared) {
  return guarded([&] {
    required(prepared, "prepared") = nullptr;
    *prepared = new AutotuneKernel(required(kernel, "kernel")
                                       .kernel->prepare(autotune::tensor_list(constants, count, "constants"),
                                                        autotune::read_options(options)));
  });
}

AutotuneStatus autotune_refresh(const AutotuneKernel* kernel) {
  return guarded([&] { required(kernel, "kernel").kernel->refresh(); });
}

AutotuneStatus autotune_serving_state(const AutotuneKernel* kernel, int32_t* provisional, int32_t* updates) {
  return guarded([&] {
    const autotune::Serving serving = required(kernel, "kernel").kernel->serving();
    if (provisional != nullptr) *provisional = serving.provisional ? 1 : 0;
    if (updates != nullptr) *updates = serving.updates;
  });
}

int32_t autotune_profile_is_on() { return autotune::profile::is_on() ? 1 : 0; }

void autotune_profile_step() { autotune::profile::step(); }

void autotune_profile_begin_scope(const char* name) {
  if (autotune::profile::is_on()) autotune::profile::begin_span("scope", name != nullptr ? name : "");
}

void autotune_profile_end_scope() { autotune::profile::end_span(); }

AutotuneStatus autotune_profile_start(const char* folder) {
  return guarded([&] { autotune::profile::start(&required(folder, "folder")); });
}

AutotuneStatus autotune_profile_flush() { return guarded(autotune::profile::flush); }

AutotuneStatus autotune_profile_stop() { return guarded(autotune::profile::stop); }

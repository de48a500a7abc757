// A call's way through a Kernel.
#include <algorithm>

#include "runtime/kernel/call_trace.h"
#include "runtime/kernel/frame.h"
#include "runtime/kernel/kernel.h"
#include "runtime/model/model.h"
#include "runtime/system/thread_pool.h"

namespace autotune {

// Places the tensors in the frame, leaving null for outputs that are not given, and solves for the symbols.
void Kernel::gather(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                    const AutotuneRunOptions& options, Frame& frame) const {
  if (inputs.size() != passed_.size())
    bad_input("the kernel takes {}, but got {}", inputs_text(), inputs.size());
  const DLTensor** tensors = frame.tensors.data();
  for (const auto& bound : bound_) tensors[bound->input()] = &bound->tensor();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    input(i).check_type(inputs[i]);
    tensors[passed_[i]] = &inputs[i];
  }
  const std::size_t first_output = passed_.size() + bound_.size();
  for (std::size_t i = 0; first_output + i < parameters_.size(); ++i) {
    if (!outputs.empty()) parameters_[first_output + i].check_type(outputs[i]);
    tensors[first_output + i] = outputs.empty() ? nullptr : &outputs[i];
  }
  if (signature_.symbols.empty()) return;
  solver_.narrow(tensors, options.symbols, frame.symbols.data(), frame.symbol_limits.data());
  solver_.require_solved(frame.symbols.data(), frame.symbol_limits.data());
}

void Kernel::check_overlap(const Frame& frame) const {
  const std::size_t first_output = passed_.size() + bound_.size();
  for (std::size_t out = first_output; out < parameters_.size(); ++out) {
    const Extent extent = frame.extents[out];
    const int into = parameters_[out].spec().into.value_or(-1);
    if (into >= 0 && frame.args[into] != frame.args[out] && extent.begin != extent.end) {
      bad_input("{} is written over {}, so it must be the same memory", parameters_[out].label(),
                parameters_[into].label());
    }
    for (int other = 0; other < static_cast<int>(out); ++other) {
      if (other != into && extent.meets(frame.extents[other]) &&
          may_share_bytes(*frame.tensors[out], *frame.tensors[other])) {
        bad_input("{} overlaps {} in memory, which only an output's `into` allows", parameters_[out].label(),
                  parameters_[other].label());
      }
    }
  }
}

const Tiling& Kernel::find_tiling(const Route& route, const std::int64_t* symbols, Tiling& scratch) const {
  if (signature_.symbols.empty()) return route.tiling;
  if (scratch.words.size() < route.tiling.words.size()) scratch.words.resize(route.tiling.words.size());
  scratch.needs = {};
  check_kernel_status(
      route.library->descriptor().tiling(symbols, route.knobs.data(), scratch.words.data(), &scratch.needs),
      *program_);
  return scratch;
}

AutotuneKernelContext Kernel::context(const AutotuneRunOptions& options) const {
  if (program_->gpu) return program_->gpu->kernel_context(options.stream);
  return options.parallel_for != nullptr ? AutotuneKernelContext{options.parallel_for, options.pool}
                                         : cpu_context(threads_);
}

void Kernel::infer_symbols(std::span<const DLTensor> inputs, const AutotuneRunOptions& options,
                           std::int64_t* symbols) const {
  const FrameLease lease(parameters_.size(), signature_.symbols.size());
  Frame& frame = lease.frame();
  gather(inputs, {}, options, frame);
  std::copy_n(frame.symbols.begin(), signature_.symbols.size(), symbols);
  for (std::size_t i = 0; i < signature_.inputs.size(); ++i) {
    parameters_[i].check_layout(*frame.tensors[i], symbols);
  }
}

std::size_t Kernel::workspace_bytes(std::span<const std::int64_t> symbols) const {
  if (program_->model) return program_->model->workspace_bytes(symbols.data());
  const FrameLease lease(0, 0);
  const Route& route = versions_->acquire(lease.frame().hold).find_route(symbols);
  return find_tiling(route, symbols.data(), lease.frame().tiling).needs.workspace_bytes;
}

void Kernel::check_call(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                        const AutotuneRunOptions& options, Frame& frame) const {
  if (outputs.size() != signature_.outputs.size()) {
    bad_input("the kernel has {} output{}, but got {}", signature_.outputs.size(),
              signature_.outputs.size() == 1 ? "" : "s", outputs.size());
  }
  gather(inputs, outputs, options, frame);
  for (std::size_t i = 0; const Parameter& parameter : parameters_) {
    const DLTensor& tensor = *frame.tensors[i];
    frame.extents[i] = parameter.check_layout(tensor, frame.symbols.data());
    parameter.check_memory(tensor, frame.extents[i], device_type_);
    frame.args[i++] = first_element(tensor);
  }
  check_overlap(frame);
}

namespace {

[[noreturn]] void refuse_withdrawn(const Program& program) {
  throw NotFoundError(
      fmt::format("the kernel of '{}' was withdrawn as wrong, and {} has no other: tune it again",
                  program.manifest.op.name, program.origin.store));
}

// Null if the runtime is to provide it.
void* callers_workspace(const AutotuneRunOptions& options, std::size_t needed, const Version& version) {
  if (options.workspace == nullptr) return nullptr;
  if (options.workspace_bytes < needed) {
    if (version.number > 0) return nullptr;  // the caller sized it for the kernel that was replaced
    bad_input("the workspace has {} bytes, but the call needs {}", options.workspace_bytes, needed);
  }
  if (needed > 0 && reinterpret_cast<std::uintptr_t>(options.workspace) % AUTOTUNE_BUFFER_ALIGNMENT != 0) {
    bad_input("the workspace is not aligned to {} bytes", AUTOTUNE_BUFFER_ALIGNMENT);
  }
  return options.workspace;
}

}  // namespace

template <typename Trace>
void Kernel::run_traced(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                        const AutotuneRunOptions& options, Trace& trace) const {
  const FrameLease lease(parameters_.size(), signature_.symbols.size());
  Frame& frame = lease.frame();
  check_call(inputs, outputs, options, frame);
  const std::span<const std::int64_t> symbols(frame.symbols.data(), signature_.symbols.size());

  // Only a call that a search could speed up looks for a better kernel. A model leaves that to its steps.
  Version* version = &versions_->acquire(frame.hold);
  const Route* route = &version->find_route(symbols);
  const auto is_pending = [&] { return !version->is_tuned_for(*route, symbols) && !program_->model; };
  bool pending = is_pending();
  if (pending || version->is_withdrawn ? versions_->poll() : versions_->poll_withdrawals()) [[unlikely]] {
    version = &versions_->acquire(frame.hold);
    route = &version->find_route(symbols);
    pending = is_pending();
  }
  if (version->is_withdrawn) [[unlikely]]
    refuse_withdrawn(*program_);
  Tally* tally = nullptr;
  if (pending) {
    const Extent& result = frame.extents[parameters_.size() - 1];
    if (result.begin != result.end) tally = version->tally(*route, symbols, *program_);
    if (tally != nullptr) tally->count_call();
  }
  trace.describe({frame.tensors.data(), parameters_.size()}, symbols, *version, *route, tally);
  if (program_->model) {
    run_model(*program_, frame.args.data(), symbols.data(), frame.workspace, options);
    return trace.finish();
  }

  const Tiling& tiling = find_tiling(*route, symbols.data(), frame.tiling);
  const std::size_t needed = tiling.needs.workspace_bytes;
  void* workspace = callers_workspace(options, needed, *version);
  if (program_->gpu) return run_on_gpu(*route, tiling, frame, workspace, options, trace);
  if (workspace == nullptr) {
    const bool grows = needed > frame.workspace.size();
    workspace = frame.workspace.reserve(needed);
    trace.note_workspace(frame.workspace_life, frame.workspace.size(), grows);
  }
  AutotuneKernelContext services = context(options);
  const void* packed =
      packs_constants_ ? version->packs.packed(*route, tiling, frame.args.data(), services) : nullptr;
  trace.begin_kernel(services);
  const int own_threads = std::min(threads_, program_->manifest.build.threads);
  check_kernel_status(
      route->library->run(frame.args.data(), tiling.data(), workspace, packed, services, own_threads),
      *program_);
  trace.finish();
}

template <typename Trace>
void Kernel::run_on_gpu(const Route& route, const Tiling& tiling, const Frame& frame, void* workspace,
                        const AutotuneRunOptions& options, Trace& trace) const {
  const cuda::Device& gpu = *program_->gpu;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const DLDevice device = frame.tensors[i]->device;
    if (device.device_type == kDLCUDA && device.device_id != gpu.ordinal()) {
      bad_input("{} is on GPU {}, but the kernel was opened for GPU {}", parameters_[i].label(),
                device.device_id, gpu.ordinal());
    }
  }
  const cuda::Device::Current current(gpu);
  const std::size_t own_bytes = workspace != nullptr ? 0 : tiling.needs.workspace_bytes;
  const cuda::StreamBuffer own(own_bytes, options.stream);
  profile::BufferLife own_life;
  trace.note_workspace(own_life, own_bytes, true);
  AutotuneKernelContext services = context(options);
  trace.begin_kernel(services);
  const int status = route.library->descriptor().run(
      frame.args.data(), tiling.data(), workspace != nullptr ? workspace : own.data(), nullptr, &services);
  if (status == AUTOTUNE_KERNEL_DEVICE_ERROR)
    fail(ErrorKind::WorkFailed, "{}: {}", program_->manifest.op.name, cuda::Device::launch_failure());
  check_kernel_status(status, *program_);
  trace.finish();
}

void Kernel::run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                 const AutotuneRunOptions& options) const {
  if (profile::is_on()) [[unlikely]] {
    CallTrace trace(program_, signature_);
    return run_traced(inputs, outputs, options, trace);
  }
  NoTrace none;
  run_traced(inputs, outputs, options, none);
}

void Kernel::check_finished_runs() const {
  if (program_->model) return program_->model->check_finished_runs();
  const int status = program_->gpu ? program_->gpu->take_status() : AUTOTUNE_KERNEL_OK;
  if (status != AUTOTUNE_KERNEL_OK) profile::note_failure("fault", program_->manifest.op.name);
  check_kernel_status(status, *program_);
}

}  // namespace autotune

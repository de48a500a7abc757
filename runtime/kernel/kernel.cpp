#include "runtime/kernel/kernel.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "runtime/kernel/dlpack_types.h"
#include "runtime/system/thread_pool.h"

namespace autotune {
namespace {

std::vector<Parameter> parameters_of(const Signature& signature) {
  std::vector<Parameter> parameters;
  parameters.reserve(signature.inputs.size() + signature.outputs.size());
  for (const TensorSpec& spec : signature.inputs) parameters.emplace_back(spec, signature.symbols, false);
  for (const TensorSpec& spec : signature.outputs) parameters.emplace_back(spec, signature.symbols, true);
  return parameters;
}

void check_kernel_status(int status, const Program& program) {
  if (status != AUTOTUNE_KERNEL_OK) {
    fail(ErrorKind::WorkFailed, "{}: {}", program.manifest.op.name, kernel_status_text(status));
  }
}

}  // namespace

// An input that calls do not pass. It keeps the description, and only points to the data.
struct Kernel::BoundTensor {
  int input = 0;
  DLTensor tensor{};
  std::vector<std::int64_t> shape, strides;
};

// Buckets may pack differently, and a program may only ever meet one of them, so each packs at its first
// call.
struct Kernel::Packs {
  explicit Packs(std::size_t routes) : by_route(routes) {}

  std::vector<std::atomic<const void*>> by_route;
  std::mutex mutex;
  std::map<std::pair<const KernelLibrary*, std::vector<std::int64_t>>, AlignedBuffer> by_config;
};

// The memory of one call.
struct Kernel::Frame {
  std::vector<const DLTensor*> tensors;
  std::vector<void*> args;
  std::vector<Extent> extents;
  std::vector<std::int64_t> symbols, symbol_limits;
  Tiling tiling;
  AlignedBuffer workspace;
  bool in_use = false;
};

// Lends the thread's frame. A host's pool may start another call on this thread while one waits for its
// tasks, and that call gets a frame of its own.
class Kernel::FrameLease {
 public:
  FrameLease(std::size_t tensors, std::size_t symbols) {
    thread_local Frame own;
    frame_ = &own;
    if (frame_->in_use) {
      spare_ = std::make_unique<Frame>();
      frame_ = spare_.get();
    }
    if (frame_->extents.size() < tensors) {
      frame_->tensors.resize(tensors);
      frame_->args.resize(tensors);
      frame_->extents.resize(tensors);
    }
    if (frame_->symbol_limits.size() < symbols) {
      frame_->symbols.resize(symbols);
      frame_->symbol_limits.resize(symbols);
    }
    frame_->in_use = true;
  }
  ~FrameLease() { frame_->in_use = false; }
  FrameLease(const FrameLease&) = delete;
  FrameLease& operator=(const FrameLease&) = delete;

  Frame& frame() const { return *frame_; }

 private:
  Frame* frame_;
  std::unique_ptr<Frame> spare_;
};

Kernel::Kernel(std::shared_ptr<const Program> program, int threads, const Signature* names)
    : program_(std::move(program)),
      signature_(names != nullptr ? *names : program_->manifest.op.signature),
      threads_(threads),
      device_type_(program_->manifest.build.device == "cuda" ? kDLCUDA : kDLCPU),
      parameters_(parameters_of(signature_)),
      solver_(signature_.symbols, parameters_) {
  const Signature& stored = program_->manifest.op.signature;
  if (signature_.inputs.size() != stored.inputs.size() ||
      signature_.outputs.size() != stored.outputs.size() ||
      signature_.symbols.size() != stored.symbols.size()) {
    internal_error("the signature is not that of the op {}", program_->manifest.op.id);
  }
  for (int input = 0; input < std::ssize(signature_.inputs); ++input) passed_.push_back(input);
  int input = static_cast<int>(passed_.size() - program_->values.size());
  for (std::size_t value = 0; value < program_->values.size(); ++value) {
    void* const data = program_->gpu ? cuda::as_pointer(program_->values_on_gpu[value]->address())
                                     : program_->values[value].data();
    const TensorSpec& spec = signature_.inputs[input];
    std::vector<std::int64_t> shape = evaluate(spec.shape, {});
    bind(input++, {data,
                   {static_cast<DLDeviceType>(device_type_), program_->gpu ? program_->gpu->ordinal() : 0},
                   static_cast<int>(shape.size()),
                   to_dlpack(spec.dtype),
                   shape.data(),
                   nullptr,
                   0});
  }
  const auto is_constant = [&](int passed) { return signature_.inputs[passed].constant; };
  if (!bound_.empty() && std::none_of(passed_.begin(), passed_.end(), is_constant)) {
    packs_ = std::make_unique<Packs>(program_->routes.size());
  }
}

Kernel::~Kernel() = default;

void Kernel::bind(int input, const DLTensor& tensor) {
  auto bound = std::make_shared<BoundTensor>(BoundTensor{input, tensor});
  for (int dim = 0; dim < tensor.ndim; ++dim) {
    bound->shape.push_back(tensor.shape[dim]);
    bound->strides.push_back(stride_of(tensor, dim));
  }
  bound->tensor.shape = bound->shape.data();
  bound->tensor.strides = bound->strides.data();
  bound_.push_back(std::move(bound));
  std::erase(passed_, input);
}

int Kernel::overwritten_input(std::size_t output) const {
  const auto found = std::find(passed_.begin(), passed_.end(), signature_.outputs[output].into.value_or(-1));
  return found == passed_.end() ? -1 : static_cast<int>(found - passed_.begin());
}

std::string Kernel::inputs_text() const {
  std::string names;
  for (const int input : passed_) names += (names.empty() ? "" : ", ") + signature_.inputs[input].name;
  return fmt::format("{} input{} ({})", passed_.size(), passed_.size() == 1 ? "" : "s", names);
}

// Places the tensors in the frame, leaving null for outputs that are not given, and solves for the symbols.
void Kernel::gather(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                    const AutotuneRunOptions& options, Frame& frame) const {
  if (inputs.size() != passed_.size())
    bad_input("the kernel takes {}, but got {}", inputs_text(), inputs.size());
  const DLTensor** tensors = frame.tensors.data();
  for (const auto& bound : bound_) tensors[bound->input] = &bound->tensor;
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

const Route& Kernel::find_route(const std::int64_t* symbols) const {
  if (program_->routes.size() == 1) return program_->routes[0];
  const std::vector<Bucket>& buckets = program_->manifest.buckets;
  return program_->routes[&find_bucket(buckets, {symbols, signature_.symbols.size()}) - buckets.data()];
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

const void* Kernel::packed_constants(const Route& route, const Tiling& tiling, void* const* args,
                                     const AutotuneKernelContext& context) const {
  const auto pack = route.library->descriptor().prepare;
  if (!packs_ || tiling.needs.packed_bytes <= 0 || pack == nullptr) return nullptr;
  std::atomic<const void*>& slot = packs_->by_route[&route - program_->routes.data()];
  if (const void* packed = slot.load(std::memory_order_acquire)) return packed;

  const auto config = std::pair(route.library.get(), route.knobs);
  std::unique_lock lock(packs_->mutex);
  if (!packs_->by_config.contains(config)) {
    // Unlocked, since a host's pool may run another call on this thread. If two race, the first pack stays.
    lock.unlock();
    AlignedBuffer buffer(tiling.needs.packed_bytes);
    check_kernel_status(pack(args, tiling.data(), buffer.data(), &context), *program_);
    lock.lock();
    packs_->by_config.try_emplace(config, std::move(buffer));
  }
  slot.store(packs_->by_config.at(config).data(), std::memory_order_release);
  return slot.load(std::memory_order_relaxed);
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
  Tiling scratch;
  return find_tiling(find_route(symbols.data()), symbols.data(), scratch).needs.workspace_bytes;
}

void Kernel::run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                 const AutotuneRunOptions& options) const {
  if (outputs.size() != signature_.outputs.size()) {
    bad_input("the kernel has {} output{}, but got {}", signature_.outputs.size(),
              signature_.outputs.size() == 1 ? "" : "s", outputs.size());
  }
  const FrameLease lease(parameters_.size(), signature_.symbols.size());
  Frame& frame = lease.frame();
  gather(inputs, outputs, options, frame);
  const std::int64_t* symbols = frame.symbols.data();
  for (std::size_t i = 0; const Parameter& parameter : parameters_) {
    const DLTensor& tensor = *frame.tensors[i];
    frame.extents[i] = parameter.check_layout(tensor, symbols);
    parameter.check_memory(tensor, frame.extents[i], device_type_);
    frame.args[i++] = first_element(tensor);
  }
  check_overlap(frame);

  const Route& route = find_route(symbols);
  const Tiling& tiling = find_tiling(route, symbols, frame.tiling);
  const std::size_t needed = tiling.needs.workspace_bytes;
  void* workspace = options.workspace;
  if (workspace == nullptr) {
    if (!program_->gpu) workspace = frame.workspace.reserve(needed);
  } else if (options.workspace_bytes < needed) {
    bad_input("the workspace has {} bytes, but the call needs {}", options.workspace_bytes, needed);
  } else if (needed > 0 && reinterpret_cast<std::uintptr_t>(workspace) % AUTOTUNE_BUFFER_ALIGNMENT != 0) {
    bad_input("the workspace is not aligned to {} bytes", AUTOTUNE_BUFFER_ALIGNMENT);
  }
  if (program_->gpu) return run_on_gpu(route, tiling, frame, options);
  const AutotuneKernelContext services = context(options);
  const void* packed = packed_constants(route, tiling, frame.args.data(), services);
  check_kernel_status(
      route.library->descriptor().run(frame.args.data(), tiling.data(), workspace, packed, &services),
      *program_);
}

void Kernel::run_on_gpu(const Route& route, const Tiling& tiling, const Frame& frame,
                        const AutotuneRunOptions& options) const {
  const cuda::Device& gpu = *program_->gpu;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const DLDevice device = frame.tensors[i]->device;
    if (device.device_type == kDLCUDA && device.device_id != gpu.ordinal()) {
      bad_input("{} is on GPU {}, but the kernel was opened for GPU {}", parameters_[i].label(),
                device.device_id, gpu.ordinal());
    }
  }
  const cuda::Device::Current current(gpu);
  const cuda::StreamBuffer own(options.workspace != nullptr ? 0 : tiling.needs.workspace_bytes,
                               options.stream);
  const AutotuneKernelContext services = context(options);
  const int status = route.library->descriptor().run(
      frame.args.data(), tiling.data(), options.workspace != nullptr ? options.workspace : own.data(),
      nullptr, &services);
  if (status == AUTOTUNE_KERNEL_DEVICE_ERROR)
    fail(ErrorKind::WorkFailed, "{}: {}", program_->manifest.op.name, cuda::Device::launch_failure());
  check_kernel_status(status, *program_);
}

void Kernel::check_finished_runs() const {
  if (program_->gpu) check_kernel_status(program_->gpu->take_status(), *program_);
}

std::unique_ptr<Kernel> Kernel::prepare(std::span<const DLTensor> constants,
                                        const AutotuneRunOptions& options) const {
  std::vector<int> wanted = passed_;
  std::erase_if(wanted, [&](int input) { return !signature_.inputs[input].constant; });
  if (constants.size() != wanted.size()) {
    bad_input("the kernel has {} constant input{} to prepare, but got {}", wanted.size(),
              wanted.size() == 1 ? "" : "s", constants.size());
  }
  auto prepared = std::make_unique<Kernel>(program_, threads_, &signature_);
  prepared->passed_ = passed_;
  prepared->bound_ = bound_;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    parameters_[wanted[i]].check_type(constants[i]);
    prepared->bind(wanted[i], constants[i]);
  }
  prepared->plan_packing(options);
  return prepared;
}

// Checks the bound inputs as far as they can be without a call, and packs now if they settle every symbol.
void Kernel::plan_packing(const AutotuneRunOptions& options) {
  packs_ = std::make_unique<Packs>(program_->routes.size());
  std::vector<const DLTensor*> tensors(parameters_.size());
  std::vector<void*> args(parameters_.size());
  std::vector<std::int64_t> low(signature_.symbols.size()), high(low);
  for (const auto& bound : bound_) tensors[bound->input] = &bound->tensor;
  solver_.narrow(tensors.data(), options.symbols, low.data(), high.data());

  const auto is_known = [&](const SizeFormula& formula) {
    return std::all_of(formula.symbols().begin(), formula.symbols().end(),
                       [&](int symbol) { return low[symbol] == high[symbol]; });
  };
  for (const auto& bound : bound_) {
    const Parameter& parameter = parameters_[bound->input];
    if (std::all_of(parameter.dimensions().begin(), parameter.dimensions().end(),
                    [&](const auto& dim) { return is_known(dim.size) && is_known(dim.stride); })) {
      parameter.check_memory(bound->tensor, parameter.check_layout(bound->tensor, low.data()), device_type_);
    }
    args[bound->input] = first_element(bound->tensor);
  }
  if (low != high) return;
  const Route& route = find_route(low.data());
  Tiling scratch;
  packed_constants(route, find_tiling(route, low.data(), scratch), args.data(), context(options));
}

}  // namespace autotune

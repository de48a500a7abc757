#include "driver/measure/testbed.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>

#include "codegen/graph/names.h"
#include "driver/buckets.h"
#include "driver/process/message.h"
#include "driver/stopwatch.h"
#include "runtime/system/cpu.h"

namespace autotune::driver {
namespace {

constexpr double kSetupTimeoutSeconds = 600;
constexpr double kFirstCallTimeoutSeconds = 300;
constexpr double kMinFirstCallTimeoutSeconds = 5;
constexpr double kSlowestKernelBytesPerSecond = 100e3;
constexpr double kMinCallTimeoutSeconds = 2;
constexpr double kGpuOverheadSeconds = 10;  // to load a module, and to flush the cache for each batch
constexpr double kSlowestMemoryBytesPerSecond = 50e6;
constexpr std::int64_t kMaxRotationBytes = 256 << 20;
constexpr const char* kAlignmentHint =
    "; if the kernel needs aligned tensors, its spec must give kernel.alignment";

Operand operand_for(std::string_view role, const TensorSpec& spec, const SymbolValues& sizes) {
  return {fmt::format("{} {}", role, codegen::quote_name(spec.name)), spec.dtype, evaluate(spec.shape, sizes),
          evaluate(spec.strides, sizes), spec.into.value_or(-1)};
}

std::int64_t dense_bytes(const Operand& operand) {
  std::int64_t bytes = byte_size(operand.dtype);
  for (const std::int64_t size : operand.shape) bytes *= size;
  return bytes;
}

}  // namespace

Testbed::Testbed(Builder& builder, const SymbolValues& sizes, std::vector<Tensor> inputs,
                 std::vector<codegen::Expected> expected)
    : settings_(builder.settings()),
      worker_({require_worker(kWorkerProgram), "run", builder.scratch_folder(), shared_.descriptor()}),
      first_timeout_seconds_(kFirstCallTimeoutSeconds) {
  const Signature& signature = builder.op().signature();
  // Each tensor is freed as soon as it is shared.
  const auto share = [&](Tensor tensor) { return shared_.append(tensor.bytes); };
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    Operand& operand = setup_.operands.emplace_back(operand_for("input", signature.inputs[i], sizes));
    if (inputs.at(i).bytes.size() != dense_bytes(operand))
      internal_error("{} has the wrong size", operand.label);
    operand.data_offset = share(std::move(inputs[i]));
  }
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    Operand& operand = setup_.operands.emplace_back(operand_for("output", signature.outputs[i], sizes));
    operand.data_offset = shared_.reserve(dense_bytes(operand));
    if (expected.empty()) continue;
    operand.low_offset = share(std::move(expected[i].low));
    operand.high_offset = share(std::move(expected[i].high));
  }
  setup_.input_count = signature.inputs.size();
  setup_.symbols = in_symbol_order(signature, sizes);
  setup_.threads = settings_.threads;
  setup_.on_gpu = builder.target().is_cuda();
  setup_.is_users_kernel = builder.op().info().is_users_kernel();
  if (setup_.is_users_kernel) first_timeout_seconds_ = users_first_timeout(signature, sizes);
  if (setup_.is_users_kernel &&
      std::ranges::any_of(signature.outputs, [](const TensorSpec& spec) { return spec.into.has_value(); }))
    restore_seconds_ = tensor_bytes(signature, sizes) / kSlowestMemoryBytesPerSecond;
  if (settings_.cache == CacheMode::Cold && !setup_.on_gpu) {
    const std::int64_t caches = host_cpu().l3_bytes + host_cpu().l2_bytes * settings_.threads;
    setup_.rotation_bytes = std::min(3 * caches, kMaxRotationBytes);
  }
  overhead_seconds_ =
      0.1 + (tensor_bytes(signature, sizes) + setup_.rotation_bytes) / kSlowestMemoryBytesPerSecond;
  if (setup_.on_gpu) overhead_seconds_ += kGpuOverheadSeconds;
}

void Testbed::be_patient() { first_timeout_seconds_ = kFirstCallTimeoutSeconds; }

double users_first_timeout(const Signature& signature, const SymbolValues& sizes, double factor) {
  const double seconds =
      kMinFirstCallTimeoutSeconds + tensor_bytes(signature, sizes) / kSlowestKernelBytesPerSecond;
  return std::min(factor * seconds, kFirstCallTimeoutSeconds);
}

void require_memory_to_check(const Signature& signature, const SymbolValues& sizes) {
  const double needed = 4 * tensor_bytes(signature, sizes);
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  if (needed > memory) {
    fail(ErrorKind::Unavailable,
         "checking this op takes about {:.1f} GB of memory, and the machine has {:.1f} GB", needed / 1e9,
         memory / 1e9);
  }
}

std::unique_ptr<Testbed> Testbed::with_samples(Builder& builder, const SymbolValues& sizes,
                                               std::uint64_t seed) {
  require_memory_to_check(builder.op().signature(), sizes);
  std::vector<Tensor> inputs = builder.op().sample_inputs(sizes, seed);
  throw_if_cancelled(builder.settings().cancelled);
  const Stopwatch reference_time;
  std::vector<codegen::Expected> expected = builder.op().expected_with(builder, sizes, inputs);
  auto testbed = std::make_unique<Testbed>(builder, sizes, std::move(inputs), std::move(expected));
  // A reference that is code like the kernel's tells how long the kernel can reasonably take.
  if (const std::string& reference = builder.op().info().reference;
      reference == "entry" || reference == "default") {
    testbed->first_timeout_seconds_ =
        std::clamp(10 * reference_time.seconds(), kMinFirstCallTimeoutSeconds, kFirstCallTimeoutSeconds);
  }
  malloc_trim(0);  // the reference's working memory
  return testbed;
}

double Testbed::call_timeout() const {
  if (settings_.timeout_seconds) return *settings_.timeout_seconds;
  return first_call_seconds_ < 0 ? first_timeout_seconds_
                                 : std::max(kMinCallTimeoutSeconds, 20 * first_call_seconds_);
}

RunReply Testbed::ask(const Kernel& kernel, RunRequest request, double timeout_seconds) {
  if (!worker_.running()) {
    const WorkerReply reply = worker_.call(encode(setup_), kSetupTimeoutSeconds, settings_.cancelled);
    if (reply.kind != WorkerReply::Kind::Answered || !reply.bytes.empty()) {
      worker_.stop();
      fail(ErrorKind::Unavailable, "the run worker could not start: {}", reply.failure());
    }
  }
  request.library = kernel.library;
  for (const auto& [name, value] : kernel.config) {
    if (const auto number = tuner::as_number(value)) {
      request.knob_names.push_back(name);
      request.knob_values.push_back(std::holds_alternative<std::int64_t>(value)
                                        ? std::get<std::int64_t>(value)
                                        : static_cast<std::int64_t>(*number));
    }
  }
  const WorkerReply reply =
      worker_.call(encode(request), timeout_seconds + overhead_seconds_, settings_.cancelled);
  if (reply.kind == WorkerReply::Kind::TimedOut) {
    return {tuner::Status::Timeout, fmt::format("still running after {:.3g} s", timeout_seconds)};
  }
  if (reply.exit_code == kExitWroteInput) return {tuner::Status::Wrong, reply.printed};
  if (reply.kind == WorkerReply::Kind::Died) return {tuner::Status::Crash, reply.failure()};

  auto answer = decode<RunReply>(reply.bytes);
  // A kernel that went wrong may have damaged the worker, and the next would get the blame.
  if (answer.status != tuner::Status::Ok) worker_.stop();
  return answer;
}

tuner::Verdict Testbed::verify(const Kernel& kernel, Rigour rigour) {
  std::vector<Placement> placements = {Placement::Aligned};
  // On a GPU, the user's kernel refuses tensors that are not aligned.
  if (rigour == Rigour::Thorough && !(setup_.is_users_kernel && setup_.on_gpu))
    placements.insert(placements.begin(), {Placement::Back, Placement::Front});
  double slowest = 0;
  for (const Placement placement : placements) {
    for (const bool prepare : {false, true}) {
      const RunReply reply = ask(kernel, {.placement = placement, .prepare = prepare}, call_timeout());
      if (reply.status != tuner::Status::Ok) {
        const bool may_need_alignment = setup_.is_users_kernel && placement == Placement::Back &&
                                        reply.message.ends_with("(Segmentation fault)");
        return {reply.status, reply.message + (may_need_alignment ? kAlignmentHint : "")};
      }
      const double seconds = reply.samples_ns.front() * 1e-9;
      if (settings_.timeout_seconds && seconds > *settings_.timeout_seconds) {
        return {tuner::Status::Timeout,
                fmt::format("took {:.3g} s, and the limit is {:.3g} s", seconds, call_timeout())};
      }
      slowest = std::max(slowest, seconds);
      if (!reply.can_prepare) break;
    }
  }
  double& known = slowest_call_seconds_[kernel.library];
  known = std::max(known, slowest);
  if (first_call_seconds_ < 0) first_call_seconds_ = slowest;
  return {};
}

tuner::Timing Testbed::time(const Kernel& kernel, const tuner::TimingPlan& plan) {
  const RunRequest request{.samples = std::max(plan.samples, 1),
                           .calls_per_sample = std::max(plan.calls_per_sample, 1),
                           .warmup_calls = plan.warmup_calls,
                           .prepare = true};
  const double calls = plan.warmup_calls + static_cast<double>(request.samples) * request.calls_per_sample;
  const auto known = slowest_call_seconds_.find(kernel.library);
  const double one_call = known != slowest_call_seconds_.end() ? 10 * known->second : call_timeout();
  RunReply reply = ask(kernel, request, call_timeout() + calls * (one_call + restore_seconds_));
  return {{reply.status, std::move(reply.message)}, std::move(reply.samples_ns)};
}

Execution Testbed::execute(const Kernel& kernel, Placement placement, bool prepare, unsigned char blank) {
  const RunReply reply =
      ask(kernel, {.placement = placement, .prepare = prepare, .return_outputs = true, .blank = blank},
          call_timeout());
  Execution execution{{reply.status, reply.message}, {}, reply.can_prepare};
  for (std::size_t i = setup_.input_count; execution.verdict.ok() && i < setup_.operands.size(); ++i) {
    const Operand& operand = setup_.operands[i];
    Tensor& output = execution.outputs.emplace_back(
        Tensor{operand.dtype, operand.shape, std::vector<std::byte>(dense_bytes(operand))});
    shared_.read(operand.data_offset, output.bytes);
  }
  return execution;
}

}  // namespace autotune::driver

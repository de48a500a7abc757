#include "driver/measure/testbed.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>

#include "driver/core/buckets.h"
#include "driver/core/message.h"
#include "driver/core/stopwatch.h"
#include "runtime/store/manifest_json.h"
#include "runtime/system/cpu.h"
#include "runtime/text/words.h"
#include "tuner/space/machine_failure.h"

namespace autotune::driver {
namespace {

constexpr double kSetupTimeoutSeconds = 600;
constexpr double kFirstCallTimeoutSeconds = 300;
constexpr double kMinFirstCallTimeoutSeconds = 5;
constexpr double kSlowestKernelBytesPerSecond = 100e3;
constexpr double kMinCallTimeoutSeconds = 2;
constexpr double kGpuOverheadSeconds = 10;  // to load a module, and to flush the cache for each batch
constexpr double kEmulatorOverheadSeconds = 60;
constexpr double kSlowestMemoryBytesPerSecond = 50e6;
constexpr std::int64_t kMaxRotationBytes = 256 << 20;
constexpr int kLeastRacedRuns = 4;
constexpr int kMostRacedRuns = 20;
constexpr double kSecondsForRacedRuns = 0.05;
constexpr const char* kAlignmentHint =
    "; if the kernel needs aligned tensors, its spec must give kernel.alignment";

Operand operand_for(std::string_view role, const TensorSpec& spec, const SymbolValues& sizes) {
  return {fmt::format("{} {}", role, quote_name(spec.name)),
          spec.dtype,
          evaluate(spec.shape, sizes),
          evaluate(spec.strides, sizes),
          spec.into.value_or(-1),
          false,
          spec.on_host};
}

std::string run_worker_for(const Target& target) {
  return is_emulated(target) ? target.toolchain->traits.emulated_worker : require_worker(kWorkerProgram);
}

std::int64_t dense_bytes(const Operand& operand) {
  std::int64_t bytes = byte_size(operand.dtype);
  for (const std::int64_t size : operand.shape) bytes *= size;
  return bytes;
}

}  // namespace

Testbed::Testbed(Builder& builder, const SymbolValues& sizes, Case first)
    : settings_(builder.settings()),
      signature_(builder.op().signature()),
      on_host_(builder.target().is_host()),
      passed_inputs_(builder.op().signature().inputs.size() - builder.op().info().values.size()),
      reference_is_code_(builder.op().info().reference == "entry" ||
                         builder.op().info().reference == "default"),
      worker_({run_worker_for(builder.target()), "run", builder.scratch_folder(), shared_.descriptor()}),
      first_timeout_seconds_(kFirstCallTimeoutSeconds) {
  const Signature& signature = builder.op().signature();
  for (const TensorSpec& input : signature.inputs)
    setup_.operands.emplace_back(operand_for("input", input, sizes)).is_cold =
        input.constant ? settings_.conditions.has_cold_constants : settings_.conditions.has_cold_inputs;
  for (const TensorSpec& output : signature.outputs)
    setup_.operands.push_back(operand_for("output", output, sizes));
  setup_.input_count = signature.inputs.size();
  setup_.symbols = in_symbol_order(signature, sizes);
  setup_.threads = settings_.threads;
  setup_.device = builder.target().device;
  setup_.is_users_kernel = builder.op().info().is_users_kernel();
  if (setup_.is_users_kernel) first_timeout_seconds_ = users_first_timeout(signature, sizes);
  if (setup_.is_users_kernel &&
      std::ranges::any_of(signature.outputs, [](const TensorSpec& spec) { return spec.into.has_value(); }))
    restore_seconds_ = tensor_bytes(signature, sizes) / kSlowestMemoryBytesPerSecond;
  if (settings_.cache == CacheMode::Cold && on_host_) {
    const std::int64_t caches = host_cpu().l3_bytes + host_cpu().l2_bytes * settings_.threads;
    setup_.rotation_bytes = std::min(3 * caches, kMaxRotationBytes);
  }
  overhead_seconds_ =
      0.1 + (tensor_bytes(signature, sizes) + setup_.rotation_bytes) / kSlowestMemoryBytesPerSecond;
  if (!on_host_) overhead_seconds_ += kGpuOverheadSeconds;
  if (is_emulated(builder.target())) overhead_seconds_ += kEmulatorOverheadSeconds;
  setup_.verifier = first.verifier;
  add_case(std::move(first));
}

void Testbed::add_case(Case further) {
  // Each tensor is freed as soon as it is shared.
  const auto share = [&](Tensor tensor) { return shared_.append(tensor.bytes); };
  SharedCase added{std::move(further.label), shared_.size()};
  for (std::size_t i = 0; i < setup_.input_count; ++i) {
    if (further.inputs.at(i).bytes.size() != dense_bytes(setup_.operands[i]))
      internal_error("{} has the wrong size", setup_.operands[i].label);
    const bool is_shared = i >= passed_inputs_ && !cases_.empty();
    added.data.push_back(is_shared ? cases_[0].data[i] : OperandData{share(std::move(further.inputs[i]))});
  }
  further.rules.resize(further.expected.size());
  for (std::size_t k = 0; setup_.input_count + k < setup_.operands.size(); ++k) {
    OperandData& data = added.data.emplace_back(
        OperandData{shared_.reserve(dense_bytes(setup_.operands[setup_.input_count + k]))});
    if (further.expected.empty()) continue;
    codegen::Expected& bounds = further.expected[k];
    const OutputRules& rules = further.rules[k];
    accept_anything(bounds, rules.unwritten);
    data.low = share(std::move(bounds.low));
    data.high = share(std::move(bounds.high));
    if (rules.must_leave_unwritten && !rules.unwritten.empty()) {
      const std::vector<char> left(rules.unwritten.begin(), rules.unwritten.end());
      data.left = shared_.append(std::as_bytes(std::span(left)));
    }
    if (rules.most_total_error) {
      data.exact = share(std::move(bounds.value));
      data.most_total_error = *rules.most_total_error;
    }
  }
  cases_.push_back(std::move(added));
  further = {};
  malloc_trim(0);  // the reference's working memory
}

void Testbed::drop_last_case() {
  shared_.discard_from(cases_.back().offset);
  cases_.pop_back();
}

Tensor Testbed::read_tensor(std::size_t operand, std::int64_t offset) const {
  const Operand& layout = setup_.operands[operand];
  Tensor tensor{layout.dtype, layout.shape, std::vector<std::byte>(dense_bytes(layout))};
  shared_.read(offset, tensor.bytes);
  return tensor;
}

std::vector<Tensor> Testbed::inputs(int case_index) const {
  std::vector<Tensor> tensors;
  tensors.reserve(setup_.input_count);
  for (std::size_t i = 0; i < setup_.input_count; ++i)
    tensors.push_back(read_tensor(i, cases_.at(case_index).data[i].values));
  return tensors;
}

std::vector<codegen::Expected> Testbed::bounds(int case_index) const {
  const std::vector<OperandData>& data = cases_.at(case_index).data;
  std::vector<codegen::Expected> outputs;
  for (std::size_t i = setup_.input_count; i < data.size(); ++i)
    outputs.push_back({read_tensor(i, data[i].low), read_tensor(i, data[i].high)});
  return outputs;
}

void Testbed::be_patient() { first_timeout_seconds_ = kFirstCallTimeoutSeconds; }

void Testbed::note_reference_time(double seconds) {
  if (reference_is_code_)
    first_timeout_seconds_ = std::clamp(10 * seconds, kMinFirstCallTimeoutSeconds, kFirstCallTimeoutSeconds);
}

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
  const Stopwatch reference_time;
  auto testbed =
      std::make_unique<Testbed>(builder, sizes, builder.op().oracle(builder, sizes)->first_case(seed));
  testbed->note_reference_time(reference_time.seconds());
  return testbed;
}

double Testbed::call_timeout() const {
  if (settings_.timeout_seconds) return *settings_.timeout_seconds;
  return first_call_seconds_ < 0 ? first_timeout_seconds_
                                 : std::max(kMinCallTimeoutSeconds, 20 * first_call_seconds_);
}

RunReply Testbed::ask(const Built& kernel, RunRequest request, double timeout_seconds) {
  request.library = kernel.library;
  request.pieces = kernel.pieces;
  if (!kernel.pieces.empty()) request.plan_signature = write_signature(signature_);
  for (const auto& [name, value] : kernel.config) {
    if (const auto number = tuner::as_number(value)) {
      request.knob_names.push_back(name);
      request.knob_values.push_back(std::holds_alternative<std::int64_t>(value)
                                        ? std::get<std::int64_t>(value)
                                        : static_cast<std::int64_t>(*number));
    }
  }
  WorkerReply reply;
  for (int attempt = 1;; ++attempt) {
    bool is_set_up = worker_.running();
    if (!is_set_up) {
      reply = worker_.call(encode(setup_), kSetupTimeoutSeconds, settings_.cancelled);
      is_set_up = reply.kind == WorkerReply::Kind::Answered && reply.bytes.empty();
    }
    if (is_set_up)
      reply = worker_.call(encode(request), timeout_seconds + overhead_seconds_, settings_.cancelled);
    const bool was_killed = reply.kind == WorkerReply::Kind::Died &&
                            tuner::is_machines_failure({tuner::Status::Crash, reply.bytes});
    if (was_killed && attempt < tuner::kAttemptsOnFailingMachine) continue;
    if (is_set_up) break;
    worker_.stop();
    fail(ErrorKind::Unavailable, "the run worker could not start: {}", reply.failure());
  }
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

tuner::Verdict Testbed::verify(const Built& kernel, Rigour rigour, int case_index) {
  // Aligned tensors come with their copies for a cold cache, which only timing needs.
  const bool skips_copies = case_index > 0 && setup_.rotation_bytes > 0;
  std::vector<Placement> placements = {skips_copies ? Placement::Front : Placement::Aligned};
  // A user's CUDA kernel refuses tensors that are not aligned.
  if (rigour == Rigour::Thorough && !(setup_.is_users_kernel && setup_.device == "cuda"))
    placements.insert(placements.begin(), {Placement::Back, Placement::Front});
  // A call's time may depend on its data, and only that on case 0 is known.
  const double timeout = case_index == 0 ? call_timeout() : std::max(call_timeout(), first_timeout_seconds_);
  double slowest = 0;
  for (const Placement placement : placements) {
    for (const bool prepare : {false, true}) {
      const RunReply reply = ask(kernel,
                                 {.data = cases_.at(case_index).data,
                                  .threads = setup_.threads,
                                  .placement = placement,
                                  .prepare = prepare},
                                 timeout);
      if (reply.status != tuner::Status::Ok) {
        const bool may_need_alignment = setup_.is_users_kernel && placement == Placement::Back &&
                                        reply.message.ends_with("(Segmentation fault)");
        return {reply.status, reply.message + (may_need_alignment ? kAlignmentHint : "")};
      }
      const double seconds = reply.samples_ns.front() * 1e-9;
      if (case_index == 0 && settings_.timeout_seconds && seconds > *settings_.timeout_seconds) {
        return {tuner::Status::Timeout,
                fmt::format("took {:.3g} s, and the limit is {:.3g} s", seconds, call_timeout())};
      }
      slowest = std::max(slowest, seconds);
      if (!reply.can_prepare) break;
    }
  }
  if (case_index > 0) return {};
  double& known = slowest_call_seconds_[kernel.library];
  known = std::max(known, slowest);
  if (first_call_seconds_ < 0) first_call_seconds_ = slowest;
  return {};
}

tuner::Verdict Testbed::verify_on_threads(const Built& kernel, int threads, int case_index) {
  RunRequest request{.data = cases_.at(case_index).data, .threads = threads, .prepare = true};
  const int most_runs = setup_.is_users_kernel && threads > 1 ? kMostRacedRuns : 1;
  // Fewer threads share the same work, and more may have no cores.
  const double timeout = std::max(call_timeout(), first_timeout_seconds_) * std::max(setup_.threads, threads);
  const Stopwatch stopwatch;
  RunReply reply;
  for (int run = 0; run < most_runs && reply.status == tuner::Status::Ok; ++run) {
    request.interrupt = run % 2 == 1;
    reply = ask(kernel, request, timeout);
    if (run + 1 >= kLeastRacedRuns && stopwatch.seconds() > kSecondsForRacedRuns) break;
  }
  // OpenMP's idle threads spin, and would take the cores of what is timed next.
  if (setup_.is_users_kernel && threads > setup_.threads) worker_.stop();
  return {reply.status, std::move(reply.message)};
}

tuner::Timing Testbed::time(const Built& kernel, const tuner::TimingRequest& plan) {
  const bool is_offset =
      settings_.conditions.is_misaligned && on_host_ && !setup_.is_users_kernel && setup_.rotation_bytes == 0;
  const RunRequest request{.data = cases_[0].data,
                           .threads = setup_.threads,
                           .samples = std::max(plan.samples, 1),
                           .calls_per_sample = std::max(plan.calls_per_sample, 1),
                           .warmup_calls = plan.warmup_calls,
                           .placement = is_offset ? Placement::Offset : Placement::Aligned,
                           .prepare = true};
  const double calls = plan.warmup_calls + static_cast<double>(request.samples) * request.calls_per_sample;
  const auto known = slowest_call_seconds_.find(kernel.library);
  const double one_call = known != slowest_call_seconds_.end() ? 10 * known->second : call_timeout();
  RunReply reply = ask(kernel, request, call_timeout() + calls * (one_call + restore_seconds_));
  tuner::Timing timing{
      {reply.status, std::move(reply.message)}, std::move(reply.samples_ns), reply.lost_cores};
  for (const Reading& reading : reply.readings) timing.measures[reading.name] = reading.value;
  return timing;
}

std::vector<double> Testbed::time_steps(const Built& plan) {
  RunReply reply = ask(plan,
                       {.data = cases_[0].data,
                        .threads = setup_.threads,
                        .samples = 1,
                        .warmup_calls = 1,
                        .time_steps = true},
                       call_timeout());
  if (reply.status != tuner::Status::Ok) fail(ErrorKind::WorkFailed, "{}", reply.message);
  return std::move(reply.steps_ns);
}

Execution Testbed::execute(const Built& kernel, const Conditions& conditions) {
  RunRequest request{.data = cases_.at(conditions.case_index).data,
                     .threads = setup_.threads,
                     .placement = conditions.placement,
                     .prepare = conditions.prepare,
                     .return_outputs = true,
                     .blank = conditions.blank.value_or(kBlankByte)};
  if (conditions.blank) {
    for (OperandData& data : request.data) data = {data.values};
  }
  const RunReply reply = ask(kernel, request, conditions.timeout_seconds.value_or(call_timeout()));
  Execution execution{{reply.status, reply.message}, {}, reply.can_prepare};
  for (std::size_t i = setup_.input_count; execution.verdict.ok() && i < setup_.operands.size(); ++i)
    execution.outputs.push_back(read_tensor(i, request.data[i].values));
  return execution;
}

}  // namespace autotune::driver

// The run worker for tensors in the host's memory, where every buffer lies between guard pages.
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "driver/core/serve.h"
#include "driver/core/stopwatch.h"
#include "driver/workers/candidates.h"
#include "driver/workers/core_watch.h"
#include "driver/workers/evict.h"
#include "driver/workers/interruptions.h"
#include "driver/workers/operands.h"
#include "driver/workers/runner.h"
#include "runtime/base/error.h"
#include "runtime/device/device_kinds.h"
#include "runtime/system/thread_pool.h"

namespace autotune::driver {
namespace {

constexpr std::int64_t kCandidateHeapBytes = std::int64_t{1} << 30;
constexpr std::int64_t kMostLeakedBytes = 256 << 20;
constexpr std::int64_t kThreadStackBytes = 16 << 20;
// Called in place over and over, a kernel would drive its data to infinities or denormals, and be timed on
// those.
constexpr int kCallsBetweenRestores = 32;
// A prime, so that rotation visits every copy, in an order that no prefetcher follows.
constexpr std::int64_t kRotationStep = 1000003;

// Whether loads and stores fall on the same place in a page can change a time by a tenth, and a caller's
// buffers lie anywhere. So each visit to a kernel moves its outputs and its workspace, in one sequence for
// all.
std::int64_t shift_of_visit(int visit, int step) { return std::int64_t{visit} * step % 32 * 128; }

void fit(std::unique_ptr<GuardedBuffer>& buffer, const char* label, std::int64_t bytes, Placement placement) {
  if (bytes < 0 || bytes / getpagesize() > sysconf(_SC_PHYS_PAGES) / 2) {
    fail(ErrorKind::Unavailable, "asked for {} bytes for {}", bytes, label);
  }
  if (!buffer || buffer->capacity() < bytes) {
    buffer.reset();
    buffer = std::make_unique<GuardedBuffer>(label, bytes);
  }
  buffer->place(bytes, AUTOTUNE_BUFFER_ALIGNMENT, placement);
}

std::int64_t packed_pitch(const LoadedCandidate& candidate) {
  return (candidate.needs.packed_bytes + 127) / 128 * 128;
}

RunReply wrong(std::string message) { return {tuner::Status::Wrong, std::move(message)}; }

class HostRunner final : public Runner {
 public:
  explicit HostRunner(RunSetup setup);

  RunReply answer(const RunRequest& request) override;

 private:
  int packed_copies(const LoadedCandidate& candidate) const;
  RunReply run_checked(LoadedCandidate& candidate, bool prepared, const RunRequest& request);
  RunReply run_timed(LoadedCandidate& candidate, bool prepared, const RunRequest& request);

  RunSetup setup_;
  std::optional<Meters> meters_;  // before any thread starts
  std::shared_ptr<const Device> device_;
  Operands operands_;
  AutotuneKernelContext context_;
  Candidates candidates_;
  std::map<std::string, std::int64_t> leaked_bytes_;  // by library
  std::map<std::pair<std::string, std::vector<std::int64_t>>, int> visits_;
  std::unique_ptr<GuardedBuffer> workspace_;
  std::unique_ptr<GuardedBuffer> packed_;
  std::int64_t turn_ = 0;  // goes on from request to request, so that each starts on cold buffers
};

HostRunner::HostRunner(RunSetup setup)
    : setup_(std::move(setup)),
      meters_(setup_.is_users_kernel ? std::make_optional<Meters>() : std::nullopt),
      device_(device_kind(setup_.device).open(0)),
      operands_(setup_),
      context_(cpu_context(setup_.threads, TeamSize::Fixed)),
      candidates_(setup_.symbols, device_) {
  GuardedBuffer::explain_faults();
  // The threads start now, and not within the first candidate's time.
  context_.parallel_for(context_.pool, setup_.threads, [](void*, autotune_i32) {}, nullptr);
}

int HostRunner::packed_copies(const LoadedCandidate& candidate) const {
  return static_cast<int>(
      std::min<std::int64_t>(operands_.copies(), 1 + setup_.rotation_bytes / packed_pitch(candidate)));
}

RunReply HostRunner::answer(const RunRequest& request) {
  lift_memory_limit();
  LoadedCandidate& candidate = candidates_.load(request);
  const bool timed = request.samples > 0, prepared = request.prepare && candidate.needs.packed_bytes > 0;
  operands_.place(request.data, request.placement);
  context_ = cpu_context(request.threads, TeamSize::Fixed);
  context_.device = device_->context({}, request.threads).device;
  fit(workspace_, "the workspace", candidate.needs.workspace_bytes, request.placement);
  if (prepared) {
    const std::int64_t more = timed ? (packed_copies(candidate) - 1) * packed_pitch(candidate) : 0;
    fit(packed_, "the packed constants", candidate.needs.packed_bytes + more, request.placement);
  }
  // A plan allocates its own buffers and packs.
  if (request.pieces.empty()) limit_memory_growth(kCandidateHeapBytes + request.threads * kThreadStackBytes);
  const std::int64_t bytes_before = setup_.is_users_kernel ? data_bytes() : 0;
  RunReply reply =
      timed ? run_timed(candidate, prepared, request) : run_checked(candidate, prepared, request);
  reply.steps_ns = candidate.steps_ns;
  if (!setup_.is_users_kernel) return reply;
  // What a kernel keeps from its first call may be a table or a pool of threads.
  const auto [leaked, is_first] = leaked_bytes_.try_emplace(request.library);
  if (!is_first) leaked->second += data_bytes() - bytes_before;
  if (leaked->second < kMostLeakedBytes) return reply;
  return {tuner::Status::Crash, fmt::format("its calls have leaked {} MiB of memory", leaked->second >> 20)};
}

RunReply HostRunner::run_checked(LoadedCandidate& candidate, bool prepared, const RunRequest& request) {
  operands_.prepare_for_check(request.blank);
  workspace_->fill(0xff);
  int status = AUTOTUNE_KERNEL_OK;
  if (prepared) {
    packed_->fill(0xff);
    status = candidate.prepare(operands_.arguments(0), packed_->data(), context_);
    if (std::string fault = packed_->check_zones(); !fault.empty()) return wrong(fault);
    packed_->make_read_only();
  }
  // A server gives up the memory of what is spared, so a kernel that reads it must fail here.
  std::vector<void*> arguments(operands_.arguments(0), operands_.arguments(0) + operands_.count());
  for (int i = 0; prepared && i < operands_.count(); ++i) {
    if (candidate.spares(i)) arguments[i] = nullptr;
  }
  const Stopwatch stopwatch;
  if (status == AUTOTUNE_KERNEL_OK) {
    std::optional<Interruptions> interruptions;
    if (request.interrupt) interruptions.emplace();
    status =
        candidate.run(arguments.data(), workspace_->data(), prepared ? packed_->data() : nullptr, context_);
  }
  const double nanoseconds = stopwatch.nanoseconds();

  if (status == AUTOTUNE_KERNEL_DEVICE_ERROR) return {tuner::Status::Crash, device_->launch_failure()};
  if (status != AUTOTUNE_KERNEL_OK) return wrong(kernel_status_text(status));
  if (std::string fault = workspace_->check_zones(); !fault.empty()) return wrong(fault);
  if (std::string fault = operands_.check(request); !fault.empty()) return wrong(fault);
  return {.samples_ns = {nanoseconds}, .can_prepare = candidate.needs.packed_bytes > 0};
}

RunReply HostRunner::run_timed(LoadedCandidate& candidate, bool prepared, const RunRequest& request) {
  const int copies = operands_.copies();
  std::vector<const void*> packed(1, nullptr);
  int status = AUTOTUNE_KERNEL_OK;
  if (prepared) {
    status = candidate.prepare(operands_.arguments(0), packed_->data(), context_);
    packed.assign(packed_copies(candidate), packed_->data());
    for (std::size_t copy = 1; copy < packed.size(); ++copy) {
      packed[copy] = std::memcpy(packed_->data() + copy * packed_pitch(candidate), packed[0],
                                 candidate.needs.packed_bytes);
    }
  }

  const bool in_place = operands_.works_in_place();
  const std::int64_t calls_between_restores =
      in_place ? std::int64_t{setup_.is_users_kernel ? 1 : kCallsBetweenRestores} * copies : INT32_MAX;
  std::int64_t calls_since_restore = calls_between_restores;
  const int visit = visits_[{request.library, request.knob_values}]++;
  void* const workspace = workspace_->data() + shift_of_visit(visit, 7);
  const std::vector<void*> shifted = operands_.shifted_arguments(shift_of_visit(visit, 13));
  const bool has_cold_inputs = std::ranges::any_of(setup_.operands, &Operand::is_cold);
  const auto time_calls = [&](std::int64_t calls) {
    double nanoseconds = 0;
    while (calls > 0) {
      if (calls_since_restore >= calls_between_restores) {
        operands_.restore();
        calls_since_restore = 0;
      }
      const std::int64_t batch =
          has_cold_inputs ? 1 : std::min(calls, calls_between_restores - calls_since_restore);
      for (int i = 0; has_cold_inputs && i < operands_.count(); ++i) {
        if (!prepared || !candidate.spares(i)) operands_.evict_if_cold(i);
      }
      if (has_cold_inputs && prepared) evict(packed[0], candidate.needs.packed_bytes);
      device_->take_busy_ns();
      const Stopwatch stopwatch;
      if (copies == 1) {
        for (std::int64_t i = 0; i < batch; ++i)
          status |= candidate.run(shifted.data(), workspace, packed[0], context_);
      } else {
        for (std::int64_t i = 0; i < batch; ++i) {
          turn_ = (turn_ + kRotationStep) % copies;
          status |= candidate.run(operands_.arguments(static_cast<int>(turn_)), workspace,
                                  packed[turn_ % packed.size()], context_);
        }
      }
      const double elapsed = stopwatch.nanoseconds();
      const std::optional<std::int64_t> busy = device_->take_busy_ns();
      nanoseconds += busy ? static_cast<double>(*busy) : elapsed;
      calls -= batch;
      calls_since_restore += batch;
    }
    return nanoseconds;
  };

  RunReply reply;
  const CoreWatch cores;
  time_calls(request.warmup_calls);
  if (meters_) meters_->start();
  for (int sample = 0; sample < request.samples; ++sample) {
    reply.samples_ns.push_back(time_calls(request.calls_per_sample) / request.calls_per_sample);
  }
  if (meters_) reply.readings = meters_->stop(request.samples * request.calls_per_sample);
  // A driver starts as many threads as it likes, and they wait for one another.
  reply.lost_cores = context_.device == nullptr && cores.were_lost();
  // In place, one call's results may well be invalid indices or divisors for the next.
  if (status != AUTOTUNE_KERNEL_OK && !in_place)
    return wrong("a repeated call failed, though the first did not");
  return reply;
}

}  // namespace

std::unique_ptr<Runner> make_host_runner(RunSetup setup) {
  return std::make_unique<HostRunner>(std::move(setup));
}

}  // namespace autotune::driver

#include "driver/workers/runner.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "driver/process/serve.h"
#include "driver/stopwatch.h"
#include "driver/workers/core_watch.h"
#include "driver/workers/interruptions.h"
#include "runtime/base/error.h"
#include "runtime/system/thread_pool.h"

namespace autotune::driver {
namespace {

constexpr std::int64_t kCandidateHeapBytes = std::int64_t{1} << 30;
constexpr std::int64_t kMostLeakedBytes = 256 << 20;
constexpr std::int64_t kThreadStackBytes = 16 << 20;
constexpr std::size_t kMaxLoadedLibraries = 512;
// Called in place over and over, a kernel would drive its data to infinities or denormals, and be timed on
// those.
constexpr int kCallsBetweenRestores = 32;
// A prime, so that rotation visits every copy, in an order that no prefetcher follows.
constexpr std::int64_t kRotationStep = 1000003;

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

std::int64_t packed_pitch(const Tiling& tiling) { return (tiling.needs.packed_bytes + 127) / 128 * 128; }

RunReply wrong(std::string message) { return {tuner::Status::Wrong, std::move(message)}; }

}  // namespace

Runner::Runner(RunSetup setup)
    : setup_(std::move(setup)), operands_(setup_), context_(cpu_context(setup_.threads, TeamSize::Fixed)) {
  GuardedBuffer::explain_faults();
  // The threads start now, and not within the first candidate's time.
  context_.parallel_for(context_.pool, setup_.threads, [](void*, autotune_i32) {}, nullptr);
}

Runner::Call Runner::load(const RunRequest& request) {
  if (libraries_.size() > kMaxLoadedLibraries) libraries_.clear();
  const KernelLibrary& library = libraries_.try_emplace(request.library, request.library).first->second;
  Call call{library, library.descriptor(), library.tiling(setup_.symbols, knobs_of(request))};
  call.prepared = request.prepare && call.kernel.prepare != nullptr && call.tiling.needs.packed_bytes > 0;
  return call;
}

int Runner::packed_copies(const Call& call) const {
  return static_cast<int>(
      std::min<std::int64_t>(operands_.copies(), 1 + setup_.rotation_bytes / packed_pitch(call.tiling)));
}

RunReply Runner::answer(const RunRequest& request) {
  try {
    const Call call = load(request);
    const bool timed = request.samples > 0;
    lift_memory_limit();
    operands_.place(request.data, request.placement);
    context_ = cpu_context(request.threads, TeamSize::Fixed);
    fit(workspace_, "the workspace", call.tiling.needs.workspace_bytes, request.placement);
    if (call.prepared) {
      const std::int64_t more = timed ? (packed_copies(call) - 1) * packed_pitch(call.tiling) : 0;
      fit(packed_, "the packed constants", call.tiling.needs.packed_bytes + more, request.placement);
    }
    limit_memory_growth(kCandidateHeapBytes + request.threads * kThreadStackBytes);
    const std::int64_t bytes_before = setup_.is_users_kernel ? data_bytes() : 0;
    RunReply reply = timed ? run_timed(call, request) : run_checked(call, request);
    if (!setup_.is_users_kernel) return reply;
    // What a kernel keeps from its first call may be a table or a pool of threads.
    const auto [leaked, is_first] = leaked_bytes_.try_emplace(request.library);
    if (!is_first) leaked->second += data_bytes() - bytes_before;
    if (leaked->second < kMostLeakedBytes) return reply;
    return {tuner::Status::Crash,
            fmt::format("its calls have leaked {} MiB of memory", leaked->second >> 20)};
  } catch (const std::exception& error) {
    return {tuner::Status::Crash, error.what()};
  }
}

RunReply Runner::run_checked(const Call& call, const RunRequest& request) {
  operands_.prepare_for_check(request.blank);
  workspace_->fill(0xff);
  int status = AUTOTUNE_KERNEL_OK;
  if (call.prepared) {
    packed_->fill(0xff);
    status = call.kernel.prepare(operands_.arguments(0), call.tiling.data(), packed_->data(), &context_);
    if (std::string fault = packed_->check_zones(); !fault.empty()) return wrong(fault);
    packed_->make_read_only();
  }
  const Stopwatch stopwatch;
  if (status == AUTOTUNE_KERNEL_OK) {
    std::optional<Interruptions> interruptions;
    if (request.interrupt) interruptions.emplace();
    status = call.library.run(operands_.arguments(0), call.tiling.data(), workspace_->data(),
                              call.prepared ? packed_->data() : nullptr, context_, request.threads);
  }
  const double nanoseconds = stopwatch.nanoseconds();

  if (status != AUTOTUNE_KERNEL_OK) return wrong(kernel_status_text(status));
  if (std::string fault = workspace_->check_zones(); !fault.empty()) return wrong(fault);
  if (std::string fault = operands_.check(request); !fault.empty()) return wrong(fault);
  return {.samples_ns = {nanoseconds},
          .can_prepare = call.kernel.prepare != nullptr && call.tiling.needs.packed_bytes > 0};
}

RunReply Runner::run_timed(const Call& call, const RunRequest& request) {
  const void* tiling = call.tiling.data();
  const int copies = operands_.copies();
  std::vector<const void*> packed(1, nullptr);
  int status = AUTOTUNE_KERNEL_OK;
  if (call.prepared) {
    status = call.kernel.prepare(operands_.arguments(0), tiling, packed_->data(), &context_);
    packed.assign(packed_copies(call), packed_->data());
    for (std::size_t copy = 1; copy < packed.size(); ++copy) {
      packed[copy] = std::memcpy(packed_->data() + copy * packed_pitch(call.tiling), packed[0],
                                 call.tiling.needs.packed_bytes);
    }
  }

  const bool in_place = operands_.works_in_place();
  const std::int64_t calls_between_restores =
      in_place ? std::int64_t{setup_.is_users_kernel ? 1 : kCallsBetweenRestores} * copies : INT32_MAX;
  std::int64_t calls_since_restore = calls_between_restores;
  const KernelLibrary& library = call.library;
  void* const workspace = workspace_->data();
  const auto time_calls = [&](std::int64_t calls) {
    double nanoseconds = 0;
    while (calls > 0) {
      if (calls_since_restore >= calls_between_restores) {
        operands_.restore();
        calls_since_restore = 0;
      }
      const std::int64_t batch = std::min(calls, calls_between_restores - calls_since_restore);
      const Stopwatch stopwatch;
      if (copies == 1) {
        void* const* arguments = operands_.arguments(0);
        for (std::int64_t i = 0; i < batch; ++i)
          status |= library.run(arguments, tiling, workspace, packed[0], context_, request.threads);
      } else {
        for (std::int64_t i = 0; i < batch; ++i) {
          turn_ = (turn_ + kRotationStep) % copies;
          status |= library.run(operands_.arguments(static_cast<int>(turn_)), tiling, workspace,
                                packed[turn_ % packed.size()], context_, request.threads);
        }
      }
      nanoseconds += stopwatch.nanoseconds();
      calls -= batch;
      calls_since_restore += batch;
    }
    return nanoseconds;
  };

  RunReply reply;
  const CoreWatch cores;
  time_calls(request.warmup_calls);
  for (int sample = 0; sample < request.samples; ++sample) {
    reply.samples_ns.push_back(time_calls(request.calls_per_sample) / request.calls_per_sample);
  }
  reply.lost_cores = cores.were_lost();
  // In place, one call's results may well be invalid indices or divisors for the next.
  if (status != AUTOTUNE_KERNEL_OK && !in_place)
    return wrong("a repeated call failed, though the first did not");
  return reply;
}

}  // namespace autotune::driver

#include "runtime/execute/call_trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/profile/recording.h"
#include "runtime/system/clock.h"

namespace autotune {
namespace {

// Each holds two of the driver's events. Reading them waits for the GPU, so it is done seldom.
constexpr std::size_t kMostLaunchesQueued = 4096;

template <typename Value>
void append_bytes(std::string& key, const Value& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// "f32[4,16] f32[16] -> f32[4,16]"
std::string shapes_text(const Signature& signature, std::span<const std::int64_t> symbols) {
  SymbolValues sizes;
  for (std::size_t i = 0; i < symbols.size(); ++i) sizes[signature.symbols[i].name] = symbols[i];
  std::vector<std::string> words;
  for (const auto* tensors : {&signature.inputs, &signature.outputs}) {
    if (tensors == &signature.outputs) words.emplace_back("->");
    for (const TensorSpec& spec : *tensors)
      words.push_back(
          fmt::format("{}[{}]", dtype_name(spec.dtype), fmt::join(evaluate(spec.shape, sizes), ",")));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

struct TaskTimes {
  struct alignas(64) One {
    int thread = 0;
    std::int64_t begin = 0, end = 0;
  };
  AutotuneTask task;
  void* closure;
  std::vector<One> by_index;
};

void timed_task(void* closure, autotune_i32 index) {
  auto& times = *static_cast<TaskTimes*>(closure);
  const std::int64_t begin = now_ns();
  times.task(times.closure, index);
  times.by_index[index] = {profile::thread_id(), begin, now_ns()};
}

}  // namespace

SizeFormula bytes_of_tensors(const Signature& signature) {
  Size total;
  for (const auto* tensors : {&signature.inputs, &signature.outputs}) {
    for (const TensorSpec& spec : *tensors) {
      Size bytes = byte_size(spec.dtype);
      for (std::size_t dim = 0; dim < spec.shape.size(); ++dim)
        bytes = bytes * (spec.strides[dim] == 0 ? min(spec.shape[dim], 1) : spec.shape[dim]);
      total = total + bytes;
    }
  }
  return {total, signature.symbols};
}

CallTrace::CallTrace(const LoadedBuild& opened) : opened_(opened) {
  profile::with_recording([this](profile::Recording& recording) {
    recording.open_span(-1, begin_ns_ = now_ns());
    serial_ = recording.serial;
  });
}

void CallTrace::describe(std::span<const std::int64_t> symbols, std::int64_t bytes_moved,
                         const Version& version, const Route& route, Tally* tally, void* const* tensors) {
  tally_ = tally;
  const std::string stack = profile::current_stack();
  const auto find_label = [&](profile::Recording& recording) {
    if (recording.serial != serial_) return;
    const StoredOp& op = opened_.manifest.op;
    if (tensors != nullptr && opened_.device->is_host())
      state_ = recording.warmth.note_call(op.signature, tensors, bytes_moved);
    const RankedKernel& kernel = version.bucket(route).ranking[route.rank];
    const char* served_by = version.served_by(route, symbols);
    thread_local std::string key;
    key.assign(op.id).append(served_by).append(kernel.config).append(stack);
    append_bytes(key, bytes_moved);
    for (const std::int64_t size : symbols) append_bytes(key, recording.options.record_shapes ? size : 0);
    const auto describe_label = [&] {
      const std::string shapes = recording.options.record_shapes ? shapes_text(op.signature, symbols) : "";
      return profile::Label{"op", op.name, op.id, shapes, kernel.config, served_by, bytes_moved, stack};
    };
    label_ = recording.label(key.append(op.name), std::ref(describe_label));
  };
  profile::with_recording(std::ref(find_label));
}

void CallTrace::note_workspace(profile::BufferLife& life, std::size_t bytes, bool is_new) const {
  if (bytes > 0 && (is_new || profile::recording_of_buffer(life.id()) != serial_)) {
    life = {};
    life = {"workspace", opened_.manifest.op.name, bytes};
  }
}

void CallTrace::begin_kernel(AutotuneKernelContext& context) {
  kernel_begin_ns_ = now_ns();
  if (!opened_.device->is_host()) {
    launch_ = {opened_.device, context.stream,   opened_.device->mark(context.stream),
               nullptr,        kernel_begin_ns_, label_};
    return;
  }
  inner_ = context;
  context.parallel_for = traced_parallel_for;
  context.pool = this;
}

// One slice for each thread's share, so that many small tasks do not flood the trace.
void CallTrace::traced_parallel_for(void* self, autotune_i32 count, AutotuneTask task, void* closure) {
  const CallTrace& trace = *static_cast<const CallTrace*>(self);
  constexpr int kMostTasksTimed = 1 << 16;
  if (count <= 1 || count > kMostTasksTimed)
    return trace.inner_.parallel_for(trace.inner_.pool, count, task, closure);
  TaskTimes times{task, closure, std::vector<TaskTimes::One>(count)};
  trace.inner_.parallel_for(trace.inner_.pool, count, timed_task, &times);
  std::map<int, TaskTimes::One> shares;
  for (const TaskTimes::One& one : times.by_index) {
    TaskTimes::One& share = shares.try_emplace(one.thread, one).first->second;
    share.begin = std::min(share.begin, one.begin);
    share.end = std::max(share.end, one.end);
  }
  profile::with_recording([&](profile::Recording& recording) {
    if (recording.serial != trace.serial_) return;
    const int label = recording.plain_label("tasks", trace.opened_.manifest.op.name);
    for (const auto& [thread, share] : shares) {
      recording.add_slice(
          {label, recording.worker_track(thread, "worker thread"), share.begin, share.end, false});
    }
  });
}

void CallTrace::finish() {
  has_finished_ = true;
  if (launch_.start != nullptr) launch_.stop = launch_.device->mark(launch_.stream);
}

void CallTrace::queue_launch(profile::Recording& recording) {
  // Handlers run in reverse, and the events must be read before the driver's own ends it.
  [[maybe_unused]] static const int kRegistered = std::atexit(profile::stop_quietly);
  const int device = launch_.device->id().device_id;
  void* const stream = launch_.stream;
  recording.launches.push_back(std::exchange(launch_, {}));
  if (recording.launches.size() >= kMostLaunchesQueued)
    resolved_ = profile::resolve_launches(recording, device, stream);
}

CallTrace::~CallTrace() {
  const std::int64_t end = now_ns();
  const bool ran_here = kernel_begin_ns_ != 0 && opened_.device->is_host();
  if (tally_ != nullptr && ran_here) tally_->count_time(end - kernel_begin_ns_);
  const auto record = [&](profile::Recording& recording) {
    if (recording.serial != serial_) return;
    const StoredOp& op = opened_.manifest.op;
    const auto refused = [&] { return profile::Label{"op", op.name, op.id}; };
    recording.close_span(label_ >= 0 ? label_ : recording.label(op.id + op.name, refused), end,
                         !has_finished_);
    if (!has_finished_) recording.count_failure(end);
    if (tally_ != nullptr) recording.count_pending(*tally_, ran_here ? end - kernel_begin_ns_ : 0, state_);
    if (ran_here) recording.add_kernel_run({begin_ns_, kernel_begin_ns_, end});
    if (launch_.stop != nullptr && label_ >= 0) queue_launch(recording);
  };
  profile::with_recording(std::ref(record));
  if (launch_.device) profile::release_marks(launch_);
}

}  // namespace autotune

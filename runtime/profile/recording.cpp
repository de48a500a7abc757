#include "runtime/profile/recording.h"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/profile/profile.h"
#include "runtime/system/clock.h"

namespace autotune::profile {
namespace {

constexpr std::size_t kLargestBuffersKept = 10;
constexpr std::size_t kMostLabels = 100'000;

thread_local int known_thread_id = 0;

}  // namespace

int thread_id() { return known_thread_id != 0 ? known_thread_id : known_thread_id = gettid(); }

void forget_thread_id() { known_thread_id = 0; }

Totals& Totals::operator+=(const Totals& other) {
  calls += other.calls;
  failures += other.failures;
  total_ns += other.total_ns;
  self_ns += other.self_ns;
  device_ns += other.device_ns;
  bytes += other.bytes;
  return *this;
}

Recording::Recording(Options chosen, std::uint64_t serial_number)
    : options(std::move(chosen)), serial(serial_number), begin(now_ns()) {
  samples = {{"pending ops", begin, 0}, {"failures", begin, 0}};
  if (options.memory) sample_buffers(begin);
}

int Recording::label(std::string_view key, const std::function<Label()>& describe) {
  if (const auto known = label_of_.find(key); known != label_of_.end()) return known->second;
  Label described = describe();
  std::string stored(key);
  // A program that names each scope anew must not fill the memory. Ops are few, but their shapes need not be.
  if (labels.size() >= kMostLabels) {
    described = {described.kind, described.op_id.empty() ? "(others)" : described.name, described.op_id};
    stored = fmt::format("\n{} {} {}", described.kind, described.op_id, described.name);
  }
  const auto [place, is_new] = label_of_.try_emplace(std::move(stored), static_cast<int>(labels.size()));
  if (is_new) labels.push_back(std::move(described));
  return place->second;
}

int Recording::plain_label(const char* kind, std::string_view name) {
  return label(fmt::format("{} {}", kind, name), [&] { return Label{kind, std::string(name)}; });
}

int Recording::this_thread() {
  const int id = thread_id();
  if (open_.try_emplace(id).second) {
    char name[16] = "";
    pthread_getname_np(pthread_self(), name, sizeof name);
    tracks[id] = fmt::format("host thread {}", name);
  }
  return id;
}

int Recording::worker_track(int id, std::string_view worker) {
  tracks.try_emplace(id, worker);
  return id;
}

int Recording::stream_track(int device, const void* stream) {
  const auto [place, is_new] =
      streams_.try_emplace({device, stream}, kStepTrack + 1 + static_cast<int>(streams_.size()));
  if (is_new) tracks[place->second] = fmt::format("GPU {} stream {}", device, stream);
  return place->second;
}

bool Recording::has_room() {
  const bool fits = events_ < options.max_events;
  ++(fits ? events_ : dropped_events);
  return fits;
}

void Recording::open_span(int label, std::int64_t time) { open_[this_thread()].push_back({label, time, 0}); }

void Recording::close_span(int label, std::int64_t time, bool failed) {
  close_on(this_thread(), label, time, failed);
}

void Recording::close_on(int track, int label, std::int64_t time, bool failed) {
  std::vector<OpenSpan>& stack = open_[track];
  if (stack.empty()) return;  // it began before this recording did
  const OpenSpan span = stack.back();
  stack.pop_back();
  if (!stack.empty()) stack.back().children_ns += time - span.begin;
  if (label < 0) label = span.label;
  if (label >= 0)
    add_counted_slice({label, track, span.begin, time, failed}, time - span.begin - span.children_ns);
}

void Recording::add_slice(const Slice& slice) {
  if (has_room()) slices.push_back(slice);
}

void Recording::add_counted_slice(const Slice& slice, std::int64_t self_ns) {
  Label& label = labels[slice.label];
  label.totals += {1, slice.failed ? 1 : 0, slice.end - slice.begin, self_ns, 0, label.bytes};
  add_slice(slice);
}

void Recording::add_kernel_run(const KernelRun& run) {
  if (dropped_events == 0) kernel_runs.push_back(run);
}

void Recording::set_counter(const char* counter, std::int64_t time, std::int64_t value) {
  if (has_room()) samples.push_back({counter, time, value});
}

void Recording::count_failure(std::int64_t time) { set_counter("failures", time, ++failures); }

void Recording::count_pending(const Tally& tally, std::int64_t nanoseconds, const TensorState& state) {
  const auto [place, is_new] = pending.try_emplace(&tally, tally.demand());
  place->second.add_counts({.calls = 1,
                            .timed_calls = nanoseconds > 0 ? 1 : 0,
                            .timed_ns = nanoseconds,
                            .misaligned_calls = state.is_misaligned ? 1 : 0,
                            .cold_input_calls = state.has_cold_input ? 1 : 0,
                            .cold_constant_calls = state.has_cold_constants ? 1 : 0});
  if (is_new) set_counter("pending ops", now_ns(), std::ssize(pending));
}

void Recording::end_step(std::int64_t time) {
  ++steps;
  if (has_room()) step_ends.push_back(time);
}

void Recording::sample_buffers(std::int64_t time) {
  set_counter("live buffers", time, std::ssize(live_));
  set_counter("live buffer bytes", time, live_bytes_);
}

std::uint64_t Recording::begin_buffer(Buffer buffer) {
  if (!options.memory || buffer.bytes == 0) return 0;
  const std::uint64_t id = serial << kBufferNumberBits | ++buffers_made_;
  const Buffer& kept = live_.emplace(id, std::move(buffer)).first->second;
  live_bytes_ += kept.bytes;
  peak_bytes = std::max(peak_bytes, live_bytes_);
  sample_buffers(kept.begin);
  return id;
}

void Recording::end_buffer(std::uint64_t id, std::int64_t time) {
  auto node = live_.extract(id);
  if (!node) return;
  node.mapped().end = time;
  live_bytes_ -= node.mapped().bytes;
  sample_buffers(time);
  keep_buffer(std::move(node.mapped()));
}

void Recording::keep_buffer(Buffer buffer) {
  const auto place = std::ranges::upper_bound(largest_buffers, buffer.bytes, std::greater(), &Buffer::bytes);
  if (place - largest_buffers.begin() < kLargestBuffersKept) {
    largest_buffers.insert(place, buffer);
    if (largest_buffers.size() > kLargestBuffersKept) largest_buffers.pop_back();
  }
  if (has_room()) buffers.push_back(std::move(buffer));
}

void Recording::finish(std::int64_t time) {
  end = time;
  for (auto& [track, stack] : open_) {
    while (!stack.empty()) close_on(track, -1, time, false);
  }
  for (auto& [id, buffer] : live_) keep_buffer(std::move(buffer));
  live_.clear();
}

}  // namespace autotune::profile

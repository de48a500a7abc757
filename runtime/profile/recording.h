// What the profiler has seen. Times are now_ns()'s.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/profile/device_times.h"
#include "runtime/profile/tally.h"
#include "runtime/profile/warmth.h"

namespace autotune::profile {

struct Options {
  std::string folder;  // absolute
  std::string run_id;
  std::string component;
  std::int64_t rank = 0;
  std::int64_t active_steps = 200;  // 0 for no limit
  std::int64_t max_events = 500'000;
  bool record_shapes = true;
  bool memory = true;
  bool stacks = false;
};

struct Totals {
  std::int64_t calls = 0, failures = 0;
  std::int64_t total_ns = 0, self_ns = 0, device_ns = 0;
  std::int64_t bytes = 0;

  Totals& operator+=(const Totals& other);
};

// What a slice is of. An op has one for each of its shapes and kernels.
struct Label {
  std::string kind;  // "op", "scope", "tuner"...
  std::string name;
  std::string op_id, shapes, config, served_by;
  std::int64_t bytes = 0;  // of one call's tensors
  std::string stack;       // a line for each frame, the innermost first
  Totals totals;
};

struct Slice {
  int label;
  int track;
  std::int64_t begin, end;
  bool failed;
};

// A kernel that was asked for at one time, and ran at another.
struct KernelRun {
  std::int64_t asked, begin, end;
};

struct Sample {
  const char* counter;
  std::int64_t time, value;
};

struct Buffer {
  const char* kind;
  std::string op;
  std::int64_t bytes = 0;
  std::int64_t begin = 0, end = 0;  // the end is 0 while it lives
};

// Once `max_events` are kept, later ones only add to the totals.
class Recording {
 public:
  Recording(Options chosen, std::uint64_t serial_number);

  // `describe` is called only for a key that is new.
  int label(std::string_view key, const std::function<Label()>& describe);
  int plain_label(const char* kind, std::string_view name);

  // Threads and processes have their own ids as tracks.
  int this_thread();
  int worker_track(int id, std::string_view worker);
  int stream_track(int device, const void* stream);

  // On this thread. Closing may give the span another label, or -1 to keep it.
  void open_span(int label, std::int64_t time);
  void close_span(int label, std::int64_t time, bool failed);

  void add_slice(const Slice& slice);  // with no part in the totals
  void add_counted_slice(const Slice& slice, std::int64_t self_ns);
  void add_kernel_run(const KernelRun& run);
  void set_counter(const char* counter, std::int64_t time, std::int64_t value);
  void count_failure(std::int64_t time);
  // One call, which took `nanoseconds` unless that is 0.
  void count_pending(const Tally& tally, std::int64_t nanoseconds, const TensorState& state = {});
  void end_step(std::int64_t time);

  std::uint64_t begin_buffer(Buffer buffer);
  void end_buffer(std::uint64_t id, std::int64_t time);

  // Ends the spans that are open, for the export.
  void finish(std::int64_t time);

  Options options;
  std::uint64_t serial;  // tells one process's recordings apart
  std::string stem;      // the path that its files start with, once they have been written
  std::int64_t begin, end = 0;
  std::vector<Label> labels;
  std::map<int, std::string> tracks;
  std::vector<Slice> slices;
  std::vector<KernelRun> kernel_runs;
  std::vector<Sample> samples;
  std::vector<std::int64_t> step_ends;
  std::map<const Tally*, Demand> pending;  // with the counts of this recording alone
  Warmth warmth;
  std::vector<Launch> launches;  // whose times the GPU has not yet given
  std::vector<Buffer> buffers, largest_buffers;
  std::int64_t steps = 0, peak_bytes = 0, failures = 0, dropped_events = 0;

 private:
  struct OpenSpan {
    int label;
    std::int64_t begin, children_ns;
  };
  struct KeyHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  bool has_room();
  void close_on(int track, int label, std::int64_t time, bool failed);
  void keep_buffer(Buffer buffer);
  void sample_buffers(std::int64_t time);

  std::unordered_map<std::string, int, KeyHash, std::equal_to<>> label_of_;
  std::map<std::pair<int, const void*>, int> streams_;
  std::map<int, std::vector<OpenSpan>> open_;
  std::map<std::uint64_t, Buffer> live_;
  std::int64_t live_bytes_ = 0, events_ = 0;
  std::uint64_t buffers_made_ = 0;
};

// Tracks that are no thread's. Linux gives no id this large.
inline constexpr int kStepTrack = 1 << 30;

// Calls `use` under the profiler's lock, unless it is off. What `use` throws is dropped.
void with_recording(const std::function<void(Recording&)>& use) noexcept;

int thread_id();
// After a fork, whose child has another.
void forget_thread_id();

}  // namespace autotune::profile

// The profiler, as the code that it measures sees it. docs/guides/profiling.md describes what it writes.
//
// A process has one, which any threads may use. While it is off, each hook costs one branch.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace autotune::profile {

enum class State { Off, On, Unasked };
extern std::atomic<State> state;

// Starts it if AUTOTUNE_PROFILE_DIR is set and it has never run. Returns whether it is on.
bool start_from_environment() noexcept;

// The environment is read at the first hook, so that a process that meets none writes no files.
inline bool is_on() {
  const State now = state.load(std::memory_order_relaxed);
  if (now == State::Off) [[likely]]
    return false;
  return now == State::On || start_from_environment();
}

// Names the part that this process plays in its files, in place of "runtime". It must be a literal.
void set_component(const char* component);

// Ends a profile in progress, and begins another. Throws BadInput for an empty folder.
void start(const std::string& folder);
// Each writes the files, and returns the path that they start with; nothing if the profiler is off. A failure
// leaves an error file, and throws Unavailable.
std::string flush();
std::string stop();
// The same, but a failure is a line on standard error.
void stop_quietly() noexcept;
// Where the files go; empty if it is off.
std::string folder();

// This thread's frames, a line for each, if the profile records them. An interpreter may replace the source.
std::string current_stack();
extern std::string (*stack_source)();

// Ends a step. The last of the active steps stops the profiler.
void step() noexcept;

// Spans nest on each thread. `kind` must be a literal.
void begin_span(const char* kind, std::string_view name, std::string_view shapes = {}) noexcept;
void end_span(bool failed = false) noexcept;

class Span {
 public:
  Span(const char* kind, std::string_view name) : is_open_(is_on()) {
    if (is_open_) begin_span(kind, name);
  }
  ~Span() {
    if (is_open_) end_span();
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  bool is_open_;
};

// A request that another process has just answered, on that process's track.
void add_worker_span(int process, std::string_view worker, std::int64_t begin_ns, bool failed) noexcept;

// `name` must be a literal.
void set_counter(const char* name, std::int64_t value) noexcept;
// A moment on this thread's track, which also counts as a failure.
void note_failure(const char* kind, std::string_view name) noexcept;

// A buffer's life. The id is 0, which end_buffer() ignores, if buffers are not recorded.
std::uint64_t begin_buffer(const char* kind, std::string_view op, std::size_t bytes) noexcept;
void end_buffer(std::uint64_t id) noexcept;
inline constexpr int kBufferNumberBits = 40;
inline std::uint64_t recording_of_buffer(std::uint64_t id) { return id >> kBufferNumberBits; }

class BufferLife {
 public:
  BufferLife() = default;
  BufferLife(const char* kind, std::string_view op, std::size_t bytes)
      : id_(is_on() ? begin_buffer(kind, op, bytes) : 0) {}
  ~BufferLife() {
    if (id_ != 0) end_buffer(id_);
  }
  BufferLife(BufferLife&& other) noexcept : id_(std::exchange(other.id_, 0)) {}
  BufferLife& operator=(BufferLife&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }

  std::uint64_t id() const { return id_; }

 private:
  std::uint64_t id_ = 0;
};

}  // namespace autotune::profile

#include "runtime/profile/profile.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/base/error.h"
#include "runtime/profile/export.h"
#include "runtime/profile/recording.h"
#include "runtime/profile/saver.h"
#include "runtime/system/clock.h"
#include "runtime/system/environment.h"

namespace autotune::profile {

std::atomic<State> state = State::Unasked;
static std::atomic<bool> records_stacks = false;

namespace {

// None of these has a destructor, since threads may go on calling while the process exits.
constexpr SaverMutex kMutex(SaverMutex::Guards::Recording);
// Taken first, and held while files are written, so that an older state never replaces a newer.
constexpr SaverMutex kWriting(SaverMutex::Guards::Files);
bool has_unsaved = false;
Recording* current = nullptr;
std::uint64_t recordings_begun = 0;
std::atomic<const char*> component_name = "runtime";

std::string time_of_day() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  char text[32] = "";
  std::strftime(text, sizeof text, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
  return text;
}

std::int64_t rank_of_process() {
  for (const char* name :
       {"AUTOTUNE_PROFILE_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (!environment_variable(name).empty()) return environment_count(name, 0);
  }
  return 0;
}

Options options_for(const std::string& folder) {
  Options options{expand_home(folder), environment_variable("AUTOTUNE_PROFILE_RUN_ID"), component_name.load(),
                  rank_of_process()};
  if (options.run_id.empty()) options.run_id = time_of_day();
  const std::unique_ptr<char, void (*)(void*)> here(getcwd(nullptr, 0), std::free);
  if (here && !options.folder.starts_with('/'))
    options.folder = fmt::format("{}/{}", here.get(), options.folder);
  options.active_steps = environment_count("AUTOTUNE_PROFILE_ACTIVE_STEPS", options.active_steps);
  options.max_events = environment_count("AUTOTUNE_PROFILE_MAX_EVENTS", options.max_events);
  options.stacks = environment_switch("AUTOTUNE_PROFILE_STACKS", options.stacks);
  options.record_shapes = environment_switch("AUTOTUNE_PROFILE_RECORD_SHAPES", options.record_shapes);
  options.memory = environment_switch("AUTOTUNE_PROFILE_MEMORY", options.memory);
  return options;
}

// The parent's recording is left alone, since its GPU events mean nothing here.
void start_in_child() {
  forget_thread_id();
  if (current != nullptr) current = new (std::nothrow) Recording(current->options, ++recordings_begun);
  has_unsaved = false;
  forget_saver();
}

// Nothing if the profiler is off. The caller holds kWriting.
std::optional<Recording> snapshot() {
  const std::lock_guard lock(kMutex);
  if (current == nullptr) return std::nullopt;
  if (current->stem.empty()) current->stem = claim_stem(current->options);
  has_unsaved = false;
  Recording copy = *current;
  copy.launches.clear();  // they keep a GPU open
  return copy;
}

// Reading a GPU's times waits for it, and would spoil a capture, so that is left to the last.
bool save_so_far(bool is_last) noexcept {
  try {
    std::unique_lock writing(kWriting);
    std::unique_lock lock(kMutex);
    const bool has_launches = current != nullptr && !current->launches.empty();
    const bool is_due = has_unsaved || (is_last && has_launches);
    lock.unlock();
    std::optional<Recording> copy = is_due ? snapshot() : std::nullopt;
    if (!copy) return has_launches;
    if (is_last) {
      export_recording(*copy);
    } else {
      write_recording(*copy);
    }
    writing.unlock();
    if (is_last && has_launches) flush();
    return true;
  } catch (const std::exception&) {
    return false;  // the last export reports it, if it lasts
  }
}

// Under the lock.
void begin_recording(const std::string& folder) {
  if (recordings_begun == 0) {
    pthread_atfork([] { kMutex.lock(); }, [] { kMutex.unlock(); }, start_in_child);
    std::atexit(stop_quietly);
  }
  if (current == nullptr) current = new Recording(options_for(folder), ++recordings_begun);
  records_stacks = current->options.stacks;
  state = State::On;
  has_unsaved = true;
  keep_saving(save_so_far);
}

}  // namespace

bool start_from_environment() noexcept {
  try {
    const std::string folder = environment_variable("AUTOTUNE_PROFILE_DIR");
    if (!folder.empty()) {
      const std::lock_guard lock(kMutex);
      if (recordings_begun == 0) begin_recording(folder);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "autotune: the profiler cannot start: %s\n", error.what());
  }
  State unasked = State::Unasked;
  state.compare_exchange_strong(unasked, State::Off);
  return state == State::On;
}

void with_recording(const std::function<void(Recording&)>& use) noexcept {
  const std::lock_guard lock(kMutex);
  if (current == nullptr) return;
  try {
    use(*current);
  } catch (const std::exception&) {
    ++current->dropped_events;
  }
  has_unsaved = true;
  keep_saving(save_so_far);
}

void set_component(const char* component) { component_name = component; }

void start(const std::string& folder) {
  if (folder.empty()) bad_input("the profiler needs a folder");
  stop_quietly();
  const std::lock_guard lock(kMutex);
  begin_recording(folder);
}

std::string flush() {
  std::vector<Launch> resolved;
  const std::lock_guard writing(kWriting);
  if (const std::lock_guard lock(kMutex); current != nullptr) resolved = resolve_launches(*current);
  std::optional<Recording> copy = snapshot();
  return copy ? export_recording(*copy) : "";
}

std::string stop() {
  if (state != State::On) return "";
  std::vector<Launch> resolved;
  const std::lock_guard writing(kWriting);
  std::unique_lock lock(kMutex);
  const std::unique_ptr<Recording> ended(std::exchange(current, nullptr));
  state = State::Off;
  lock.unlock();
  if (!ended) return "";
  resolved = resolve_launches(*ended);
  if (ended->stem.empty()) ended->stem = claim_stem(ended->options);
  return export_recording(*ended);
}

void stop_quietly() noexcept {
  try {
    stop();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "autotune: %s\n", error.what());
  }
}

std::string folder() {
  const std::lock_guard lock(kMutex);
  return current != nullptr ? current->options.folder : "";
}

void step() noexcept {
  if (!is_on()) return;
  bool is_last = false;
  with_recording([&](Recording& recording) {
    recording.end_step(now_ns());
    is_last = recording.steps == recording.options.active_steps;
  });
  if (is_last) stop_quietly();
}

void begin_span(const char* kind, std::string_view name, std::string_view shapes) noexcept {
  if (!is_on()) return;
  const std::string stack = shapes.empty() ? "" : current_stack();
  with_recording([&](Recording& recording) {
    if (!recording.options.record_shapes) shapes = {};
    const auto describe = [&] {
      return Label{.kind = kind, .name = std::string(name), .shapes = std::string(shapes), .stack = stack};
    };
    const int label = recording.label(fmt::format("{} {}{}{}", kind, name, shapes, stack), describe);
    recording.open_span(label, now_ns());
  });
}

std::string current_stack() { return records_stacks ? stack_source() : ""; }

void end_span(bool failed) noexcept {
  if (!is_on()) return;
  with_recording([time = now_ns(), failed](Recording& recording) { recording.close_span(-1, time, failed); });
}

void add_worker_span(int process, std::string_view worker, std::int64_t begin_ns, bool failed) noexcept {
  if (!is_on()) return;
  with_recording([&](Recording& recording) {
    const std::int64_t begin = std::max(begin_ns, recording.begin), end = now_ns();
    const int track = recording.worker_track(process, fmt::format("{} worker", worker));
    recording.add_counted_slice({recording.plain_label("worker", worker), track, begin, end, failed},
                                end - begin);
  });
}

void set_counter(const char* name, std::int64_t value) noexcept {
  if (!is_on()) return;
  with_recording([&](Recording& recording) { recording.set_counter(name, now_ns(), value); });
}

void note_failure(const char* kind, std::string_view name) noexcept {
  if (!is_on()) return;
  with_recording([&](Recording& recording) {
    const std::int64_t time = now_ns();
    recording.add_counted_slice(
        {recording.plain_label(kind, name), recording.this_thread(), time, time, true}, 0);
    recording.count_failure(time);
  });
}

std::uint64_t begin_buffer(const char* kind, std::string_view op, std::size_t bytes) noexcept {
  std::uint64_t id = 0;
  with_recording([&](Recording& recording) {
    id = recording.begin_buffer({kind, std::string(op), static_cast<std::int64_t>(bytes), now_ns()});
  });
  return id;
}

void end_buffer(std::uint64_t id) noexcept {
  if (id == 0 || !is_on()) return;
  with_recording([id](Recording& recording) { recording.end_buffer(id, now_ns()); });
}

}  // namespace autotune::profile

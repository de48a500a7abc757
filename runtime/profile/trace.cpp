#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "runtime/profile/export.h"
#include "runtime/text/quoting.h"

namespace autotune::profile {
namespace {

// Exact, so that slices which nest still do after they are read.
std::string microseconds(std::int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

std::string arguments_of(const Label& label) {
  std::vector<std::string> fields;
  for (const auto& [key, text] : {std::pair("op_id", &label.op_id), std::pair("shapes", &label.shapes),
                                  std::pair("stack", &label.stack), std::pair("config", &label.config),
                                  std::pair("served_by", &label.served_by)}) {
    if (!text->empty()) fields.push_back(fmt::format("\"{}\":{}", key, json_string(*text)));
  }
  if (label.bytes > 0) fields.push_back(fmt::format("\"bytes\":{}", label.bytes));
  return fmt::format("{}", fmt::join(fields, ","));
}

class TraceWriter {
 public:
  explicit TraceWriter(const Recording& recording) : recording_(recording) {}

  std::string write() && {
    const Options& options = recording_.options;
    text_ =
        fmt::format(R"({{"displayTimeUnit":"ns","otherData":{{"run":{},"component":"{}","rank":{},)"
                    R"("dropped_events":{}}},"traceEvents":[)",
                    json_string(options.run_id), options.component, options.rank, recording_.dropped_events);
    add(R"("ph":"M","name":"process_name","args":{{"name":"autotune {} rank {}"}})", options.component,
        options.rank);
    for (const auto& [track, name] : recording_.tracks) name_track(track, name);
    add_steps();
    add_slices();
    for (const Sample& sample : recording_.samples) add_sample(sample);
    add_pending_work();
    add_buffers();
    text_.pop_back();
    return std::move(text_) + "\n]}\n";
  }

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), "\n{{\"pid\":{},", process_);
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += "},";
  }

  void name_track(int track, std::string_view name) {
    add(R"("tid":{},"ph":"M","name":"thread_name","args":{{"name":{}}})", track, json_string(name));
  }

  void add_steps() {
    if (!recording_.step_ends.empty()) name_track(kStepTrack, "steps");
    std::int64_t begin = recording_.begin;
    for (int number = 0; const std::int64_t end : recording_.step_ends) {
      add(R"("tid":{},"ph":"X","cat":"step","name":"step {}","ts":{},"dur":{})", kStepTrack, ++number,
          microseconds(begin), microseconds(end - begin));
      begin = end;
    }
  }

  void add_slices() {
    std::vector<std::pair<std::string, std::string>> names_and_arguments;
    names_and_arguments.reserve(recording_.labels.size());
    for (const Label& label : recording_.labels) {
      names_and_arguments.emplace_back(json_string(label.name), arguments_of(label));
    }
    // Slices are kept as they end, and a viewer wants a parent before its children.
    std::for_each(recording_.slices.rbegin(), recording_.slices.rend(), [&](const Slice& slice) {
      const auto& [name, arguments] = names_and_arguments[slice.label];
      const std::string_view kind = recording_.labels[slice.label].kind;
      add(R"("tid":{},"ph":"X","cat":"{}","name":{},"ts":{},"dur":{},"args":{{{}{}}})", slice.track,
          slice.track > kStepTrack ? "device" : kind, name, microseconds(slice.begin),
          microseconds(slice.end - slice.begin), arguments,
          !slice.failed       ? ""
          : arguments.empty() ? R"("failed":true)"
                              : R"(,"failed":true)");
    });
  }

  void add_sample(const Sample& sample) {
    add(R"("tid":{},"ph":"C","name":"{}","ts":{},"args":{{"value":{}}})", process_, sample.counter,
        microseconds(sample.time), sample.value);
  }

  // The kernels that have been asked for and have not finished.
  void add_pending_work() {
    std::vector<std::pair<std::int64_t, int>> changes = {{recording_.begin, 0}};
    for (const KernelRun& run : recording_.kernel_runs) {
      changes.emplace_back(run.asked, 1);
      changes.emplace_back(std::max(run.end, run.asked + 1), -1);
    }
    std::sort(changes.begin(), changes.end());
    for (std::int64_t count = 0; const auto& [time, change] : changes) {
      add_sample({"pending work", time, count += change});
    }
  }

  void add_buffers() {
    for (int id = 0; const Buffer& buffer : recording_.buffers) {
      const std::string shared = fmt::format(
          R"("tid":{},"cat":"buffer","name":"{}","id2":{{"local":"{:#x}"}})", process_, buffer.kind, ++id);
      add(R"({},"ph":"b","ts":{},"args":{{"op":{},"bytes":{}}})", shared, microseconds(buffer.begin),
          json_string(buffer.op), buffer.bytes);
      add(R"({},"ph":"e","ts":{})", shared, microseconds(buffer.end != 0 ? buffer.end : recording_.end));
    }
  }

  const Recording& recording_;
  const int process_ = getpid();
  std::string text_;
};

}  // namespace

std::string write_trace(const Recording& recording) { return TraceWriter(recording).write(); }

}  // namespace autotune::profile

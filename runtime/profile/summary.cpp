#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "runtime/profile/export.h"
#include "runtime/text/printable.h"
#include "runtime/text/quoting.h"

namespace autotune::profile {
namespace {

using Interval = std::pair<std::int64_t, std::int64_t>;

std::int64_t length_of_union(std::vector<Interval> intervals) {
  std::sort(intervals.begin(), intervals.end());
  std::int64_t length = 0, reached = INT64_MIN;
  for (const auto& [begin, end] : intervals) {
    length += std::max<std::int64_t>(end - std::max(begin, reached), 0);
    reached = std::max(reached, end);
  }
  return length;
}

// An op, a scope or a part of tuning, over all its shapes.
struct Row {
  std::vector<const Label*> labels;
  Totals totals;

  const Label& first() const { return *labels.front(); }
  std::string shapes() const {
    std::vector<std::string_view> distinct;
    distinct.reserve(labels.size());
    for (const Label* label : labels) distinct.push_back(label->shapes);
    std::sort(distinct.begin(), distinct.end());
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    std::erase(distinct, "");
    return fmt::format("{}", fmt::join(distinct, "; "));
  }
};

// Those that took longest first.
std::vector<Row> rows_of(const Recording& recording) {
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, std::size_t> place_of;
  std::vector<Row> rows;
  for (const Label& label : recording.labels) {
    if (label.totals.calls == 0) continue;
    const std::size_t place =
        place_of.try_emplace({label.kind, label.name, label.op_id}, rows.size()).first->second;
    if (place == rows.size()) rows.emplace_back();
    rows[place].labels.push_back(&label);
    rows[place].totals += label.totals;
  }
  std::ranges::sort(rows, std::greater(),
                    [](const Row& row) { return row.totals.self_ns + row.totals.device_ns; });
  return rows;
}

std::string totals_json(const Totals& totals) {
  return fmt::format(R"("calls":{},"failures":{},"self_ns":{},"total_ns":{},"device_ns":{},"bytes":{})",
                     totals.calls, totals.failures, totals.self_ns, totals.total_ns, totals.device_ns,
                     totals.bytes);
}

std::string row_json(const Row& row) {
  std::vector<std::string> shapes;
  for (const Label* label : row.labels) {
    if (label->served_by.empty() && label->shapes.empty() && label->stack.empty()) continue;
    shapes.push_back(fmt::format(R"({{"shapes":{},"stack":{},"served_by":"{}","config":{},{}}})",
                                 json_string(label->shapes), json_string(label->stack), label->served_by,
                                 label->config.empty() ? "null" : label->config, totals_json(label->totals)));
  }
  return fmt::format(R"({{"name":{},"kind":"{}","op_id":"{}",{},"shapes":[{}]}})",
                     json_string(row.first().name), row.first().kind, row.first().op_id,
                     totals_json(row.totals), fmt::join(shapes, ","));
}

std::int64_t lifetime_ns(const Buffer& buffer, const Recording& recording) {
  return (buffer.end != 0 ? buffer.end : recording.end) - buffer.begin;
}

std::string summary_json(const Recording& recording, std::span<const Row> rows, const BusyTime& busy,
                         std::span<const Demand> pending) {
  std::vector<std::string> ops, spans, buffers;
  for (const Row& row : rows) (row.first().kind == "op" ? ops : spans).push_back(row_json(row));
  buffers.reserve(recording.largest_buffers.size());
  for (const Buffer& buffer : recording.largest_buffers) {
    buffers.push_back(fmt::format(R"({{"kind":"{}","op":{},"bytes":{},"lifetime_ns":{},"live":{}}})",
                                  buffer.kind, json_string(buffer.op), buffer.bytes,
                                  lifetime_ns(buffer, recording), buffer.end == 0));
  }
  const Options& options = recording.options;
  return fmt::format(R"({{"run":{},"component":"{}","rank":{},"pid":{},"steps":{},"wall_ns":{},"busy_ns":{},)"
                     R"("busy_with_gaps_ns":{},"failures":{},"dropped_events":{},"peak_buffer_bytes":{},)"
                     "\n\"ops\":{},\n\"spans\":{},\n\"largest_buffers\":{},\n\"pending\":{}}}\n",
                     json_string(options.run_id), options.component, options.rank, getpid(), recording.steps,
                     recording.end - recording.begin, busy.kernels_ns, busy.with_gaps_ns, recording.failures,
                     recording.dropped_events, recording.peak_bytes, json_list(ops), json_list(spans),
                     json_list(buffers), write_demands(pending));
}

std::string summary_csv(std::span<const Row> rows) {
  std::string text = "name,kind,op_id,calls,failures,self_ns,total_ns,device_ns,bytes,shapes\n";
  for (const Row& row : rows) {
    const Totals& totals = row.totals;
    text += fmt::format("{},{},{},{},{},{},{},{},{},{}\n", csv_field(row.first().name), row.first().kind,
                        row.first().op_id, totals.calls, totals.failures, totals.self_ns, totals.total_ns,
                        totals.device_ns, totals.bytes, csv_field(row.shapes()));
  }
  return text;
}

double milliseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-6; }

std::string rows_text(std::span<const Row> rows) {
  constexpr std::size_t kLongestShapes = 200;
  std::string text = fmt::format("\n{:>10} {:>12} {:>12} {:>12} {:>14}  {:<7}  name and shapes\n", "calls",
                                 "self ms", "total ms", "device ms", "bytes", "kind");
  for (const Row& row : rows) {
    const Totals& totals = row.totals;
    std::string shapes = row.shapes();
    if (shapes.size() > kLongestShapes) shapes = shapes.substr(0, kLongestShapes) + "...";
    text += fmt::format("{:>10} {:>12.3f} {:>12.3f} {:>12.3f} {:>14}  {:<7}  {}{}{}\n", totals.calls,
                        milliseconds(totals.self_ns), milliseconds(totals.total_ns),
                        milliseconds(totals.device_ns), totals.bytes, row.first().kind,
                        printable(row.first().name), shapes.empty() ? "" : "  ", shapes);
  }
  return text;
}

std::string summary_text(const Recording& recording, std::span<const Row> rows, const BusyTime& busy,
                         std::span<const Demand> pending) {
  const Options& options = recording.options;
  std::string text = fmt::format(
      "Run {}, {}, rank {}, process {}\n"
      "Steps: {}. Failures: {}. Wall time: {:.3f} ms. Busy: {:.3f} ms, or {:.3f} ms with the gaps within "
      "steps.\n",
      printable(options.run_id), options.component, options.rank, getpid(), recording.steps,
      recording.failures, milliseconds(recording.end - recording.begin), milliseconds(busy.kernels_ns),
      milliseconds(busy.with_gaps_ns));
  if (recording.dropped_events > 0) {
    text +=
        fmt::format("The trace and the busy time lack the last {} events: see AUTOTUNE_PROFILE_MAX_EVENTS.\n",
                    recording.dropped_events);
  }
  text += rows_text(rows);
  if (!recording.largest_buffers.empty()) {
    text += fmt::format("\nLargest buffers (at most {} bytes were live at once)\n", recording.peak_bytes);
  }
  for (const Buffer& buffer : recording.largest_buffers) {
    text += fmt::format("{:>14} bytes {:>12.3f} ms  {} of {}\n", buffer.bytes,
                        milliseconds(lifetime_ns(buffer, recording)), buffer.kind, printable(buffer.op));
  }
  if (!pending.empty()) text += "\nPending, for `autotune tune --profile`\n";
  for (const Demand& demand : pending) {
    text += fmt::format("{:>10} calls  {:<11}  {}{}\n", demand.calls, demand.reason, printable(demand.name),
                        demand.sizes.empty() ? "" : fmt::format(" at {}", fmt::join(demand.sizes, ", ")));
  }
  return text;
}

}  // namespace

BusyTime busy_time(std::span<const KernelRun> runs, std::span<const std::int64_t> step_ends) {
  std::vector<Interval> kernels, steps(step_ends.size() + 1, {INT64_MAX, INT64_MIN});
  for (const KernelRun& run : runs) {
    kernels.emplace_back(run.begin, run.end);
    Interval& step = steps[std::ranges::upper_bound(step_ends, run.asked) - step_ends.begin()];
    step = {std::min(step.first, run.begin), std::max(step.second, run.end)};
  }
  std::erase_if(steps, [](const Interval& step) { return step.first > step.second; });
  return {length_of_union(std::move(kernels)), length_of_union(std::move(steps))};
}

Summaries write_summaries(const Recording& recording, std::span<const Demand> pending) {
  const std::vector<Row> rows = rows_of(recording);
  const BusyTime busy = busy_time(recording.kernel_runs, recording.step_ends);
  return {summary_text(recording, rows, busy, pending), summary_csv(rows),
          summary_json(recording, rows, busy, pending)};
}

}  // namespace autotune::profile

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "driver/cli/print.h"
#include "driver/cli/recordings.h"
#include "driver/core/output_file.h"
#include "runtime/base/error.h"
#include "runtime/store/store.h"
#include "runtime/text/printable.h"
#include "runtime/text/words.h"
#include "tuner/log/log.h"
#include "tuner/recorded/csv_log.h"
#include "tuner/recorded/json_logs.h"
#include "tuner/recorded/text_log.h"

namespace autotune::cli {
namespace {

using tuner::Recording;

constexpr std::size_t kLongestShownMessage = 100;

std::optional<std::string> log_choice(const Arguments& arguments, std::string_view name,
                                      const std::vector<std::string_view>& choices) {
  std::optional<std::string> word = arguments.text(name);
  if (!word) return word;
  word = ascii_lower(*word);
  if (std::ranges::count(choices, *word) == 0) {
    bad_input("--{} must be one of {}, not {}", name, fmt::join(choices, ", "), quote_name(*word));
  }
  return word;
}

// The log knows a search only by the identifier that it began under, and the store by every name.
std::optional<std::string> op_id_of(const std::string& word, const Store* store, const Arguments& arguments) {
  if (word == "-" || access(word.c_str(), F_OK) == 0) return op_from(word, arguments)->info().id;
  try {
    return store != nullptr ? store->resolve(word) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // an identifier that several ops share lists them all
  }
}

// Keeps the searches that the options admit and the operands name, by file, name or key. False if an operand
// names none.
bool keep_named(std::vector<Recording>& recordings, const Store* store, const Arguments& arguments) {
  const BuildFilter filter(arguments);
  std::erase_if(recordings, [&](const Recording& one) {
    const std::string& target = one.subject.target;
    return !filter.admits(target.substr(0, target.find(" on ")), one.subject.threads);
  });
  if (arguments.operands.empty()) return true;
  std::vector<bool> is_named(recordings.size());
  bool found_all = true;
  for (const std::string& word : expand_folders(arguments.operands)) {
    const std::optional<std::string> op_id = op_id_of(word, store, arguments);
    std::set<std::string> pieces;
    for (const Manifest& build : op_id&& store != nullptr ? store->builds(*op_id) : std::vector<Manifest>())
      pieces.insert(build.build.pieces.begin(), build.build.pieces.end());
    bool found = false;
    for (std::size_t i = 0; i < recordings.size(); ++i) {
      const tuner::Subject& subject = recordings[i].subject;
      if (op_id ? subject.op_id == *op_id || subject.name == word || pieces.contains(subject.op_id)
                : names_subject(word, subject))
        is_named[i] = found = true;
    }
    if (!found)
      print_note(fmt::format("the log has no trials of {}: tune it, or run `autotune log` to list all",
                             quote_name(word)));
    found_all &= found;
  }
  std::vector<Recording> named;
  for (std::size_t i = 0; i < recordings.size(); ++i) {
    if (is_named[i]) named.push_back(std::move(recordings[i]));
  }
  recordings = std::move(named);
  return found_all;
}

void print_trial_table(const Recording& recording) {
  const tuner::Subject& subject = recording.subject;
  std::string heading = subject.name.empty() ? "trials" : subject.name;
  if (!subject.target.empty()) heading += " on " + subject.target;
  if (!subject.op_id.empty())
    heading += fmt::format(", {} thread{}", subject.threads, subject.threads == 1 ? "" : "s");
  if (!subject.key.empty()) heading += ", key " + subject.key;
  print_line(printable(heading));
  std::vector<std::vector<std::string>> rows = {{"trial", "stage", "status", "time", "samples", "config"}};
  for (const tuner::Trial& trial : recording.trials) {
    std::string config = tuner::to_text(trial.config) + (trial.is_default ? " (default)" : "");
    const std::string& message = trial.verdict.message;
    if (!message.empty())
      config += ": " + message.substr(0, std::min(message.find('\n'), kLongestShownMessage));
    rows.push_back({std::to_string(rows.size()), std::string(phase_name(trial.phase)),
                    std::string(status_name(trial.verdict.status)), time_text(trial.time_ns),
                    std::to_string(trial.samples_ns.size()), config});
  }
  print_table(rows, "rllrrl");
}

std::string json_records(const std::vector<Recording>& recordings, bool as_list) {
  std::vector<std::string> records;
  for (const Recording& one : recordings) {
    for (const tuner::Trial& trial : one.trials) records.push_back(format_json_record(one.subject, trial));
  }
  if (as_list) return fmt::format("[{}]\n", fmt::join(records, ",\n"));
  return records.empty() ? "" : fmt::format("{}\n", fmt::join(records, "\n"));
}

std::string log_text(std::vector<Recording> recordings, const std::string& format) {
  if (format == "csv") return format_csv_log(recordings);
  if (format == "json" || format == "jsonl") return json_records(recordings, format == "json");
  const Recording one = recordings.empty()
                            ? Recording()
                            : one_recording(std::move(recordings), std::nullopt, "as in `autotune log NAME`");
  if (format == "t4") return format_t4(one);
  require_times_rank(one.trials);
  std::string text;
  for (const tuner::LogLine& line : to_log_lines(one.trials)) text += format_log_line(line) + "\n";
  return text;
}

std::string format_from(const Arguments& arguments) {
  const std::optional<std::string> file = arguments.text("output-file");
  if (auto format = log_choice(arguments, "format", {"table", "csv", "json", "jsonl", "t4", "text"})) {
    if (file && *format == "table") bad_input("a table is only printed: give --output-file another --format");
    return *format;
  }
  if (arguments.flag("json") || (file && file->ends_with(".jsonl"))) return "jsonl";
  if (!file) return "table";
  return file->ends_with(".json") ? "json" : "csv";
}

int print_log(const Arguments& arguments) {
  const std::string format = format_from(arguments);
  const std::optional<std::string> stage = log_choice(arguments, "stage", {"search", "final"});
  std::vector<Recording> recordings;
  bool found_all = true;
  if (const auto path = arguments.text("from")) {
    recordings = tuner::read_recordings(*path);
    found_all = keep_named(recordings, nullptr, arguments);
  } else {
    const Store store(arguments.text("store").value_or(""));
    const tuner::Log log(store.database_path(), tuner::Log::Access::Read);
    for (tuner::Subject& subject : log.subjects()) recordings.push_back({std::move(subject)});
    if (recordings.empty())
      print_note(fmt::format("no trials are logged in {}: run `autotune OP` first, or give --store DIR",
                             store.root()));
    found_all = keep_named(recordings, &store, arguments);
    for (Recording& recording : recordings) {
      recording.trials = log.trials(recording.subject.key);
      find_cost_objective(recording);
      if (format == "t4") share_overheads(recording, log.runs(recording.subject.key));
    }
  }
  for (Recording& recording : recordings) {
    std::erase_if(recording.trials,
                  [&](const tuner::Trial& trial) { return stage && phase_name(trial.phase) != *stage; });
  }
  if (format == "table") {
    std::ranges::for_each(recordings, print_trial_table);
  } else if (const std::optional<std::string> file = arguments.text("output-file")) {
    driver::write_output_file(*file, log_text(std::move(recordings), format));
  } else if (const std::string text = log_text(std::move(recordings), format); !text.empty()) {
    print_document(text);
  }
  return found_all ? 0 : 1;
}

}  // namespace

Command log_command() {
  return {
      "log",
      "List every trial, of every op or of those given by file, name or key",
      "OP",
      0,
      INT_MAX,
      {{"format", "FORMAT", "table (the default), csv, json, jsonl (as --json), or for one op t4 or text"},
       {"output-file", "FILE", "write there, by default as its ending says: .json, .jsonl, or else CSV"},
       {"stage", "search|final", "only the trials of this stage"},
       {"from", "LOG", "read this log, in any format that replay reads, and not the store's"},
       kTargetFilterOption,
       kThreadsFilterOption,
       kShapeInputOption,
       kRangeDimOption},
      print_log};
}

}  // namespace autotune::cli

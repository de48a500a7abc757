#include "tuner/recorded/recording.h"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "runtime/base/error.h"
#include "tuner/log/log.h"
#include "tuner/recorded/csv_log.h"
#include "tuner/recorded/json_logs.h"
#include "tuner/recorded/text_log.h"
#include "tuner/space/machine_failure.h"

namespace autotune::tuner {
namespace {

constexpr std::string_view kSqliteMagic = "SQLite format 3";
constexpr std::size_t kMostTrials = 5'000'000;

// Here the log is the user's input, and not the machine's store.
template <typename Source>
std::vector<Recording> recordings_in_database(const Source& source) {
  try {
    const Log log = source();
    std::vector<Recording> recordings;
    for (Subject& subject : log.subjects()) {
      std::vector<Trial> trials = log.trials(subject.key);
      if (!trials.empty()) recordings.push_back({std::move(subject), std::move(trials)});
    }
    return recordings;
  } catch (const Error& error) {
    bad_input("{}", error.what());
  }
}

Recording recording_from_text(std::string_view text, const std::string& source_name) {
  Recording recording;
  for (const LogLine& line : parse_text_log(text, source_name)) {
    try {
      recording.trials.push_back({.config = parse_config_text(line.config),
                                  .verdict = {line.ok() ? Status::Ok : Status::Crash},
                                  .time_ns = line.time});
    } catch (const Error& error) {
      bad_input("{}: {}", source_name, error.what());
    }
  }
  if (!recording.trials.empty()) recording.trials.back().is_default = true;
  return recording;
}

bool is_database_file(const std::string& path) {
  std::string start(kSqliteMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == kSqliteMagic;
}

std::vector<Recording> unless_empty(std::vector<Recording> recordings, const std::string& source_name) {
  std::erase_if(recordings, [](const Recording& recording) { return recording.trials.empty(); });
  if (recordings.empty()) {
    bad_input(
        "{} has no trials: expected a Kernel Tuner cache, a T4 file, a search.db, or what `autotune log` "
        "writes",
        source_name);
  }
  return recordings;
}

// A CONFIG may be JSON too, so it takes a # outside any string to tell a text log from JSON.
bool has_time_mark(std::string_view text) {
  const char first = text[std::min(text.find_first_not_of(" \t\r\n"), text.size() - 1)];
  if (first != '{' && first != '[' && first != '/') return text.find('#') != std::string_view::npos;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (in_string && text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string && text[at] == '/' && text.substr(at).starts_with("//")) {
      at = std::min(text.find('\n', at), text.size());
    } else if (!in_string && text[at] == '#') {
      return true;
    }
  }
  return false;
}

}  // namespace

void limit_trials(std::size_t count, const std::string& source_name) {
  if (count > kMostTrials)
    bad_input("{} has more trials than the limit for a log, {}", source_name, kMostTrials);
}

bool is_text_log(std::string_view bytes) {
  return !bytes.empty() && bytes.substr(0, 4096).find('\0') == std::string_view::npos && !is_csv_log(bytes) &&
         has_time_mark(bytes);
}

void find_cost_objective(Recording& recording) {
  const auto has_one = [](const Trial& trial) { return trial.resources.contains(kCostName); };
  if (recording.objectives.empty() && std::ranges::any_of(recording.trials, has_one))
    recording.objectives = {{kCostName}};
}

void share_overheads(Recording& recording, std::span<const Run> runs) {
  const std::vector<Trial> trials = distinct_trials(recording.trials);
  double strategy = 0, rest = 0;
  for (const Run& run : runs) {
    strategy += run.spent.propose;
    rest += run.seconds - run.spent.propose;
  }
  for (const Trial& trial : trials) {
    rest -= trial.compile_seconds + trial.verify_seconds;
    for (const double sample : trial.samples_ns) rest -= 1e-9 * sample;
  }
  const double count = std::max<double>(trials.size(), 1);
  recording.strategy_seconds = strategy / count;
  recording.framework_seconds = std::max(rest, 0.0) / count;
}

std::vector<Recording> parse_recordings(std::string_view bytes, const std::string& source_name) {
  const std::size_t first = bytes.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) bad_input("{} is empty", source_name);
  std::vector<Recording> recordings;
  if (bytes.starts_with(kSqliteMagic)) {
    recordings = recordings_in_database([&] { return Log(Log::Image{bytes, source_name}); });
  } else if (is_text_log(bytes)) {
    recordings.push_back(recording_from_text(bytes, source_name));
  } else if (std::string_view("{[/").find(bytes[first]) != std::string_view::npos) {
    recordings = parse_json_log(bytes, source_name);
  } else if (is_csv_log(bytes)) {
    recordings = parse_csv_log(bytes, source_name);
  }
  return unless_empty(std::move(recordings), source_name);
}

bool is_database_path(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 &&
         (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && is_database_file(path)));
}

std::vector<Recording> read_recordings(const std::string& path) {
  if (!is_database_path(path)) return parse_recordings(read_log_bytes(path), path);
  // Opened in place, since a search may be writing to it.
  const std::string file = is_database_file(path) ? path : path + "/search.db";
  return unless_empty(recordings_in_database([&] { return Log(file, Log::Access::Read); }), path);
}

std::vector<Trial> distinct_trials(std::vector<Trial> trials) {
  const auto by_config = [](const Config* a, const Config* b) { return *a < *b; };
  std::map<const Config*, std::size_t, decltype(by_config)> places;
  std::vector<Trial> distinct;
  distinct.reserve(trials.size());  // `places` points into it
  for (Trial& trial : trials) {
    const auto place = places.find(&trial.config);
    if (place == places.end()) {
      places.emplace(&distinct.emplace_back(std::move(trial)).config, places.size());
      continue;
    }
    Trial& kept = distinct[place->second];
    kept.is_default |= trial.is_default;
    if (is_machines_failure(kept.verdict)) {
      trial.is_default = kept.is_default;
      kept = trial;  // its config stays where `places` points
      continue;
    }
    if (trial.ok() || is_machines_failure(trial.verdict)) continue;
    kept.verdict = trial.verdict;
    kept.time_ns = NAN;
  }
  return distinct;
}

}  // namespace autotune::tuner

// Recorded searches in files: Kernel Tuner's caches, T4 results, and every form of our own log.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/log/log.h"
#include "tuner/space/trial.h"

namespace autotune::tuner {

// A measure other than the kernel's time that a search went by. A trial has its value among its resources.
struct Objective {
  std::string name;
  std::string unit;
};

// The trials of one op. Its subject's knobs are empty unless the file declares them.
struct Recording {
  Subject subject;
  std::vector<Trial> trials;
  std::vector<Objective> objectives{};  // empty if it was the time alone; "time" may be one of several
  // For each trial, on average: the strategy's time, and all that is neither that nor the trial's own.
  double strategy_seconds = 0;
  double framework_seconds = 0;
};

// Where its own search went by a cost, makes that the objective.
void find_cost_objective(Recording& recording);
// Shares out the time of the runs that made its trials.
void share_overheads(Recording& recording, std::span<const Run> runs);

// Throws BadInput if a file has more trials than the limit.
void limit_trials(std::size_t count, const std::string& source_name);

// A file's bytes ("-" is standard input), unzipped if need be, and UTF-16 turned into UTF-8. Throws BadInput.
std::string read_log_bytes(const std::string& path);

// The content says which format it is. Returns one recording for each op, and throws BadInput if there is
// none.
std::vector<Recording> parse_recordings(std::string_view bytes, const std::string& source_name);
// The same for a file, or for a store's folder.
std::vector<Recording> read_recordings(const std::string& path);

// Whether this is a search.db, or a folder, which may hold one.
bool is_database_path(const std::string& path);
// Whether these bytes are lines of CONFIG # TIME, and no other format.
bool is_text_log(std::string_view bytes);

// One trial for each config: its search's, in the order of the search. A config that ever failed is a
// failure, unless that was the machine's fault.
std::vector<Trial> distinct_trials(std::vector<Trial> trials);

}  // namespace autotune::tuner

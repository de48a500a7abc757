#include "tuner/recorded/merge_recording.h"

#include <fmt/core.h>

#include <chrono>
#include <map>
#include <set>

#include "runtime/base/hash.h"

namespace autotune::tuner {
namespace {

constexpr std::size_t kRunsInTransaction = 1000;  // each one waits for the disk

std::string place_of(const Trial& trial) {
  return fmt::format("{} {}", phase_name(trial.phase), to_text(trial.config));
}

// Some formats keep times in other units, which costs their last digits.
std::string identity_of(const Trial& trial) {
  return fmt::format("{} {} {:.9g}", place_of(trial), status_name(trial.verdict.status),
                     trial.ok() ? trial.time_ns : 0);
}

// The additions point into the recording.
void add_what_is_new(const Log& log, Recording& recording, std::vector<Log::Addition>& additions) {
  Hasher contents;
  for (const Trial& trial : recording.trials) contents.add(identity_of(trial));
  Subject& subject = recording.subject;
  if (subject.key.empty()) subject.key = contents.hex();
  contents.add(subject.key);

  std::multiset<std::string> known;
  for (const Trial& trial : log.trials(subject.key)) known.insert(identity_of(trial));
  // A run has a config once in each stage, so a repeat goes into a further run.
  std::map<std::string, std::size_t> repeats;
  std::vector<std::vector<const Trial*>> runs;
  for (Trial& trial : recording.trials) {
    const std::size_t run = repeats[place_of(trial)]++;
    if (const auto same = known.find(identity_of(trial)); same != known.end()) {
      known.erase(same);
      continue;
    }
    trial.run.clear();
    runs.resize(std::max(runs.size(), run + 1));
    runs[run].push_back(&trial);
  }

  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  for (std::size_t run = 0; run < runs.size(); ++run) {
    if (runs[run].empty()) continue;
    additions.push_back({{.uid = fmt::format("{}-{}", contents.hex(), run),
                          .subject = subject,
                          .strategy = "imported",
                          .unix_time = now.count()},
                         std::move(runs[run])});
  }
}

}  // namespace

int merge_recordings(Log& log, std::vector<Recording> recordings) {
  std::vector<Log::Addition> additions;
  for (Recording& recording : recordings) add_what_is_new(log, recording, additions);
  int added = 0;
  for (std::span<const Log::Addition> rest = additions; !rest.empty();) {
    const std::size_t count = std::min(rest.size(), kRunsInTransaction);
    log.record_all(rest.first(count));
    for (const Log::Addition& addition : rest.first(count)) added += static_cast<int>(addition.trials.size());
    rest = rest.subspan(count);
  }
  return added;
}

}  // namespace autotune::tuner

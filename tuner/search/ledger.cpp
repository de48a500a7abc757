#include "tuner/search/ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <unordered_map>

#include "tuner/search/cost.h"
#include "tuner/space/machine_failure.h"

namespace autotune::tuner {
namespace {

// A commit waits for the disk. Saving this seldom bounds its share of the search, and what a kill loses.
constexpr double kSaveIntervalSeconds = 0.5;
constexpr double kLargestSaveShare = 0.02;

template <typename Clock>
double seconds_on() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

std::string new_run_uid() {
  std::random_device device;
  return fmt::format("{:08x}{:08x}{:08x}", device(), device(), device());
}

bool is_settled(const Entry& entry) { return entry.trial.ok() || !entry.trial.verdict.ok(); }

}  // namespace

Ledger::Ledger(const Space& space, const SearchOptions& options)
    : space_(space),
      log_(options.log),
      clock_(options.clock ? options.clock : seconds_on<std::chrono::steady_clock>),
      start_(clock_()),
      next_save_(kSaveIntervalSeconds),
      run_{new_run_uid(), options.subject, options.strategy, options.seed,
           seconds_on<std::chrono::system_clock>()} {
  run_.subject.knobs = space.knobs();
  if (log_ != nullptr) resume(options.retry_timeouts);
}

void Ledger::resume(bool retry_timeouts) {
  const Stopwatch stopwatch(*this, run_.spent.log);
  std::unordered_map<Point, std::size_t, PointHash> places;
  for (Trial& trial : log_->trials(run_.subject.key)) {
    const auto point = space_.point(trial.config);
    if (trial.phase != Phase::Search || !point || !space_.allows(*point)) continue;
    const auto [place, is_new] = places.try_emplace(*point, searched_.size());
    if (is_new) searched_.emplace_back();
    trial.is_default = *point == space_.default_point();
    if (has_cost(trial)) trial.time_ns = score_of_cost(trial.resources.at(kCostName));
    searched_[place->second] = {.point = *point, .trial = std::move(trial), .is_saved = true};
  }
  // The cause may have been the machine or a short --timeout, so these get another chance.
  if (fastest() == nullptr) searched_.clear();
  const auto is_owed = [&](const Entry& entry) {
    const Trial& trial = entry.trial;
    return is_machines_failure(trial.verdict) || was_starved(trial.verdict) ||
           (trial.verdict.status == Status::Timeout && (trial.is_default || retry_timeouts));
  };
  for (const Entry& entry : searched_) {
    if (is_owed(entry) && !entry.trial.is_default) owed_retries_.push_back(entry.point);
  }
  std::erase_if(searched_, [&](const Entry& entry) { return !is_settled(entry) || is_owed(entry); });
  resumed_ = searched_.size();
}

Entry& Ledger::add(const Point& point, Phase phase) {
  Entry& entry = (phase == Phase::Search ? searched_ : finalists_).emplace_back();
  entry.point = point;
  entry.trial = {.phase = phase,
                 .config = space_.config(point),
                 .is_default = point == space_.default_point(),
                 .unix_time = run_.unix_time + seconds()};
  return entry;
}

int Ledger::trials() const { return std::ranges::count_if(searched_, is_settled); }

FailureCounts Ledger::failures() const {
  const auto count = [&](Status status) {
    const auto has_status = [&](const Entry& entry) { return entry.trial.verdict.status == status; };
    return static_cast<int>(std::ranges::count_if(searched_, has_status) +
                            std::ranges::count_if(finalists_, has_status));
  };
  return {count(Status::Compile), count(Status::Crash), count(Status::Timeout), count(Status::Wrong)};
}

Entry* Ledger::default_entry() {
  const auto found =
      std::ranges::find_if(searched_, [](const Entry& entry) { return entry.trial.is_default; });
  return found == searched_.end() ? nullptr : &*found;
}

Entry* Ledger::fastest() {
  Entry* best = nullptr;
  for (Entry& entry : searched_) {
    if (entry.trial.ok() && (best == nullptr || entry.trial.time_ns < best->trial.time_ns)) best = &entry;
  }
  return best;
}

std::vector<Entry*> Ledger::ranking() {
  std::vector<Entry*> ranking;
  for (Entry& entry : searched_) {
    if (entry.trial.ok()) ranking.push_back(&entry);
  }
  std::ranges::stable_sort(ranking, {}, [](const Entry* entry) { return entry->trial.time_ns; });
  return ranking;
}

std::string Ledger::first_failure(std::optional<Status> status) const {
  for (const auto* entries : {&searched_, &finalists_}) {
    for (const Entry& entry : *entries) {
      const Verdict& verdict = entry.trial.verdict;
      if (verdict.ok() || verdict.message.empty() || verdict.status != status.value_or(verdict.status))
        continue;
      return fmt::format("{} ({}): {}", to_text(entry.trial.config), status_name(verdict.status),
                         verdict.message);
    }
  }
  return {};
}

void Ledger::save_if_due() {
  if (seconds() >= next_save_) save(false);
}

void Ledger::save(bool finished) {
  if (log_ == nullptr) return;
  std::vector<Entry*> unsaved;
  std::vector<const Trial*> trials;
  std::deque<Trial> with_real_times;
  for (auto* entries : {&searched_, &finalists_}) {
    for (Entry& entry : *entries) {
      if (entry.is_saved || !is_settled(entry)) continue;
      unsaved.push_back(&entry);
      trials.push_back(&with_real_times.emplace_back(entry.trial));
      with_real_times.back().time_ns = real_time_ns(entry.trial);
    }
  }
  run_.seconds = seconds();
  run_.finished = finished;
  log_->record(run_, trials);
  for (Entry* entry : unsaved) entry->is_saved = true;
  const double took = seconds() - run_.seconds;
  run_.spent.log += took;
  next_save_ = seconds() + std::max(kSaveIntervalSeconds, took / kLargestSaveShare);
}

}  // namespace autotune::tuner

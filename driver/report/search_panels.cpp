#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "driver/core/quantity_text.h"
#include "driver/report/html.h"
#include "driver/report/panels.h"
#include "driver/report/plot.h"
#include "runtime/text/words.h"

namespace autotune::driver::report {
namespace {

using Points = std::vector<Plot::Point>;
using tuner::Trial;

constexpr std::size_t kMostMessages = 5;
constexpr std::size_t kLongestSummary = 120;

Plot plot_of_times(const Points& points, std::string_view across, double count, std::string_view up) {
  const auto [least, most] = std::ranges::minmax(points, {}, &Plot::Point::y);
  return {{std::string(across), Axis::Scale::Count, 1, count},
          {std::string(up), Axis::Scale::Time, least.y, most.y}};
}

// The commonest first lines of their messages, each with one trial in full.
std::string messages_html(const std::vector<const Trial*>& failed) {
  std::map<std::string, std::vector<const Trial*>> by_line;
  for (const Trial* trial : failed) {
    const std::string& message = trial->verdict.message;
    by_line[message.substr(0, message.find('\n'))].push_back(trial);
  }
  std::vector<std::pair<std::string, std::vector<const Trial*>>> groups(by_line.begin(), by_line.end());
  std::ranges::stable_sort(groups, std::greater(), [](const auto& group) { return group.second.size(); });
  std::string html;
  for (std::size_t i = 0; i < std::min(groups.size(), kMostMessages); ++i) {
    auto [line, trials] = groups[i];
    while (line.size() > kLongestSummary)
      line.resize(line.rfind(' ') == std::string::npos ? 0 : line.rfind(' '));
    html +=
        fmt::format(R"(<details><summary>{}× {}: {}</summary><pre class="scroll">{})"
                    "\n{}</pre></details>",
                    trials.size(), status_name(trials.front()->verdict.status), escape(line),
                    escape(tuner::to_text(trials.front()->config)), escape(trials.front()->verdict.message));
  }
  if (groups.size() > kMostMessages)
    html += caption(count_text(std::ssize(groups) - kMostMessages, "more message") + " in autotune log.");
  return html;
}

}  // namespace

std::string progress_panel(const Entry& entry) {
  Points timed, best;
  std::vector<double> failed;
  double count = 0, default_ns = NAN;
  for (const Trial& trial : entry.trials) {
    if (trial.phase != tuner::Phase::Search) continue;
    ++count;
    if (!trial.ok()) {
      failed.push_back(count);
      continue;
    }
    timed.push_back({count, trial.time_ns});
    if (trial.is_default) default_ns = trial.time_ns;
    if (!best.empty() && trial.time_ns >= best.back().y) continue;
    if (!best.empty()) best.push_back({count, best.back().y});
    best.push_back({count, trial.time_ns});
  }
  if (timed.empty()) return "";
  best.push_back({count, best.back().y});
  Plot plot = plot_of_times(timed, "trials", count, "time");
  plot.dots(timed, "blue faint", "a trial");
  if (default_ns > 0)
    plot.line({{plot.x().low, default_ns}, {plot.x().high, default_ns}}, "grey dashed", "default");
  plot.line(best, "green", "best so far: " + time_text(best.back().y));
  plot.ticks_above(failed, "red", "failed");
  return panel("Best time against trials", plot.html("The best time after each trial"));
}

std::string samples_panel(const Entry& entry) {
  Points searched, finals;
  for (std::size_t i = 0; i < entry.trials.size(); ++i) {
    const Trial& trial = entry.trials[i];
    for (const double sample : trial.samples_ns) {
      if (sample > 0) (trial.phase == tuner::Phase::Final ? finals : searched).push_back({i + 1.0, sample});
    }
  }
  Points all = searched;
  all.insert(all.end(), finals.begin(), finals.end());
  if (all.empty()) return "";
  Plot plot = plot_of_times(all, "trials, and then finalists", entry.trials.size(), "time, as measured");
  plot.dots(searched, "blue faint", count_text(std::ssize(searched), "sample") + " of the search", 3);
  plot.dots(finals, "orange faint", fmt::format("{} of the final round", finals.size()), 3);
  return panel("Every sample", plot.html("Every sample of every trial"));
}

std::string failures_panel(const Entry& entry) {
  if (entry.trials.empty() && (!entry.result || entry.result->trials == 0)) return "";
  const tuner::FailureCounts counts = entry.result ? entry.result->failed : tuner::FailureCounts{};
  const struct {
    tuner::Status status;
    const char* meaning;
    int committed;
  } causes[] = {{tuner::Status::Compile, "did not compile", counts.compile},
                {tuner::Status::Crash, "crashed", counts.crash},
                {tuner::Status::Timeout, "ran too long", counts.timeout},
                {tuner::Status::Wrong, "gave a wrong result", counts.wrong}};
  // A bundle has the counts, and not the trials.
  const double total = entry.trials.empty() ? entry.result->trials : entry.trials.size();
  std::vector<std::vector<std::string>> rows = {{"cause", "", "trials", "share of all"}};
  std::string messages;
  for (const auto& cause : causes) {
    std::vector<const Trial*> failed;
    for (const Trial& trial : entry.trials) {
      if (trial.verdict.status == cause.status) failed.push_back(&trial);
    }
    const std::size_t count = entry.trials.empty() ? cause.committed : failed.size();
    rows.push_back({std::string(status_name(cause.status)), cause.meaning, std::to_string(count),
                    bar(count / total, "red")});
    messages += messages_html(failed);
  }
  return panel("Failures by cause", table(rows, "llrl") + messages);
}

std::string time_panel(const Entry& entry) {
  const std::pair<const char*, double tuner::TimeSpent::*> parts[] = {
      {"proposing", &tuner::TimeSpent::propose},       {"compiling", &tuner::TimeSpent::compile},
      {"verifying", &tuner::TimeSpent::verify},        {"timing", &tuner::TimeSpent::timing},
      {"final round", &tuner::TimeSpent::final_round}, {"logging", &tuner::TimeSpent::log}};
  double total = 0;
  for (const tuner::Run& run : entry.runs) total += run.seconds;
  if (!(total > 0)) return "";
  std::vector<std::vector<std::string>> rows = {{"work", "time", "share", ""}};
  double rest = total;
  const auto add_row = [&](const char* name, double seconds) {
    rows.push_back({name, time_text(seconds * 1e9), fmt::format("{:.0f}%", 100 * seconds / total),
                    bar(seconds / total)});
    rest -= seconds;
  };
  for (const auto& [name, part] : parts) {
    double seconds = 0;
    for (const tuner::Run& run : entry.runs) seconds += run.spent.*part;
    add_row(name, seconds);
  }
  if (rest > 0.005 * total) add_row("other", rest);
  const auto unfinished = std::ranges::count(entry.runs, false, &tuner::Run::finished);
  return panel("Where the tuning time went",
               table(rows, "lrrl") +
                   caption(fmt::format(
                       "{} in {}{}.", time_text(total * 1e9), count_text(std::ssize(entry.runs), "run"),
                       unfinished > 0 ? fmt::format(", of which {} did not finish", unfinished) : "")));
}

}  // namespace autotune::driver::report

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "driver/report/html.h"
#include "driver/report/panels.h"

namespace autotune::driver::report {
namespace {

constexpr std::size_t kMostValuesShown = 12;

// Of the logarithms of some trials' times.
struct Group {
  double count = 0;
  double sum = 0;
  double squares = 0;
  double least = INFINITY;

  void add(double value) {
    ++count;
    sum += value;
    squares += value * value;
    least = std::min(least, value);
  }
  double scatter() const { return std::max(squares - sum * sum / count, 0.0); }
};

using Groups = std::map<tuner::Value, Group>;

// The adjusted R squared of the knob alone, so that having many values earns it nothing.
double explained_share(const Groups& groups) {
  Group all;
  double within = 0;
  for (const auto& [value, group] : groups) {
    all = {all.count + group.count, all.sum + group.sum, all.squares + group.squares};
    within += group.scatter();
  }
  if (all.scatter() < 1e-12) return 0;
  const double freedom = all.count - static_cast<double>(groups.size());
  if (freedom == 0) return NAN;
  return std::clamp(1 - (within / freedom) / (all.scatter() / (all.count - 1)), 0.0, 1.0);
}

std::string values_html(const Groups& groups, double fastest) {
  std::vector<std::pair<tuner::Value, Group>> shown(groups.begin(), groups.end());
  std::ranges::stable_sort(shown, {}, [](const auto& one) { return one.second.least; });
  shown.resize(std::min(shown.size(), kMostValuesShown));
  std::ranges::sort(shown, {}, &std::pair<tuner::Value, Group>::first);
  std::string html;
  for (const auto& [value, group] : shown) {
    html +=
        fmt::format(R"(<span class="chip{}"><b>{}</b> {:.2f}</span> )", group.least == fastest ? " best" : "",
                    escape(tuner::to_text(value)), std::exp(group.least - fastest));
  }
  return groups.size() > shown.size() ? html + fmt::format("and {} slower", groups.size() - shown.size())
                                      : html;
}

}  // namespace

std::string knobs_panel(const Entry& entry) {
  std::map<std::string, Groups> knobs;
  double fastest = INFINITY;
  for (const tuner::Trial& trial : entry.trials) {
    if (trial.phase != tuner::Phase::Search || !trial.ok()) continue;
    fastest = std::min(fastest, std::log(trial.time_ns));
    for (const auto& [name, value] : trial.config) knobs[name][value].add(std::log(trial.time_ns));
  }
  if (std::isinf(fastest)) return "";
  std::vector<std::pair<double, std::string>> order;
  for (const auto& [name, groups] : knobs) {
    if (groups.size() > 1) order.emplace_back(explained_share(groups), name);
  }
  if (order.empty()) return panel("Which knobs mattered", caption("No knob was timed at two values."));
  std::ranges::stable_sort(order, std::greater(), [](const auto& knob) { return std::fmax(knob.first, -1); });

  std::vector<std::vector<std::string>> rows = {{"knob", "explains", "", "best time with each value"}};
  for (const auto& [share, name] : order) {
    rows.push_back({"<code>" + escape(name) + "</code>",
                    std::isnan(share) ? "?" : fmt::format("{:.0f}%", 100 * share), bar(share),
                    values_html(knobs[name], fastest)});
  }
  return panel(
      "Which knobs mattered",
      table(rows, "lrll") +
          caption("The share of the variance of log time that a knob explains alone, among the trials that "
                  "the search chose. Times are over the fastest trial's."));
}

}  // namespace autotune::driver::report

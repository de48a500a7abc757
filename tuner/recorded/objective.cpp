#include "tuner/recorded/objective.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>

namespace autotune::tuner {
namespace {

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != text.npos; });
}

std::optional<Goal> goal_by_word(const std::string& word) {
  const bool is_cost = is_name_of_time(word) || has_any(word, {"energy", "power", "cycles"});
  const std::size_t slash = word.rfind('/');
  const std::string per = slash == std::string::npos ? "" : word.substr(slash + 1);
  // J/s is a power, and no rate of work.
  const bool is_rate = (per == "s" || per == "w" || per == "j") && !word.substr(0, slash).ends_with('j');
  const bool is_gain =
      is_rate || has_any(word, {"throughput", "bandwidth", "speedup"}) || word.ends_with("flops");
  if (word.ends_with("efficiency")) return Goal::Greatest;
  if (is_cost && has_any(word, {"/", "per", "sav", "gain", "inv"})) return std::nullopt;
  if (is_cost != is_gain) return is_cost ? Goal::Least : Goal::Greatest;
  return std::nullopt;
}

}  // namespace

std::string plain_name(std::string_view text) {
  std::string name;
  for (const unsigned char c : text) {
    if (c != ' ') name += static_cast<char>(std::tolower(c));
  }
  return name;
}

std::optional<double> time_unit_ns(std::string_view unit) {
  const std::string name = plain_name(unit);
  const auto has_prefix = [&](std::string_view prefix) {
    return name.starts_with(prefix) && (name.size() <= prefix.size() + 2 || has_any(name, {"sec"}));
  };
  if (name == "ms" || name == "msec" || has_prefix("mil")) return 1e6;  // T4 spells it "miliseconds"
  if (name == "us" || name == "µs" || name == "μs" || name == "usec" || has_prefix("micro")) return 1e3;
  if (name == "ns" || name == "nsec" || has_prefix("nano")) return 1;
  if (name == "s" || name.starts_with("sec")) return 1e9;
  return std::nullopt;
}

bool is_name_of_time(std::string_view name) {
  return has_any(plain_name(name), {"time", "duration", "latency"});
}

std::optional<Goal> usual_goal(const Objective& objective) {
  const std::string unit = plain_name(objective.unit);
  if (objective.name == kCostName || time_unit_ns(unit) || unit == "j" || unit == "mj" || unit == "w" ||
      unit == "mw")
    return Goal::Least;
  const std::optional<Goal> by_unit = goal_by_word(unit);
  return by_unit ? by_unit : goal_by_word(plain_name(objective.name));
}

}  // namespace autotune::tuner

#include "driver/jobs/explanation.h"

#include <fmt/format.h>

namespace autotune::driver {
namespace {

constexpr std::size_t kMostReasons = 3;

std::string reasons_text(const tuner::SearchResult& found, const KernelSource& source) {
  const tuner::Ranked& winner = found.top.front();
  if (winner.is_default) return found.trials > 1 ? "No config clearly beat the default." : "";
  std::vector<std::string> reasons;
  for (const std::string& knob :
       std::span(found.decisive).first(std::min(found.decisive.size(), kMostReasons))) {
    const tuner::Value& value = winner.candidate.config.at(knob);
    const std::string setting = knob + "=" + tuner::to_text(value), words = source.in_words(knob, value);
    reasons.push_back(words.empty() ? "setting " + setting : fmt::format("{} ({})", words, setting));
  }
  return fmt::format("Rank 1 wins by {}.", fmt::join(reasons, ", and by "));
}

std::string cost_text(const tuner::Resources& measures) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : measures) parts.push_back(fmt::format("{} {:.4g}", name, value));
  return fmt::format("The ranks go by the spec's objective, and rank 1 has {}.", fmt::join(parts, ", "));
}

std::string limit_text(const Limit& limit) {
  constexpr double kNear = 1.25;
  if (std::isnan(limit.ratio)) return {};
  const bool is_near = limit.ratio < kNear;
  if (limit.is_peak) {
    return fmt::format("It runs at {:.0f}% of the multiply-add peak{}.", 100 / limit.ratio,
                       is_near ? ", which bounds it" : "; the rest goes to loads and to its other work");
  }
  return fmt::format("It takes {:.2f} times as long as moving its bytes, so {}.", limit.ratio,
                     is_near ? "memory bounds it" : "its own instructions bound it");
}

}  // namespace

std::string explain(const tuner::SearchResult& found, const KernelSource& source, const Limit& limit) {
  const tuner::Resources& measures = found.top.front().resources;
  const std::string reasons = reasons_text(found, source),
                    bound = measures.contains(tuner::kCostName) ? cost_text(measures) : limit_text(limit);
  return reasons + (reasons.empty() || bound.empty() ? "" : " ") + bound;
}

}  // namespace autotune::driver

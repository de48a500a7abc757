#include "driver/results/effort.h"

#include <algorithm>
#include <climits>
#include <nlohmann/json.hpp>

namespace autotune::driver {
namespace {

bool has_named_parts(const Approach& approach, const TuneOptions& options) {
  return options.strategy.value_or(approach.strategy) == approach.strategy &&
         options.seed.value_or(approach.seed) == approach.seed;
}

bool exceeds(const SearchLimits& asked, const SearchLimits& given) {
  return asked.budget_seconds > given.budget_seconds || asked.trials > given.trials;
}

// `of_spec` counts only if the options set no limit themselves.
bool asks_for_more_trials(const Effort& effort, const TuneOptions& options, const SearchLimits& of_spec) {
  SearchLimits asked{options.budget_seconds.value_or(0), options.trials.value_or(0)};
  // A limit that the command line overruled stays overruled, until the spec raises it.
  if (!options.budget_seconds && !options.trials && exceeds(of_spec, effort.of_spec)) asked = of_spec;
  if (!options.strategy && !options.seed) return exceeds(asked, {effort.budget_seconds, effort.trials});
  return std::ranges::none_of(effort.approaches, [&](const Approach& approach) {
    return has_named_parts(approach, options) && !exceeds(asked, approach.limits);
  });
}

SearchLimits limits_from_json(const nlohmann::json& json) {
  return {json.value("budget", 0.0), json.value("trials", 0)};
}

}  // namespace

Approach& Effort::approach_of(const TuneOptions& options) {
  const Approach used{options.strategy.value_or(kDefaultStrategy), options.seed.value_or(0)};
  const auto found = std::ranges::find_if(approaches, [&](const Approach& one) {
    return one.strategy == used.strategy && one.seed == used.seed;
  });
  return found != approaches.end() ? *found : approaches.emplace_back(used);
}

int ranks_of(int topn) { return topn == 0 ? INT_MAX : topn; }

bool names_approach(const TuneOptions& options) { return options.strategy || options.seed; }

bool asks_for_new_approach(const Effort& effort, const TuneOptions& options) {
  return names_approach(options) && std::ranges::none_of(effort.approaches, [&](const Approach& approach) {
           return has_named_parts(approach, options);
         });
}

bool allows_longer_calls(const Effort& effort, int timeouts, const Settings& settings) {
  return timeouts > 0 && settings.timeout_seconds.value_or(0) > effort.timeout_seconds;
}

SearchLimits limits_of_spec(const Op& op) {
  return {op.info().budget_seconds.value_or(0), op.info().trials.value_or(0)};
}

Shortfall shortfall(const Effort& effort, int timeouts, const Op& op, const Settings& settings,
                    const TuneOptions& options) {
  const bool had_search = effort.budget_seconds > 0 || effort.trials > 0;
  if (!had_search || options.force || allows_longer_calls(effort, timeouts, settings) ||
      asks_for_more_trials(effort, options, limits_of_spec(op)))
    return Shortfall::Trials;
  return ranks_of(options.topn.value_or(1)) > ranks_of(effort.topn) ? Shortfall::Ranks : Shortfall::None;
}

nlohmann::ordered_json effort_to_json(const Effort& effort) {
  nlohmann::ordered_json json = {
      {"topn", effort.topn}, {"budget", effort.budget_seconds}, {"trials", effort.trials}};
  for (const auto& [strategy, seed, limits] : effort.approaches) {
    json["approaches"].push_back({{"strategy", strategy},
                                  {"seed", seed},
                                  {"budget", limits.budget_seconds},
                                  {"trials", limits.trials}});
  }
  if (effort.timeout_seconds > 0) json["timeout"] = effort.timeout_seconds;
  if (exceeds(effort.of_spec, {}))
    json["spec"] = {{"budget", effort.of_spec.budget_seconds}, {"trials", effort.of_spec.trials}};
  return json;
}

Effort effort_from_json(const nlohmann::json& json) {
  Effort effort{.topn = json.value("topn", 1),
                .budget_seconds = json.value("budget", 0.0),
                .trials = json.value("trials", 0),
                .timeout_seconds = json.value("timeout", 0.0),
                .of_spec = limits_from_json(json.value("spec", nlohmann::json::object()))};
  for (const nlohmann::json& approach : json.value("approaches", nlohmann::json::array())) {
    effort.approaches.push_back({approach.value("strategy", ""), approach.value("seed", std::uint64_t{0}),
                                 limits_from_json(approach)});
  }
  return effort;
}

}  // namespace autotune::driver

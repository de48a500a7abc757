#include "driver/spec/spec_objective.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "driver/measure/meters.h"

namespace autotune::driver {

std::vector<std::string> reported_outputs(const BoundKernel& kernel) {
  std::vector<std::string> names;
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.spec.is_reported) names.push_back(buffer.spec.name);
  }
  return names;
}

std::vector<std::string> measures_needed(const BoundKernel& kernel) {
  if (!kernel.spec.objective) return {};
  python::Scope own = kernel.scope_with(kernel.space.config(kernel.space.default_point()));
  own["time"] = 1.0;
  for (const std::string& name : reported_outputs(kernel)) own[name] = 1.0;
  python::Scope all = own;
  for (const std::string& name : meter_names()) all.try_emplace(name);
  std::vector<Expression> expressions = kernel.spec.objective->limits;
  expressions.push_back(kernel.spec.objective->value);
  std::vector<std::string> needed;
  for (const Expression& expression : expressions) {
    expression.look_up(all);
    std::ranges::copy_if(expression.names(), std::back_inserter(needed),
                         [&](const std::string& name) { return !own.contains(name); });
  }
  return needed;
}

Assessment assess(const BoundKernel& kernel, const tuner::Config& config, const SymbolValues& sizes,
                  const tuner::Resources& measured) {
  if (!kernel.spec.objective) return {};
  const ObjectiveSpec& objective = *kernel.spec.objective;
  python::Scope scope = kernel.scope_with(config);
  for (const auto& [name, size] : kernel.open) scope[name] = size.evaluate(sizes);
  for (const auto& [name, value] : measured) scope.try_emplace(name, value);
  try {
    for (const Expression& limit : objective.limits) {
      if (python::is_true(limit.evaluate(scope))) continue;
      std::string values;
      for (const std::string& name : limit.names())
        values += fmt::format("; {} is {}", name, python::describe(scope.at(name)));
      return {.broken_limit = fmt::format("it breaks the limit {}{}", limit.text(), values)};
    }
    const double value = python::as_real(objective.value.evaluate(scope));
    if (!std::isfinite(value)) return {.broken_limit = fmt::format("its objective is {}", value)};
    return {objective.is_maximised ? -value : value};
  } catch (const python::ArithmeticError& error) {
    return {.broken_limit = fmt::format("its objective has no value: {}", error.what())};
  }
}

}  // namespace autotune::driver

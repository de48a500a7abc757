#include "codegen/cpu/choices.h"

#include <fmt/core.h>

#include <algorithm>

namespace autotune::codegen::cpu {

std::string site_knob(std::string_view name, int site) {
  return site == 0 ? std::string(name) : fmt::format("{}_{}", name, site + 1);
}

Knob make_knob(std::string name, KnobKind kind, std::vector<std::int64_t> values, std::int64_t initial) {
  values.push_back(initial);
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return {std::move(name), kind, std::move(values), initial};
}

std::int64_t Choices::ask(std::vector<Knob>& asked, const std::string& name, std::vector<std::int64_t> values,
                          std::int64_t usual) const {
  const auto given = answers_.find(name);
  values.push_back(usual);
  const std::int64_t answer = given == answers_.end() ? usual : given->second;
  return asked.emplace_back(make_knob(name, KnobKind::Variant, std::move(values), answer)).initial;
}

std::int64_t Choices::pick(const std::string& name, std::vector<std::int64_t> options, std::int64_t usual) {
  const std::int64_t answer = ask(picks_, name, std::move(options), usual);
  picks_.back().picks_structure = true;
  return answer;
}

std::int64_t Choices::size(const std::string& name, std::vector<std::int64_t> values, std::int64_t usual) {
  return ask(sizes_, name, std::move(values), usual);
}

}  // namespace autotune::codegen::cpu

#include "tuner/space/space.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "runtime/base/error.h"

namespace autotune::tuner {
namespace {

// Logs from other tools spell one value as 1, 1.0 or true.
std::optional<std::uint32_t> index_of_value(const Knob& knob, const Value& value) {
  auto found = std::ranges::find(knob.values, value);
  if (const auto number = as_number(value); number && found == knob.values.end()) {
    found = std::ranges::find_if(knob.values, [&](const Value& v) { return as_number(v) == number; });
  }
  if (found == knob.values.end()) return std::nullopt;
  return found - knob.values.begin();
}

std::uint32_t index_of_closest(const Knob& knob, const Value& value) {
  if (const auto exact = index_of_value(knob, value)) return *exact;
  const auto wanted = as_number(value);
  std::uint32_t closest = knob.initial;
  double least = INFINITY;
  for (std::uint32_t i = 0; wanted && i < knob.values.size(); ++i) {
    const auto offered = as_number(knob.values[i]);
    // asinh compares sizes by their ratio, and still takes zero and negative numbers.
    const double distance = offered ? std::abs(std::asinh(*offered) - std::asinh(*wanted)) : INFINITY;
    if (distance < least) {
      least = distance;
      closest = i;
    }
  }
  return closest;
}

}  // namespace

std::size_t PointHash::operator()(const Point& point) const {
  std::uint64_t hash = 0;
  for (const std::uint32_t index : point) {
    hash = (hash + index + 1) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  return hash;
}

Space::Space(std::vector<Knob> knobs, std::vector<Constraint> constraints)
    : knobs_(std::move(knobs)), constraints_(std::move(constraints)) {
  std::set<std::string> names;
  for (const Knob& knob : knobs_) {
    if (!names.insert(knob.name).second) bad_input("two knobs are named '{}'", knob.name);
    if (knob.values.empty()) bad_input("knob '{}' has no values", knob.name);
    if (knob.initial >= knob.values.size()) bad_input("the default of knob '{}' is not a value", knob.name);
    std::set<Value> seen;
    for (const Value& value : knob.values) {
      if (!std::isfinite(as_number(value).value_or(0))) bad_input("knob '{}' is not finite", knob.name);
      if (!seen.insert(value).second) bad_input("knob '{}' lists {} twice", knob.name, to_text(value));
    }
  }
}

Space Space::of_points(std::vector<Knob> knobs, std::vector<Point> points) {
  auto members = std::make_shared<const PointSet>(points.begin(), points.end());
  Space space(std::move(knobs), {[members](const Point& point) { return members->contains(point); }});
  space.listed_ = std::make_shared<const std::vector<Point>>(std::move(points));
  return space;
}

double Space::size() const {
  double size = 1;
  for (const Knob& knob : knobs_) size *= static_cast<double>(knob.values.size());
  return size;
}

bool Space::allows(const Point& point) const {
  return std::ranges::all_of(constraints_, [&](const Constraint& holds) { return holds(point); });
}

int Space::violations(const Point& point) const {
  return std::ranges::count_if(constraints_, [&](const Constraint& holds) { return !holds(point); });
}

bool Space::advance(Point& point) const {
  for (const KnobKind kind : {KnobKind::Tiling, KnobKind::Variant}) {
    for (std::size_t k = knobs_.size(); k-- > 0;) {
      if (knobs_[k].kind != kind) continue;
      if (++point[k] < knobs_[k].values.size()) return true;
      point[k] = 0;
    }
  }
  return false;
}

Point Space::default_point() const {
  Point point;
  point.reserve(knobs_.size());
  for (const Knob& knob : knobs_) point.push_back(knob.initial);
  return point;
}

Config Space::config(const Point& point) const {
  Config config;
  for (std::size_t k = 0; k < knobs_.size(); ++k) config[knobs_[k].name] = knobs_[k].values[point[k]];
  return config;
}

std::optional<Point> Space::point(const Config& config) const {
  Point point;
  for (const Knob& knob : knobs_) {
    const auto given = config.find(knob.name);
    const auto index = given == config.end() ? std::nullopt : index_of_value(knob, given->second);
    if (!index) return std::nullopt;
    point.push_back(*index);
  }
  return point;
}

Point Space::nearest_point(const Config& config) const {
  Point point;
  for (const Knob& knob : knobs_) {
    const auto given = config.find(knob.name);
    point.push_back(given == config.end() ? knob.initial : index_of_closest(knob, given->second));
  }
  return point;
}

Point Space::canonical(Point point) const {
  if (!guide_.knobs_in_use) return point;
  Point structure;
  structure.reserve(guide_.structural_knobs.size());
  for (const std::size_t k : guide_.structural_knobs) structure.push_back(point[k]);
  auto found = knobs_in_use_.find(structure);
  if (found == knobs_in_use_.end())
    found = knobs_in_use_.emplace(structure, guide_.knobs_in_use(point)).first;
  for (std::size_t k = 0; k < point.size(); ++k) {
    if (!found->second[k]) point[k] = knobs_[k].initial;
  }
  return point;
}

Point Space::variant_of(Point point) const {
  for (std::size_t k = 0; k < knobs_.size(); ++k) {
    if (knobs_[k].kind == KnobKind::Tiling) point[k] = knobs_[k].initial;
  }
  return point;
}

std::vector<std::uint32_t> ascending_order(const Knob& knob) {
  std::vector<std::uint32_t> order(knob.values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](std::uint32_t i) { return as_number(knob.values[i]).value_or(INFINITY); });
  return order;
}

std::optional<double> as_number(const Value& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return static_cast<double>(*integer);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
  return std::nullopt;
}

std::string to_text(const Value& value) {
  return std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
}

std::string to_text(const Config& config) {
  std::string text;
  for (const auto& [name, value] : config) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, to_text(value));
  }
  return text;
}

nlohmann::json value_to_json(const Value& value) {
  return std::visit([](const auto& held) { return nlohmann::json(held); }, value);
}

Value value_from_json(const nlohmann::json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number()) return value.get<double>();
  return value.is_string() ? value.get<std::string>() : value.dump();
}

nlohmann::json config_to_json(const Config& config) {
  auto object = nlohmann::json::object();
  for (const auto& [name, value] : config) object[name] = value_to_json(value);
  return object;
}

Config config_from_json(const nlohmann::json& object) {
  if (!object.is_object()) bad_input("a config must be a JSON object, not {}", object.type_name());
  Config config;
  for (const auto& [name, value] : object.items()) config[name] = value_from_json(value);
  return config;
}

}  // namespace autotune::tuner

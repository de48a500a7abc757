// The configs that a search may try. A space is described, never listed, so it may be of any size.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <unordered_set>
#include <variant>
#include <vector>

namespace autotune::tuner {

using Value = std::variant<std::int64_t, double, bool, std::string>;
using Config = std::map<std::string, Value>;

// A config as the index of each knob's value, in the space's order of knobs.
using Point = std::vector<std::uint32_t>;

struct PointHash {
  std::size_t operator()(const Point& point) const;
};

using PointSet = std::unordered_set<Point, PointHash>;

enum class KnobKind {
  Variant,  // changing it costs a compile
  Tiling,   // changing it is free
};

struct Knob {
  std::string name;
  KnobKind kind = KnobKind::Variant;
  std::vector<Value> values;  // distinct, in any order
  std::uint32_t initial = 0;  // the index of the default
};

using Constraint = std::function<bool(const Point&)>;

// What the maker of a space knows about it. A strategy may use it, and every point stays allowed.
struct Guide {
  std::vector<Point> openings;                // unlike one another, and each worth an early trial
  std::vector<std::size_t> structural_knobs;  // those that set the openings apart
  // For each knob, whether it makes a difference in a point's structure. May be empty.
  std::function<std::vector<bool>(const Point&)> knobs_in_use;
};

class Space {
 public:
  Space() = default;
  // Throws BadInput for a repeated name or value, or a knob with no values.
  explicit Space(std::vector<Knob> knobs, std::vector<Constraint> constraints = {});
  // A space that allows these distinct points and no others.
  static Space of_points(std::vector<Knob> knobs, std::vector<Point> points);

  const std::vector<Knob>& knobs() const { return knobs_; }
  double size() const;  // before the constraints
  bool allows(const Point& point) const;
  int violations(const Point& point) const;  // how many constraints it breaks
  Point default_point() const;
  const std::vector<Point>* listed() const { return listed_.get(); }  // null unless made by of_points

  void set_guide(Guide guide) { guide_ = std::move(guide); }
  const Guide& guide() const { return guide_; }
  // Resets the knobs that make no difference at the point, so that equal kernels are tried once.
  Point canonical(Point point) const;

  // Steps to the next point, allowed or not, tiling knobs fastest. False on wrapping round to all zeros.
  bool advance(Point& point) const;

  Config config(const Point& point) const;
  // Nothing if the config lacks a knob, or has a value that its knob does not offer.
  std::optional<Point> point(const Config& config) const;
  // For a config of another space: each knob takes its closest value, or its default if the config lacks it.
  Point nearest_point(const Config& config) const;
  // The point with every tiling knob at its default. Points that agree on it share a compile.
  Point variant_of(Point point) const;

 private:
  std::vector<Knob> knobs_;
  std::vector<Constraint> constraints_;
  std::shared_ptr<const std::vector<Point>> listed_;
  Guide guide_;
  mutable std::map<Point, std::vector<bool>> knobs_in_use_;  // by the structural knobs' values
};

// The indices of a knob's values, with numbers in ascending order before any strings.
std::vector<std::uint32_t> ascending_order(const Knob& knob);

std::optional<double> as_number(const Value& value);  // a bool is 0 or 1
std::string to_text(const Value& value);              // 4, 0.5, true, rows
std::string to_text(const Config& config);            // BLOCK=256 UNROLL=4
nlohmann::json value_to_json(const Value& value);
Value value_from_json(const nlohmann::json& value);  // a list or an object becomes its JSON text
nlohmann::json config_to_json(const Config& config);
Config config_from_json(const nlohmann::json& object);

}  // namespace autotune::tuner

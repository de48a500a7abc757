#include "tuner/model/encoding.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace autotune::tuner {
namespace {

std::uint64_t whole_size(const Value& value) {
  const double number = as_number(value).value_or(0);
  return number >= 1 && number < 1e18 && number == std::floor(number) ? static_cast<std::uint64_t>(number)
                                                                      : 0;
}

std::vector<float> scaled_to_unit(std::vector<float> values) {
  const auto [least, most] = std::ranges::minmax(values);
  for (float& value : values) value = most == least ? 0 : (value - least) / (most - least);
  return values;
}

}  // namespace

Encoding::Encoding(const Space& space) {
  for (std::size_t k = 0; k < space.knobs().size(); ++k) {
    const Knob& knob = space.knobs()[k];
    const std::vector<std::uint32_t> order = ascending_order(knob);
    std::vector<float> places(order.size());
    for (std::size_t place = 0; place < order.size(); ++place) places[order[place]] = place;
    if (!std::ranges::all_of(knob.values, [](const Value& value) { return as_number(value).has_value(); })) {
      add_unless_redundant({k, places});
      continue;
    }
    add_unless_redundant({k, scaled_to_unit(places)});
    if (order.size() == 2) continue;
    // Hardware comes in powers of two: 64 may behave more like 128 than like 80, and 96 more like 160.
    std::vector<float> is_power;
    std::vector<float> alignment;
    for (const Value& value : knob.values) {
      const std::uint64_t size = whole_size(value);
      is_power.push_back(std::has_single_bit(size));
      alignment.push_back(size == 0 ? 0 : std::countr_zero(size));
    }
    add_unless_redundant({k, is_power});
    if (order.size() > 4 && std::ranges::count(is_power, 0) > 1)
      add_unless_redundant({k, scaled_to_unit(alignment)});
  }
}

void Encoding::add_unless_redundant(Feature feature) {
  if (std::ranges::min(feature.by_value) != std::ranges::max(feature.by_value))
    features_.push_back(std::move(feature));
}

std::vector<float> Encoding::encode(const Point& point) const {
  std::vector<float> values;
  values.reserve(features_.size());
  for (const Feature& feature : features_) values.push_back(feature.by_value[point[feature.knob]]);
  return values;
}

}  // namespace autotune::tuner

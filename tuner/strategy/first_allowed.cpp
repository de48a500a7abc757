#include "tuner/strategy/first_allowed.h"

#include <algorithm>
#include <set>

#include "tuner/strategy/untried.h"

namespace autotune::tuner {
namespace {

constexpr int kEffortInOrder = 2'000'000;

struct Walk {
  std::optional<Point> found;
  bool gave_up = false;
};

// Depth first. When a knob runs out of values, it jumps back to the latest knob that had a part in that,
// since changing one in between would not help.
Walk walk_in_order(const std::vector<Knob>& knobs, const std::vector<Constraint>& constraints,
                   std::span<const std::vector<std::size_t>> knobs_read) {
  Point point(knobs.size());
  std::vector<std::vector<std::size_t>> settled_by(knobs.size());
  for (std::size_t c = 0; c < constraints.size(); ++c) {
    if (!knobs_read[c].empty()) {
      settled_by[knobs_read[c].back()].push_back(c);
    } else if (!constraints[c](point)) {
      return {};
    }
  }
  std::vector<std::set<std::size_t>> culprits(knobs.size());
  std::size_t k = 0;
  for (int effort = kEffortInOrder; k < knobs.size(); --effort) {
    if (effort == 0) return {.gave_up = true};
    const auto broken =
        std::ranges::find_if(settled_by[k], [&](std::size_t c) { return !constraints[c](point); });
    if (broken == settled_by[k].end()) {
      ++k;
      continue;
    }
    culprits[k].insert(knobs_read[*broken].begin(), knobs_read[*broken].end() - 1);
    while (++point[k] == knobs[k].values.size()) {
      if (culprits[k].empty()) return {};
      const std::size_t latest = *culprits[k].rbegin();
      culprits[latest].insert(culprits[k].begin(), std::prev(culprits[k].end()));
      for (; k > latest; --k) {
        point[k] = 0;
        culprits[k].clear();
      }
    }
  }
  return {point};
}

void move_to_earlier_values(const Space& space, Point& point) {
  for (bool moved = true; moved;) {
    moved = false;
    for (std::uint32_t& index : point) {
      const std::uint32_t before = index;
      index = 0;
      while (index < before && !space.allows(point)) ++index;
      moved |= index < before;
    }
  }
}

}  // namespace

std::optional<Point> first_allowed(const std::vector<Knob>& knobs, const std::vector<Constraint>& constraints,
                                   std::span<const std::vector<std::size_t>> knobs_read) {
  if (Walk walk = walk_in_order(knobs, constraints, knobs_read); !walk.gave_up) return std::move(walk.found);
  const Space space(knobs, constraints);
  Random random(0);
  std::optional<Point> point = Untried(space).draw(random);
  if (point) move_to_earlier_values(space, *point);
  return point;
}

}  // namespace autotune::tuner

// Keeps a search to the structures that its space opens with, and then to those that stay near the best.
#pragma once

#include "tuner/space/random.h"
#include "tuner/space/space.h"

namespace autotune::tuner {

// With no structural knobs, every point is in the race.
class StructureRace {
 public:
  explicit StructureRace(const Space& space);

  void note_result(const Point& point, double time_ns);
  bool is_in(const Point& point) const;
  // The point, or else one like it with the structure of a random runner.
  Point into_race(Point point, Random& random) const;

 private:
  struct Runner {
    Point opening;
    double best_ns;
  };

  bool shares_structure(const Point& a, const Point& b) const;
  bool is_running(const Runner& runner) const;

  const std::vector<std::size_t>& knobs_;
  std::vector<Runner> runners_;
  double best_ns_;
};

}  // namespace autotune::tuner

// The allowed points that a search has not yet taken. Small spaces are listed, and large ones sampled.
#pragma once

#include <optional>
#include <vector>

#include "tuner/space/random.h"
#include "tuner/space/space.h"

namespace autotune::tuner {

class Untried {
 public:
  explicit Untried(const Space& space);

  bool contains(const Point& point) const { return !taken_.contains(point) && space_.allows(point); }
  void remove(const Point& point);

  // Every allowed point, taken or not; null if the space is too large to list.
  const std::vector<Point>* listed() const;

  // A random one. Nothing if none is left, or if a long hunt finds none.
  std::optional<Point> draw(Random& random);
  // The same, but it gives up once it has tested `effort` points, and takes those off `effort`.
  std::optional<Point> draw_within(Random& random, int& effort);

  std::size_t taken() const { return allowed_taken_.size(); }
  bool is_known_empty() const;

 private:
  std::optional<Point> draw_listed(Random& random);
  std::optional<Point> repair(Point point, Random& random, int& effort) const;
  std::optional<Point> scan();

  const Space& space_;
  PointSet taken_;
  std::vector<Point> allowed_taken_;
  std::optional<std::vector<Point>> enumerated_;
  std::vector<std::uint32_t> undrawn_;  // indices into listed(); taken ones are dropped when drawn
  Point scan_cursor_;
  bool scanned_all_ = false;
};

// Gives one knob another value, at random.
void mutate(const Space& space, Point& point, Random& random);

}  // namespace autotune::tuner

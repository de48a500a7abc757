// Turns a point into the numbers that the model measures distance by.
#pragma once

#include <vector>

#include "tuner/space/space.h"

namespace autotune::tuner {

// Two values of a feature differ by at most 1, except for strings, where the model counts any difference
// as 1.
class Encoding {
 public:
  explicit Encoding(const Space& space);

  std::size_t size() const { return features_.size(); }
  std::vector<float> encode(const Point& point) const;

 private:
  struct Feature {
    std::size_t knob;
    std::vector<float> by_value;
  };

  void add_unless_redundant(Feature feature);

  std::vector<Feature> features_;
};

}  // namespace autotune::tuner

// What another search says about the points of this one.
#pragma once

#include <unordered_map>
#include <vector>

#include "tuner/model/covariance.h"
#include "tuner/model/encoding.h"
#include "tuner/space/random.h"
#include "tuner/space/trial.h"

namespace autotune::tuner {

class Hint {
 public:
  Hint(const Space& space, const Encoding& encoding, const Prior& prior, Random& random);

  bool is_empty() const { return leaders_.empty(); }
  const std::vector<Point>& leaders() const { return leaders_; }  // its fastest allowed points, best first

  // How slow the point was there, or would have been: near -1 for the best, and 0 on average.
  float slowness(const Point& point, const Features& features) const;

 private:
  std::unordered_map<Point, float, PointHash> known_;
  std::vector<Point> leaders_;
  // A regression over some of the known points, for the unknown ones.
  Covariance covariance_;
  std::vector<float> support_;  // blocks of kLanes points
  std::vector<float> coefficients_;
};

}  // namespace autotune::tuner

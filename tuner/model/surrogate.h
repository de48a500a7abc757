// Learns from the trials which of a pool of candidates promise the most.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "tuner/model/encoding.h"
#include "tuner/model/gaussian_process.h"
#include "tuner/model/hint.h"

namespace autotune::tuner {

class Surrogate {
 public:
  Surrogate(const Space& space, std::span<const Prior> priors, Random& random);

  const std::vector<Hint>& hints() const { return hints_; }

  void note_started(const Point& point);
  void note_result(const Point& point, double time_ns);  // NaN is a failure
  std::size_t started() const { return records_.size(); }
  std::vector<Point> fastest(std::size_t count) const;

  void place_candidates(std::span<const std::size_t> slots, std::span<const Point> points);
  // The expected improvement of each slot of the pool.
  std::vector<double> promise();

 private:
  struct Record {
    Point point;
    Features features;
    bool is_done = false;
    double time_ns = NAN;
  };

  Features features_of(const Point& point) const;
  double hinted_mean(const Features& features) const;
  std::vector<double> targets(std::span<const std::size_t> records) const;
  std::vector<std::size_t> representative_records(std::size_t count);
  void rebuild();

  Random& random_;
  Encoding encoding_;
  std::vector<Hint> hints_;
  std::vector<Record> records_;
  std::unordered_map<Point, std::size_t, PointHash> record_of_;
  std::vector<Features> candidates_;

  GaussianProcess process_;
  std::vector<std::size_t> modelled_;  // the record behind each of the process's points
  std::size_t considered_ = 0;         // records before this one are modelled, or were left out
  std::size_t next_rebuild_;
};

}  // namespace autotune::tuner

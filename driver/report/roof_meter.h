// Times what a roofline needs: a kernel beside its floor, and the machine's peak.
#pragma once

#include <chrono>
#include <map>

#include "driver/op/op.h"
#include "driver/report/entries.h"
#include "driver/workload/workload.h"

namespace autotune::driver::report {

class RoofMeter {
 public:
  // `seconds` is for all its calls together, waits for the machine included.
  RoofMeter(const Settings& settings, double seconds);

  // Where it cannot time them, the roofline has only the op's work, and says why. Throws only Interrupted.
  Roofline measure(const Workload& op, Settings as_tuned, const StoredBuild& build, const TuneResult& result);

 private:
  std::string why_not(const Workload& op, const Settings& as_tuned, const StoredBuild& build,
                      const TuneResult& result) const;
  double peak_gflops(const Settings& settings);

  Cancelled cancelled_;
  bool wanted_;
  std::chrono::duration<double> left_;
  std::map<std::pair<std::string, int>, double> peaks_;  // by target and threads
};

}  // namespace autotune::driver::report

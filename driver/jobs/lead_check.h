// Whether committed kernels are still faster than the default, as they were when they were tuned.
#pragma once

#include <functional>

#include "driver/jobs/bench.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

// A gain is the default's time over the kernel's.
struct Lead {
  enum class Verdict {
    Kept,
    Lost,
    None,  // the default won or failed, or no search has finished: there is no lead to lose
  };

  TuneResult committed;
  Verdict verdict = Verdict::None;
  double logged_gain = NAN;
  double time_ns = NAN;
  double default_ns = NAN;
  double gain = NAN;
  double low_gain = NAN;  // a 95% interval
  double high_gain = NAN;
};

// Lost if next to nothing is left of the lead, and noise cannot explain the fall.
Lead::Verdict judge_lead(double logged_gain, double gain, double high_gain);

// Verifies and times each committed bucket of the op that runs here, with the threads that it was tuned for.
// A target or threads in the settings, and `options.dims`, narrow that. Throws WorkFailed if there is none.
void check_leads(const Workload& workload, const Settings& settings, const BenchOptions& options,
                 const std::function<void(const Lead&)>& on_lead);

}  // namespace autotune::driver

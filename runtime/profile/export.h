// A recording's files.
#pragma once

#include <span>
#include <string>

#include "runtime/profile/recording.h"
#include "runtime/store/demand.h"

namespace autotune::profile {

// A path for files to start with that no other profile has, in this process or another.
std::string claim_stem(const Options& options);

// Finishes the recording and writes its files. Throws Unavailable.
void write_recording(Recording& recording);
// The same, but a failure also leaves an error file. Returns their stem.
std::string export_recording(Recording& recording);

// In Chrome's trace event format.
std::string write_trace(const Recording& recording);

struct Summaries {
  std::string text, csv, json;
};
Summaries write_summaries(const Recording& recording, std::span<const Demand> pending);

struct BusyTime {
  std::int64_t kernels_ns = 0;    // while at least one kernel ran
  std::int64_t with_gaps_ns = 0;  // from each step's first kernel to its last
};
// A kernel belongs to the step in which it was asked for.
BusyTime busy_time(std::span<const KernelRun> runs, std::span<const std::int64_t> step_ends);

}  // namespace autotune::profile

// Adds a recorded search to a log.
#pragma once

#include "tuner/log/log.h"
#include "tuner/recorded/recording.h"

namespace autotune::tuner {

// Returns how many of its trials were new. A file names no runs, so a trial is known by its stage, config and
// result; and a recording with no key gets one from its trials.
int merge_recordings(Log& log, std::vector<Recording> recordings);

}  // namespace autotune::tuner

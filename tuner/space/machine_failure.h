// Tells the failures that say nothing about a config from those that do.
#pragma once

#include "tuner/space/problem.h"

namespace autotune::tuner {

// How often to try what the machine makes fail, before that is logged.
inline constexpr int kAttemptsOnFailingMachine = 3;

// Whether a process was killed from outside, or a compiler lacked memory or room. It goes by the message,
// since that is what a log keeps.
bool is_machines_failure(const Verdict& verdict);

// The message of a correct trial, most of whose timings lost their cores. Its time must steer nothing.
inline constexpr std::string_view kStarvedMessage = "it lost its cores to other work while it was timed";
inline bool was_starved(const Verdict& verdict) { return verdict.ok() && verdict.message == kStarvedMessage; }

}  // namespace autotune::tuner

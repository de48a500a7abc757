// A check on the default config of a user's kernel, where it stands in for a reference.
#pragma once

#include "driver/measure/verifier.h"

namespace autotune::driver {

// Runs a sample of the other configs. Throws WorkFailed if most agree with each other and not with the
// default. Does nothing for an op that has a reference.
// Returns the configs that it has compiled to ask.
std::vector<tuner::Config> require_default_is_not_outvoted(Builder& builder, Verifier& verifier);

}  // namespace autotune::driver

// Stops the kernels that fail a check from serving.
#pragma once

#include "driver/measure/verifier.h"

namespace autotune::driver {

// Withdraws those of `kernels` that failed and that the store holds. The ranks that would serve in
// their place must then pass too. Returns whether any was withdrawn. Throws Unavailable if the store cannot
// be written.
bool withdraw_failures(Builder& builder, const SymbolValues& sizes, Verifier& verifier,
                       std::span<const Built> kernels, std::span<const Finding> findings);

}  // namespace autotune::driver

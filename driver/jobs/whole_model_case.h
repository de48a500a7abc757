// What a whole model's outputs are held to: a tolerance, since after many layers derived bounds accept
// anything.
#pragma once

#include "driver/jobs/check.h"
#include "driver/op/oracle.h"

namespace autotune::driver {

// Round the caller's outputs, or else the reference's. Throws BadInput.
Case whole_model_case(const Op& model, const SymbolValues& sizes, std::vector<Tensor> inputs,
                      const CheckOptions& options);

}  // namespace autotune::driver

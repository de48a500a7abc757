// Tells kernels of this generator from those of any other.
#pragma once

namespace autotune::driver {

// A hash of the generator's own sources, taken when the tool was built.
const char* generator_identity();

}  // namespace autotune::driver

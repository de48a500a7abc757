// The data on which a user's kernel is tuned.
#pragma once

#include "driver/spec/bound_kernel.h"
#include "runtime/base/tensor.h"

namespace autotune::driver {

// A tensor of the buffer's dtype and shape, as `fill` says. Throws BadInput.
Tensor fill_tensor(const BoundKernel& kernel, const Buffer& buffer, const Fill& fill, std::uint64_t seed);

// From $AUTOTUNE_DATA_DIR/CHECKSUM if it is there. Throws BadInput if it is missing, or has changed.
std::string read_pinned_file(const std::string& path, const std::string& checksum);

// Throws BadInput if the file cannot be read.
std::string data_file_checksum(const std::string& path);

}  // namespace autotune::driver

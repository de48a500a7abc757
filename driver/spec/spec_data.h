// The data on which a user's kernel is tuned.
#pragma once

#include "driver/spec/bound_kernel.h"
#include "runtime/base/tensor.h"

namespace autotune::driver {

// How samples differ from the usual ones. A `range` is always kept.
struct Variation {
  double scale = 1;            // of floats
  double largest_outlier = 0;  // if not 0, a few floats are redrawn, up to this magnitude
  bool is_positive = false;
  bool has_wide_integers = false;
  bool changes_given_data = false;  // floats from a `fill` or a `file` shrink, and keep their order and signs
  bool changes_numbers = false;     // those that callers pass, though the spec gives them a `value`
};

// A tensor of the buffer's dtype and shape, as `fill` says. Throws BadInput.
Tensor fill_tensor(const BoundKernel& kernel, const Buffer& buffer, const Fill& fill, std::uint64_t seed,
                   const Variation& variation = {});

// From $AUTOTUNE_DATA_DIR/CHECKSUM if it is there. Throws BadInput if it is missing, or has changed.
std::string read_pinned_file(const std::string& path, const std::string& checksum);

// Throws BadInput if the file cannot be read.
std::string data_file_checksum(const std::string& path);

}  // namespace autotune::driver

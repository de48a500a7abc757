// An op with other dtypes or strides than it was written with.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "driver/op/op.h"

namespace autotune::driver {

// The graph in `text`, with `dtype` for its float inputs; if it has none, for those of its first input's
// dtype. The results' dtypes follow by promotion. Throws BadInput.
std::unique_ptr<Op> with_input_dtype(const Op& original, std::string_view text, const std::string& path,
                                     DType dtype);

enum class Layout {
  Declared,
  Padded,      // a gap after each row
  Transposed,  // column-major
  Spaced,      // a gap after each element
};

// Both throw BadInput.
Layout parse_layout(std::string_view name);
std::unique_ptr<Op> with_layout(const Op& original, Layout layout);

}  // namespace autotune::driver

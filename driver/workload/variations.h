// An op with other dtypes or strides than it was written with.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "driver/workload/read_op.h"

namespace autotune::driver {

// The graph or ONNX model in `bytes`, with `dtype` for its float inputs; if it has none, for those of its
// first input's dtype. The results' dtypes follow by promotion. Throws BadInput.
std::unique_ptr<Workload> with_input_dtype(const Workload& original, std::string_view bytes,
                                           const std::string& path, DType dtype, const GivenInputs& given,
                                           const Dims& dims);

enum class Layout {
  Declared,
  Padded,      // a gap after each row
  Transposed,  // column-major
  Spaced,      // a gap after each element
};

// Both throw BadInput.
Layout parse_layout(std::string_view name);
std::unique_ptr<Workload> with_layout(const Workload& original, Layout layout);

// The text of a kernel spec or a T1 file, as that of a spec with these changes. Throws BadInput.
std::string varied_spec(std::string_view text, const std::string& path, std::optional<DType> dtype,
                        Layout layout);

}  // namespace autotune::driver

// Accepted bounds from expected values and a tolerance, in place of the reference's own.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "codegen/reference/interpreter.h"

namespace autotune::driver {

using ToleranceByDtype = std::map<DType, double>;

// Adds "1e-3", which is for every dtype but bool, or "f16=1e-3,bf16=1e-2". Throws BadInput, naming `option`.
void parse_tolerance(std::string_view option, std::string_view text, ToleranceByDtype& tolerances);

struct Tolerances {
  ToleranceByDtype absolute;
  ToleranceByDtype relative;

  bool given_for(DType dtype) const { return absolute.contains(dtype) || relative.contains(dtype); }
};

double usual_relative_tolerance(DType dtype);
// Of the elements that are finite and not 0; 0 if there are none.
double median_magnitude(const Tensor& tensor);

// Accepts |x - value| <= atol + rtol * |value|; an infinity or NaN accepts only itself. `value` may be of any
// dtype. With no tolerance given, two correct answers may also differ by the width of `reference`.
codegen::Expected bounds_around(Tensor value, const codegen::Expected& reference,
                                const Tolerances& tolerances);

}  // namespace autotune::driver

// How far the output of a user's kernel may be from its reference's.
#pragma once

#include "driver/spec/spec_reference.h"

namespace autotune::driver {

// `terms` is about how many input elements go into each of the output's.
codegen::Expected first_case_bounds(Answer answer, double terms, const Tolerance& tolerance);

// The first case settles the last digits. The others look for gross faults, on data for which right programs
// differ by more.
struct FurtherCaseSlack {
  double first_magnitude = 0;  // the median of this output in the first case
  bool is_like_first = false;  // other data of the same kind
  bool has_outliers = false;   // whose rounding errors may reach any element, as in an FFT
};
codegen::Expected further_case_bounds(Answer answer, double terms, const Tolerance& tolerance,
                                      const FurtherCaseSlack& slack);

// Makes `bounds` accept what `others` do too.
void widen(codegen::Expected& bounds, const codegen::Expected& others);

}  // namespace autotune::driver

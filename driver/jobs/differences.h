// How an output differs from what was expected, element by element.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "codegen/reference/interpreter.h"

namespace autotune::driver {

struct Mismatch {
  std::vector<std::int64_t> index;
  std::string actual;  // exact, which a double is not for an i64
  std::string expected;
  double delta = 0;  // actual - expected
};

// Of the values that are not NaN; low is above high if there are none.
struct ValueRange {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
  std::int64_t nans = 0;
};

struct Differences {
  std::string output;
  std::int64_t elements = 0;
  std::int64_t mismatches = 0;
  std::vector<Mismatch> listed;        // the first ones
  ValueRange actual, expected, delta;  // over all elements
};

// `expected.value` must be filled in.
Differences find_differences(std::string output, const Tensor& actual, const codegen::Expected& expected,
                             std::size_t most_listed);

}  // namespace autotune::driver

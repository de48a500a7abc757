#include "driver/jobs/differences.h"

#include <algorithm>
#include <cmath>

#include "codegen/reference/compare.h"

namespace autotune::driver {
namespace {

void include_in(ValueRange& range, double value) {
  if (std::isnan(value)) {
    ++range.nans;
  } else {
    range = {std::min(range.low, value), std::max(range.high, value), range.nans};
  }
}

}  // namespace

Differences find_differences(std::string output, const Tensor& actual, const codegen::Expected& expected,
                             std::size_t most_listed) {
  Differences found{std::move(output), actual.count()};
  const void* answers = actual.bytes.data();
  const void* values = expected.value.bytes.data();
  for (std::int64_t i = 0; i < found.elements; ++i) {
    const double answer = codegen::element_value(actual.dtype, answers, i);
    const double value = codegen::element_value(expected.value.dtype, values, i);
    const double delta = answer == value || (std::isnan(answer) && std::isnan(value)) ? 0 : answer - value;
    include_in(found.actual, answer);
    include_in(found.expected, value);
    include_in(found.delta, delta);
    if (codegen::accepts(codegen::accepted(expected), i, answers, i)) continue;
    if (++found.mismatches > most_listed) continue;
    found.listed.push_back({codegen::index_at(actual.shape, i),
                            codegen::element_text(actual.dtype, answers, i),
                            codegen::element_text(expected.value.dtype, values, i), delta});
  }
  return found;
}

}  // namespace autotune::driver

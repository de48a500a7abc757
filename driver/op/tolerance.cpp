#include "driver/op/tolerance.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "codegen/reference/compare.h"
#include "codegen/reference/element_types.h"
#include "codegen/reference/elements.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

namespace reference = codegen::reference;

double value_at(const Tensor& tensor, std::int64_t i) {
  return codegen::element_value(tensor.dtype, tensor.bytes.data(), i);
}

// The value of T that is nearest to `edge` without being farther from `centre`, or else the nearest to
// `centre`.
template <typename T>
T float_bound(double centre, double edge) {
  auto bound = static_cast<T>(edge);
  const auto rounded = static_cast<double>(bound);
  if (!(std::fabs(rounded - centre) > std::fabs(edge - centre)) ||
      rounded == static_cast<double>(static_cast<T>(centre))) {
    return bound;
  }
  if constexpr (std::is_floating_point_v<T>) {
    return std::nextafter(bound, static_cast<T>(centre));
  } else {
    bound.bits += std::fabs(rounded) > std::fabs(edge) ? -1 : 1;
    return bound;
  }
}

// Empty, with low above high, if no integer of the dtype is that near.
reference::Whole whole_bounds(DType dtype, long double centre, long double reach) {
  const reference::Whole range = reference::whole_range(dtype);
  const long double low = std::max<long double>(std::ceil(centre - reach), range.low);
  const long double high = std::min<long double>(std::floor(centre + reach), range.high);
  if (!(low <= high)) return {1, 0};
  return {static_cast<std::int64_t>(low), static_cast<std::int64_t>(high)};
}

}  // namespace

double usual_relative_tolerance(DType dtype) {
  constexpr double kOfFloats[] = {1e-12, 1e-5, 2e-3, 1.6e-2};  // in the order of DType
  return is_float(dtype) ? kOfFloats[static_cast<int>(dtype)] : 0;
}

double median_magnitude(const Tensor& tensor) {
  constexpr std::int64_t kLooks = 4099;
  std::vector<double> magnitudes;
  for (std::int64_t i = 0; i < tensor.count(); i += 1 + tensor.count() / kLooks) {
    const double magnitude = std::fabs(value_at(tensor, i));
    if (magnitude > 0 && std::isfinite(magnitude)) magnitudes.push_back(magnitude);
  }
  std::ranges::sort(magnitudes);
  return magnitudes.empty() ? 0 : magnitudes[(magnitudes.size() - 1) / 2];
}

void parse_tolerance(std::string_view option, std::string_view text, ToleranceByDtype& tolerances) {
  for (std::size_t start = 0; start <= text.size();) {
    const std::string_view word = text.substr(start, text.find(',', start) - start);
    start += word.size() + 1;
    const std::size_t equals = word.find('=');
    const std::string_view digits = word.substr(equals + 1);
    const std::optional<DType> dtype = parse_dtype(word.substr(0, equals));
    double number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(number) ||
        number < 0 || (equals != std::string_view::npos && !dtype)) {
      bad_input("--{} takes a number of 0 or more, or a list such as f16=1e-3,bf16=1e-2, not {}", option,
                quote_name(text));
    }
    if (dtype) tolerances[*dtype] = number;
    for (int type = 0; !dtype && type < kDTypeCount; ++type) {
      if (static_cast<DType>(type) != DType::Bool) tolerances[static_cast<DType>(type)] = number;
    }
  }
}

codegen::Expected bounds_around(Tensor value, const codegen::Expected& reference,
                                const Tolerances& tolerances) {
  const DType dtype = reference.low.dtype;
  const auto given = [&](const ToleranceByDtype& table, double fallback) {
    return table.contains(dtype) ? table.at(dtype) : fallback;
  };
  const double relative = given(tolerances.relative, usual_relative_tolerance(dtype));
  // It follows the output's magnitude: a fixed one would pass a wide softmax of zeros.
  const double absolute = given(
      tolerances.absolute, std::min(relative, usual_relative_tolerance(dtype)) * median_magnitude(value));

  codegen::Expected bounds{reference.low, reference.high, std::move(value)};
  const void* values = bounds.value.bytes.data();
  reference::with_element_type(dtype, [&]<typename T>(T) {
    for (std::int64_t i = 0; i < bounds.value.count(); ++i) {
      const double centre = value_at(bounds.value, i);
      const double width =
          tolerances.given_for(dtype) ? 0 : value_at(reference.high, i) - value_at(reference.low, i);
      const double reach = std::isfinite(centre)
                               ? absolute + relative * std::fabs(centre) + (std::isfinite(width) ? width : 0)
                               : 0;
      if constexpr (std::is_integral_v<T>) {
        // A double does not hold every i64.
        const long double exact =
            bounds.value.dtype == DType::I64
                ? static_cast<long double>(reference::read_element<std::int64_t>(values, i))
                : centre;
        const reference::Whole span = whole_bounds(dtype, exact, reach);
        reference::write_element(bounds.low.bytes.data(), i, static_cast<T>(span.low));
        reference::write_element(bounds.high.bytes.data(), i, static_cast<T>(span.high));
      } else {
        reference::write_element(bounds.low.bytes.data(), i, float_bound<T>(centre, centre - reach));
        reference::write_element(bounds.high.bytes.data(), i, float_bound<T>(centre, centre + reach));
      }
    }
  });
  return bounds;
}

}  // namespace autotune::driver

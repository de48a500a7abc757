#include "driver/spec/spec_bounds.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "codegen/reference/compare.h"
#include "codegen/reference/element_types.h"
#include "codegen/reference/elements.h"
#include "driver/op/tolerance.h"

namespace autotune::driver {
namespace {

constexpr double kNoiseMargin = 16;
// Shares of an element's size. With no ceiling, a kernel that amplifies its roundings would accept anything.
constexpr double kNoiseCeiling = 1e-3;
constexpr double kLooseCeiling = 1e-2;
constexpr double kFurtherLooseness = 10;  // over the usual tolerance of f32 and f64
constexpr double kRoundingsOfOutlier = 32;

double number_at(const Tensor& tensor, std::int64_t i) {
  return codegen::element_value(tensor.dtype, tensor.bytes.data(), i);
}

double roundoff_of(DType dtype) {
  return dtype == DType::F64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

float median_of(const std::vector<float>& values) {
  constexpr std::size_t kLooks = 4099;
  std::vector<float> looked;
  for (std::size_t i = 0; i < values.size(); i += 1 + values.size() / kLooks) looked.push_back(values[i]);
  std::ranges::sort(looked);
  return looked.empty() ? 0 : looked[(looked.size() - 1) / 2];
}

// Of the elements that are written and finite. The others become 0, so that they set no scale.
struct Magnitudes {
  explicit Magnitudes(Answer& answer) {
    const int bytes = byte_size(answer.value.dtype);
    double finite = 0;
    for (std::int64_t i = 0, count = answer.value.count(); i < count; ++i) {
      if (!answer.unwritten.empty() && answer.unwritten[i]) {
        std::memset(&answer.value.bytes[i * bytes], 0, bytes);
      } else if (const double size = std::fabs(number_at(answer.value, i)); std::isfinite(size)) {
        mean += (size - mean) / ++finite;
        largest = std::max(largest, size);
      }
    }
    median = median_magnitude(answer.value);
  }

  double median = 0, mean = 0, largest = 0;
};

// Within the usual tolerance of the dtype, and width(magnitude, noise) more.
template <typename Width>
codegen::Expected bounds_with(Answer answer, Width width) {
  const DType dtype = answer.value.dtype;
  const float usual_noise = is_float(dtype) ? median_of(answer.noise) : 0;
  codegen::Expected slack{codegen::reference::make_tensor(dtype, answer.value.shape),
                          codegen::reference::make_tensor(dtype, answer.value.shape)};
  codegen::reference::with_element_type(dtype, [&]<typename T>(T) {
    const double widest = std::is_integral_v<T> ? std::ldexp(1.0, 8 * sizeof(T) - 2) : INFINITY;
    for (std::int64_t i = 0, count = answer.value.count(); i < count; ++i) {
      const double noise = answer.noise.empty() ? 0 : std::max(answer.noise[i], usual_noise);
      const double size = std::fabs(number_at(answer.value, i));
      codegen::reference::write_element(slack.high.bytes.data(), i,
                                        static_cast<T>(std::min(width(size, noise), widest)));
    }
  });
  return bounds_around(std::move(answer.value), slack, {});
}

codegen::Expected given_bounds(const Tensor& value, const Tolerance& tolerance) {
  const auto within = [&](std::optional<double> absolute, std::optional<double> relative) {
    Tolerances given;
    if (absolute) given.absolute[value.dtype] = *absolute;
    if (relative) given.relative[value.dtype] = *relative;
    return bounds_around(value, {value, value}, given);
  };
  // No element's error can pass the total.
  const bool has_only_total = !tolerance.absolute && !tolerance.relative;
  codegen::Expected bounds = tolerance.total && has_only_total
                                 ? within(tolerance.total, 0)
                                 : within(tolerance.absolute, tolerance.relative);
  if (tolerance.negligible) widen(bounds, within(tolerance.negligible, 0));
  return bounds;
}

}  // namespace

codegen::Expected first_case_bounds(Answer answer, double terms, const Tolerance& tolerance) {
  const Magnitudes typical(answer);
  if (tolerance.is_given()) return given_bounds(answer.value, tolerance);
  const DType dtype = answer.value.dtype;
  // Another order of so many additions moves a sum by some sqrt(terms) roundings.
  const double reordering = 2 * roundoff_of(dtype) * std::sqrt(terms);
  return bounds_with(std::move(answer), [&](double size, double noise) {
    if (!is_float(dtype)) return std::min(noise, 1.0);
    return std::min(kNoiseMargin * noise, kNoiseCeiling * (size + typical.mean)) + reordering * size;
  });
}

codegen::Expected further_case_bounds(Answer answer, double terms, const Tolerance& tolerance,
                                      const FurtherCaseSlack& slack) {
  const Magnitudes typical(answer);
  const DType dtype = answer.value.dtype;
  // An absolute tolerance was chosen for data like the first, and grows with the data.
  const double absolute = std::max(
      {tolerance.absolute.value_or(0), tolerance.negligible.value_or(0), tolerance.total.value_or(0)});
  const double given_share =
      tolerance.relative.value_or(0) + (slack.first_magnitude > 0 ? absolute / slack.first_magnitude : 0);
  // A long sum in one chain drops its small terms, and then its errors line up.
  const double usual = usual_relative_tolerance(dtype);
  const double share = std::max(byte_size(dtype) > 2 ? kFurtherLooseness * usual : 0,
                                std::min(terms * roundoff_of(dtype), kLooseCeiling));
  const double floor = std::max(share * typical.median, usual * slack.first_magnitude) +
                       (slack.has_outliers ? kRoundingsOfOutlier * roundoff_of(dtype) * typical.largest : 0);

  // Where such data overflows the reference or leaves its domain, it says nothing.
  std::vector<bool> unjudged(answer.value.count());
  for (std::size_t i = 0; i < unjudged.size() && !slack.is_like_first; ++i)
    unjudged[i] = !std::isfinite(number_at(answer.value, static_cast<std::int64_t>(i)));
  codegen::Expected bounds = bounds_with(std::move(answer), [&](double size, double noise) {
    const double given = std::max(absolute, given_share * (size + typical.mean));
    if (!is_float(dtype)) return given + (slack.is_like_first ? std::min(noise, 1.0) : kNoiseMargin * noise);
    const double ceiling = slack.is_like_first ? kLooseCeiling * (size + typical.mean) : INFINITY;
    return given + std::min(kNoiseMargin * noise, ceiling) + share * size + floor;
  });
  accept_anything(bounds, unjudged);
  return bounds;
}

void widen(codegen::Expected& bounds, const codegen::Expected& others) {
  const int bytes = byte_size(bounds.low.dtype);
  for (std::int64_t i = 0, count = bounds.low.count(); i < count; ++i) {
    if (!std::isnan(number_at(bounds.low, i)) && !(number_at(others.low, i) >= number_at(bounds.low, i)))
      std::memcpy(&bounds.low.bytes[i * bytes], &others.low.bytes[i * bytes], bytes);
    if (number_at(others.high, i) > number_at(bounds.high, i))
      std::memcpy(&bounds.high.bytes[i * bytes], &others.high.bytes[i * bytes], bytes);
  }
}

}  // namespace autotune::driver

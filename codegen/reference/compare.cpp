#include "codegen/reference/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "codegen/reference/element_types.h"
#include "codegen/reference/index_map.h"
#include "codegen/reference/interval.h"

namespace autotune::codegen {
namespace {

using reference::read_element;

// These have no branches, so that the loops around them vectorise.
template <typename T>
bool rejected(T x, T low, T high) {
  if constexpr (std::is_integral_v<T>) {
    return (x < low) | (x > high);
  } else if constexpr (std::is_floating_point_v<T>) {
    const int both_nan = (x != x) & (low != low);  // NOLINT(misc-redundant-expression)
    return ((x < low) | !(x <= high)) & !both_nan;
  } else {
    const auto is_nan = [](T v) -> int {
      return static_cast<std::int16_t>(v.bits & 0x7fff) > T::kInfinityBits;
    };
    const auto rank = [](T v) {
      const auto magnitude = static_cast<std::int16_t>(v.bits & 0x7fff);
      return static_cast<std::int16_t>(v.bits & 0x8000 ? -magnitude : magnitude);
    };
    const int outside = ((is_nan(low) ^ 1) & (rank(x) < rank(low))) | is_nan(high) | (rank(x) > rank(high));
    return (is_nan(x) & (is_nan(low) ^ 1)) | ((is_nan(x) ^ 1) & outside);
  }
}

template <typename T>
T rejected_value(T low, T high) {
  if constexpr (std::is_integral_v<T>) {
    constexpr T kLeast = std::numeric_limits<T>::min(), kMost = std::numeric_limits<T>::max();
    return high < kMost ? kMost : kLeast;
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(low) ? 0 : std::numeric_limits<T>::quiet_NaN();
  } else {
    low.bits = (low.bits & 0x7fff) > T::kInfinityBits ? 0 : 0x7fff;
    return low;
  }
}

std::string accepted_text(const Accepted& accepted, std::int64_t position) {
  const std::string low = element_text(accepted.dtype, accepted.low, position);
  const std::string high = element_text(accepted.dtype, accepted.high, position);
  return low == high ? low : low + " to " + high;
}

// Measures bounds against their element's size or, near 0, against that of the output's other elements.
class Width {
 public:
  explicit Width(const Accepted& accepted) : accepted_(accepted) {
    constexpr std::int64_t kMostSurveyed = 8192, kPrimeStep = 2'147'483'647;
    const std::int64_t count = reference::product_of(accepted.shape);
    std::vector<double> magnitudes;
    for (std::int64_t i = 0; i < std::min(count, kMostSurveyed); ++i) {
      const reference::Real bounds = at(survey_.emplace_back(i * kPrimeStep % count));
      if (bounds.is_finite() && bounds.smallest() > 0) magnitudes.push_back(bounds.smallest());
    }
    if (magnitudes.empty()) return;
    // The upper quartile is near a bell's deviation, and neither outliers nor wide bounds raise it.
    const auto quartile = magnitudes.begin() + std::ssize(magnitudes) * 3 / 4;
    std::ranges::nth_element(magnitudes, quartile);
    typical_ = *quartile;
  }

  // Positions from all over the output.
  const std::vector<std::int64_t>& survey() const { return survey_; }

  bool exceeds(std::int64_t position, double tolerance) const {
    const reference::Real bounds = at(position);
    if (bounds.is_point() || bounds.is_nan()) return false;
    const double radius = bounds.high / 2 - bounds.low / 2;
    if (is_integer(accepted_.dtype) && radius <= 0.5) return false;
    return !(radius < tolerance * std::max(typical_, bounds.smallest()));
  }

 private:
  reference::Real at(std::int64_t position) const {
    return {element_value(accepted_.dtype, accepted_.low, position),
            element_value(accepted_.dtype, accepted_.high, position)};
  }

  Accepted accepted_;
  std::vector<std::int64_t> survey_;
  double typical_ = 0;
};

}  // namespace

std::string element_text(DType dtype, const void* data, std::int64_t index) {
  return reference::with_element_type(dtype, [&]<typename T>(T) {
    const T value = read_element<T>(data, index);
    if constexpr (std::is_integral_v<T>) {
      return std::to_string(value);
    } else {
      const auto wide = static_cast<double>(value);
      if (std::isnan(wide)) return std::string("nan");
      return dtype == DType::F64 ? fmt::format("{}", wide) : fmt::format("{}", static_cast<float>(wide));
    }
  });
}

double element_value(DType dtype, const void* data, std::int64_t index) {
  return reference::with_element_type(
      dtype, [&]<typename T>(T) { return static_cast<double>(read_element<T>(data, index)); });
}

std::vector<std::int64_t> index_at(std::span<const std::int64_t> shape, std::int64_t position) {
  std::vector<std::int64_t> index(shape.size());
  for (std::size_t dim = shape.size(); dim-- > 0; position /= shape[dim]) index[dim] = position % shape[dim];
  return index;
}

bool accepts(const Accepted& accepted, std::int64_t position, const void* data, std::int64_t index) {
  return !reference::with_element_type(accepted.dtype, [&]<typename T>(T) {
    return rejected(read_element<T>(data, index), read_element<T>(accepted.low, position),
                    read_element<T>(accepted.high, position));
  });
}

std::int64_t count_vague(const Accepted& accepted) {
  const Width width(accepted);
  const std::int64_t count = reference::product_of(accepted.shape);
  std::int64_t vague = 0;
  for (std::int64_t i = 0; i < count; ++i) vague += width.exceeds(i, 0.1);
  return vague;
}

double share_wider_than(const Accepted& accepted, double tolerance) {
  const Width width(accepted);
  const auto is_wider = [&](std::int64_t position) { return width.exceeds(position, tolerance); };
  return static_cast<double>(std::ranges::count_if(width.survey(), is_wider)) /
         static_cast<double>(std::max<std::size_t>(width.survey().size(), 1));
}

Comparison compare(const Accepted& accepted, const void* actual, std::span<const std::int64_t> strides) {
  Comparison result;
  const void *low = accepted.low, *high = accepted.high;
  const auto compare_run = [&]<typename T>(T, std::int64_t position, std::int64_t offset, int count,
                                           auto stride) {
    const auto is_wrong = [&](std::int64_t i) {
      return rejected(read_element<T>(actual, offset + i * stride), read_element<T>(low, position + i),
                      read_element<T>(high, position + i));
    };
    int wrong = 0;
    for (int i = 0; i < count; ++i) wrong += is_wrong(i);
    if (wrong > 0 && result.mismatches == 0) {
      int i = 0;
      while (!is_wrong(i)) ++i;
      result.first = fmt::format(
          "[{}] is {}, expected {}", fmt::join(index_at(accepted.shape, position + i), ", "),
          element_text(accepted.dtype, actual, offset + i * stride), accepted_text(accepted, position + i));
    }
    result.mismatches += wrong;
  };
  reference::with_element_type(accepted.dtype, [&](auto type) {
    reference::IndexMap(accepted.shape, strides)
        .for_each_run(
            [&](std::int64_t position, std::int64_t offset, std::int64_t count, std::int64_t stride) {
              constexpr std::int64_t kBlock = 1 << 16;  // a narrow counter keeps the vectors full
              for (std::int64_t done = 0; done < count; done += kBlock) {
                const auto block = static_cast<int>(std::min(kBlock, count - done));
                if (stride == 1) {
                  compare_run(type, position + done, offset + done, block, std::integral_constant<int, 1>{});
                } else {
                  compare_run(type, position + done, offset + done * stride, block, stride);
                }
              }
            });
  });
  return result;
}

void poison(const Accepted& accepted, void* output, std::span<const std::int64_t> strides) {
  reference::with_element_type(accepted.dtype, [&]<typename T>(T) {
    reference::IndexMap(accepted.shape, strides)
        .for_each_run(
            [low = accepted.low, high = accepted.high, output](std::int64_t position, std::int64_t offset,
                                                               std::int64_t count, std::int64_t stride) {
              for (std::int64_t i = 0; i < count; ++i) {
                const T value =
                    rejected_value(read_element<T>(low, position + i), read_element<T>(high, position + i));
                reference::write_element(output, offset + i * stride, value);
              }
            });
  });
}

}  // namespace autotune::codegen

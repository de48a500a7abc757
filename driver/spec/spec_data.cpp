#include "driver/spec/spec_data.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <random>

#include "codegen/graph/json_fields.h"
#include "codegen/reference/compare.h"
#include "codegen/reference/element_types.h"
#include "codegen/reference/elements.h"
#include "driver/tensor_files/tensor_files.h"
#include "runtime/base/hash.h"
#include "runtime/system/environment.h"
#include "runtime/system/files.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

namespace reference = codegen::reference;

constexpr std::int64_t kStepsForElement = 1000;
constexpr std::int64_t kLargestUsualInteger = 100;
constexpr double kLargestWideInteger = 40'000;  // past 16 bits, with a square that fits in 32
constexpr double kLargestHalf = 60'000;
constexpr std::int64_t kElementsForOutlier = 64;
constexpr double kShrinking = 0.75;

std::string read_data_file(const std::string& path) {
  std::optional<std::string> bytes = try_read_file(path);
  if (!bytes) bad_input("{}: {}", path, std::strerror(errno));
  return std::move(*bytes);
}

void fill_from_file(Tensor& tensor, const Fill& fill) {
  const std::string bytes = read_pinned_file(fill.file, fill.checksum);
  if (bytes.starts_with("\x93NUMPY")) {
    Tensor stored = parse_npy(bytes, fill.file);
    if (stored.dtype != tensor.dtype || stored.count() != tensor.count()) {
      bad_input("{} has {} elements of {}, not {} of {}", fill.file, stored.count(), dtype_name(stored.dtype),
                tensor.count(), dtype_name(tensor.dtype));
    }
    tensor.bytes = std::move(stored.bytes);
    return;
  }
  if (bytes.size() < tensor.bytes.size())
    bad_input("{} has {} bytes, and the tensor takes {}", fill.file, bytes.size(), tensor.bytes.size());
  std::copy_n(reinterpret_cast<const std::byte*>(bytes.data()), tensor.bytes.size(), tensor.bytes.begin());
}

// As in C, a real loses its fraction on the way to an integer, and an integer wraps.
template <typename Next>
void fill_with(Tensor& tensor, Next next) {
  reference::with_element_type(tensor.dtype, [&]<typename T>(T) {
    for (std::int64_t i = 0; i < tensor.count(); ++i) {
      const python::Value value = next(i);
      if constexpr (std::is_integral_v<T>) {
        const std::int64_t whole = tensor.dtype == DType::Bool ? python::is_true(value)
                                   : python::is_integer(value)
                                       ? python::as_integer(value)
                                       : python::as_whole(std::trunc(python::as_real(value)));
        reference::write_element(tensor.bytes.data(), i, static_cast<T>(whole));
      } else {
        reference::write_element(tensor.bytes.data(), i, static_cast<T>(python::as_real(value)));
      }
    }
  });
}

void fill_from_formula(Tensor& tensor, const Expression& formula, python::Scope scope) {
  scope["i"] = std::int64_t{0};
  std::vector<python::Value> values = formula.look_up(scope);
  const std::size_t position = std::ranges::find(formula.names(), "i") - formula.names().begin();
  python::Value value;
  fill_with(tensor, [&](std::int64_t i) {
    if (position < values.size()) values[position] = i;
    if (position < values.size() || i == 0) value = formula.evaluate(values, kStepsForElement);
    return value;
  });
}

// Wider integers may be indices, so they stay valid for every tensor that could be indexed.
std::pair<double, double> usual_range(const BoundKernel& kernel, const Buffer& buffer) {
  if (is_float(buffer.dtype)) return {-1, 1};
  if (buffer.dtype == DType::Bool) return {0, 1};
  if (byte_size(buffer.dtype) == 1)
    return buffer.dtype == DType::U8 ? std::pair(0, 255) : std::pair(-128, 127);
  std::int64_t largest = kLargestUsualInteger;
  for (const Buffer& other : kernel.buffers) {
    if (other.count() > 1 && &other != &buffer) largest = std::min(largest, other.count() - 1);
  }
  return {0, largest};
}

std::pair<double, double> varied_range(const BoundKernel& kernel, const Buffer& buffer, const Fill& fill,
                                       const Variation& variation) {
  auto [low, high] = fill.range.value_or(usual_range(kernel, buffer));
  if (!is_float(buffer.dtype)) {
    if (fill.range || !variation.has_wide_integers || byte_size(buffer.dtype) == 1) return {low, high};
    const double largest = buffer.dtype == DType::I16 ? INT16_MAX : kLargestWideInteger;
    return {variation.is_positive ? 0 : -largest, largest};
  }
  if (!fill.range) return {variation.is_positive ? 0 : -variation.scale, variation.scale};
  const double scale = low <= 0 && high >= 0 ? std::min(variation.scale, 1.0) : 1;
  return {scale * (variation.is_positive && high > 0 ? std::max(low, 0.0) : low), scale * high};
}

double random_share(std::mt19937_64& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

void fill_at_random(Tensor& tensor, std::pair<double, double> range, std::mt19937_64& random) {
  const bool is_real = is_float(tensor.dtype);
  const double low = is_real ? range.first : std::ceil(range.first);
  const double high = is_real ? range.second : std::floor(range.second);
  if (low > high) bad_input("its range holds no integer");
  fill_with(tensor, [&](std::int64_t) {
    const double share = random_share(random);
    return is_real ? low + share * (high - low) : std::min(low + std::floor(share * (high - low + 1)), high);
  });
}

// Their magnitudes are spread evenly by ratio, so that each threshold has some on either side.
void add_outliers(Tensor& tensor, const Fill& fill, const Variation& variation, std::mt19937_64& random) {
  const double largest = tensor.dtype == DType::F16 ? std::min(variation.largest_outlier, kLargestHalf)
                                                    : variation.largest_outlier;
  const std::int64_t count = tensor.count(),
                     outliers = (count + kElementsForOutlier - 1) / kElementsForOutlier;
  reference::with_element_type(tensor.dtype, [&]<typename T>(T) {
    for (std::int64_t k = 0; k < outliers; ++k) {
      const double share = random_share(random), sign = variation.is_positive || random() % 2 == 0 ? 1 : -1;
      const double value = fill.range ? std::lerp(fill.range->first, fill.range->second, share)
                                      : sign * std::pow(largest, (static_cast<double>(k) + 1 - share / 2) /
                                                                     static_cast<double>(outliers));
      reference::write_element(tensor.bytes.data(), static_cast<std::int64_t>(random() % count),
                               static_cast<T>(value));
    }
  });
}

// An integer may be a count, so it does not grow past 1.
void change_number(Tensor& tensor) {
  constexpr double kShift = 0.625;
  fill_with(tensor, [&](std::int64_t i) {
    const double value = codegen::element_value(tensor.dtype, tensor.bytes.data(), i);
    return is_float(tensor.dtype) ? value + std::copysign(kShift, value) : value > 0 ? value - 1 : value + 1;
  });
}

void fill_as_given(Tensor& tensor, const Fill& fill, const python::Scope& scope, const Variation& variation) {
  fill.formula ? fill_from_formula(tensor, *fill.formula, scope) : fill_from_file(tensor, fill);
  if (!variation.changes_given_data || !is_float(tensor.dtype)) return;
  fill_with(tensor, [&](std::int64_t i) {
    return kShrinking * codegen::element_value(tensor.dtype, tensor.bytes.data(), i);
  });
}

}  // namespace

Tensor fill_tensor(const BoundKernel& kernel, const Buffer& buffer, const Fill& fill, std::uint64_t seed,
                   const Variation& variation) {
  Tensor tensor = reference::make_tensor(buffer.dtype, buffer.shape);
  const auto draw = [&] {
    if (fill.is_exact()) {
      fill_as_given(tensor, fill, kernel.scope, variation);
      if (variation.changes_numbers && buffer.spec.is_runtime) change_number(tensor);
      return;
    }
    std::seed_seq seeds{seed, seed >> 32, fill.seed, static_cast<std::uint64_t>(buffer.slot)};
    std::mt19937_64 random(seeds);
    fill_at_random(tensor, varied_range(kernel, buffer, fill, variation), random);
    if (variation.largest_outlier > 0 && is_float(tensor.dtype))
      add_outliers(tensor, fill, variation, random);
  };
  codegen::with_context([&] { return "the data for " + quote_name(buffer.spec.name); }, draw);
  return tensor;
}

std::string read_pinned_file(const std::string& path, const std::string& checksum) {
  const std::string folder = environment_path("AUTOTUNE_DATA_DIR");
  std::optional<std::string> bytes;
  if (!folder.empty() && is_hash(checksum)) bytes = try_read_file(folder + "/" + checksum);
  if (!bytes) bytes = read_data_file(path);
  if (hash_text(*bytes) != checksum) bad_input("{} has changed since the spec was read", path);
  return std::move(*bytes);
}

std::string data_file_checksum(const std::string& path) { return hash_text(read_data_file(path)); }

}  // namespace autotune::driver

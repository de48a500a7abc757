#include "driver/spec/spec_data.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <random>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/names.h"
#include "codegen/reference/element_types.h"
#include "codegen/reference/elements.h"
#include "driver/tensor_files/tensor_files.h"
#include "runtime/base/hash.h"
#include "runtime/system/environment.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

namespace reference = codegen::reference;

constexpr std::int64_t kStepsForElement = 1000;
constexpr std::int64_t kLargestUsualInteger = 100;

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

void fill_at_random(Tensor& tensor, std::pair<double, double> range, std::mt19937_64& random) {
  const bool is_real = is_float(tensor.dtype);
  const double low = is_real ? range.first : std::ceil(range.first);
  const double high = is_real ? range.second : std::floor(range.second);
  if (low > high) bad_input("its range holds no integer");
  fill_with(tensor, [&](std::int64_t) {
    const double share = static_cast<double>(random() >> 11) * 0x1p-53;
    return is_real ? low + share * (high - low) : std::min(low + std::floor(share * (high - low + 1)), high);
  });
}

}  // namespace

Tensor fill_tensor(const BoundKernel& kernel, const Buffer& buffer, const Fill& fill, std::uint64_t seed) {
  Tensor tensor = reference::make_tensor(buffer.dtype, buffer.shape);
  codegen::with_context([&] { return "the data for " + codegen::quote_name(buffer.spec.name); },
                        [&] {
                          if (!fill.file.empty()) return fill_from_file(tensor, fill);
                          if (fill.formula) return fill_from_formula(tensor, *fill.formula, kernel.scope);
                          std::seed_seq seeds{seed, seed >> 32, fill.seed,
                                              static_cast<std::uint64_t>(buffer.slot)};
                          std::mt19937_64 random(seeds);
                          fill_at_random(tensor, fill.range.value_or(usual_range(kernel, buffer)), random);
                        });
  return tensor;
}

std::string read_pinned_file(const std::string& path, const std::string& checksum) {
  const std::string folder = environment_variable("AUTOTUNE_DATA_DIR");
  std::optional<std::string> bytes;
  if (!folder.empty() && is_hash(checksum)) bytes = try_read_file(folder + "/" + checksum);
  if (!bytes) bytes = read_data_file(path);
  if (hash_text(*bytes) != checksum) bad_input("{} has changed since the spec was read", path);
  return std::move(*bytes);
}

std::string data_file_checksum(const std::string& path) { return hash_text(read_data_file(path)); }

}  // namespace autotune::driver

#include "driver/core/buckets.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

// Far past every cache, so larger tensors would pick the same kernels, at greater cost.
constexpr double kMaxUnaskedTensorBytes = 512 << 20;

std::int64_t smallest_useful(const Symbol& symbol) {
  return std::clamp<std::int64_t>(1, symbol.min, symbol.max);
}

void check_dims(const Signature& signature, const Dims& dims) {
  std::vector<std::string_view> names;
  names.reserve(signature.symbols.size());
  for (const Symbol& symbol : signature.symbols) names.push_back(symbol.name);
  for (const auto& [name, values] : dims) {
    const auto symbol = std::ranges::find(signature.symbols, name, &Symbol::name);
    if (symbol == signature.symbols.end()) {
      if (names.empty())
        bad_input("the op has no symbol {}: all its sizes are fixed, so leave that out", quote_name(name));
      const std::string hint = did_you_mean(name, names);
      bad_input("the op has no symbol {}{}", quote_name(name),
                hint.empty() ? fmt::format("; its symbols are {}", fmt::join(names, ", ")) : hint);
    }
    if (values.empty()) bad_input("no value is given for {}", name);
    for (const std::int64_t value : values) {
      if (value < symbol->min || value > symbol->max) {
        bad_input(
            "{}={} is outside the symbol's range, {} to {}: choose a size within it, or widen it in the op's "
            "\"symbols\"",
            name, value, symbol->min, symbol->max);
      }
    }
  }
}

SymbolValues complete_sizes(const Signature& signature, const SymbolValues& given) {
  SymbolValues sizes = given;
  for (const Symbol& symbol : signature.symbols) sizes.try_emplace(symbol.name, symbol.max);
  while (tensor_bytes(signature, sizes) > kMaxUnaskedTensorBytes) {
    const Symbol* largest = nullptr;
    for (const Symbol& symbol : signature.symbols) {
      if (given.contains(symbol.name) || sizes[symbol.name] <= smallest_useful(symbol)) continue;
      if (largest == nullptr || sizes[symbol.name] > sizes[largest->name]) largest = &symbol;
    }
    if (largest == nullptr) break;
    const auto power_below =
        static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(sizes[largest->name] - 1));
    sizes[largest->name] = std::max(power_below, smallest_useful(*largest));
  }
  return sizes;
}

std::vector<SymbolValues> asked_points(const Signature& signature, const Dims& dims) {
  check_dims(signature, dims);
  std::size_t count = 1;
  for (const auto& [name, values] : dims) count = std::max(count, values.size());
  std::vector<SymbolValues> points;
  for (std::size_t i = 0; i < count; ++i) {
    SymbolValues given;
    for (const auto& [name, values] : dims) {
      if (values.size() != 1 && values.size() != count) {
        bad_input("{} has {} values and another symbol has {}: give each as many, or one", name,
                  values.size(), count);
      }
      given[name] = values[i % values.size()];
    }
    SymbolValues point = complete_sizes(signature, given);
    if (std::ranges::count(points, point) == 0) points.push_back(std::move(point));
  }
  return points;
}

// It reaches halfway, by ratio, to the powers of two on either side.
SizeBucket bucket_around(const Signature& signature, const SymbolValues& sizes) {
  SizeBucket bucket{.sizes = sizes};
  for (const Symbol& symbol : signature.symbols) {
    if (signature.only_spaces_elements(symbol)) {
      bucket.low.push_back(symbol.min);
      bucket.high.push_back(symbol.max);
      continue;
    }
    const auto size = static_cast<double>(sizes.at(symbol.name));
    const double high = std::floor(size * std::numbers::sqrt2);
    bucket.low.push_back(
        size <= 1 ? symbol.min
                  : std::max(symbol.min, static_cast<std::int64_t>(std::ceil(size / std::numbers::sqrt2))));
    bucket.high.push_back(high >= static_cast<double>(symbol.max) ? symbol.max
                                                                  : static_cast<std::int64_t>(high));
  }
  return bucket;
}

}  // namespace

std::vector<SizeBucket> plan_buckets(const Signature& signature, const Dims& dims) {
  std::vector<SymbolValues> points = asked_points(signature, dims);
  const auto varies = [](const Symbol& symbol) { return symbol.min < symbol.max; };
  const bool ladder = dims.empty() && std::ranges::count_if(signature.symbols, varies) == 1;
  const auto symbol = std::ranges::find_if(signature.symbols, varies);
  if (ladder) {
    const SymbolValues top = points.front();
    for (std::int64_t size = 1; size < top.at(symbol->name) && size <= INT64_MAX / 2; size *= 2) {
      if (size >= symbol->min) (*points.insert(points.end() - 1, top))[symbol->name] = size;
    }
  }
  std::vector<SizeBucket> buckets;
  buckets.reserve(points.size());
  for (const SymbolValues& point : points) buckets.push_back(bucket_around(signature, point));
  if (ladder) {
    const auto index = symbol - signature.symbols.begin();
    buckets.front().low[index] = symbol->min;
    buckets.back().high[index] = symbol->max;
  }
  return buckets;
}

SymbolValues choose_sizes(const Signature& signature, const Dims& dims) {
  const std::vector<SymbolValues> points = asked_points(signature, dims);
  if (points.size() > 1) bad_input("this takes one value for each symbol");
  return points.front();
}

Dims dims_at(const SymbolValues& sizes) {
  Dims dims;
  for (const auto& [name, size] : sizes) dims[name] = {size};
  return dims;
}

std::vector<std::int64_t> in_symbol_order(const Signature& signature, const SymbolValues& sizes) {
  std::vector<std::int64_t> values;
  values.reserve(signature.symbols.size());
  for (const Symbol& symbol : signature.symbols) values.push_back(sizes.at(symbol.name));
  return values;
}

double tensor_bytes(const Signature& signature, const SymbolValues& sizes) {
  double total = 0;
  for (const auto* tensors : {&signature.inputs, &signature.outputs}) {
    for (const TensorSpec& tensor : *tensors) {
      double bytes = byte_size(tensor.dtype);
      for (const Size& size : tensor.shape) bytes *= static_cast<double>(size.evaluate(sizes));
      total += bytes;
    }
  }
  return total;
}

std::string sizes_text(const SymbolValues& sizes) {
  std::string text;
  for (const auto& [name, value] : sizes)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

}  // namespace autotune::driver

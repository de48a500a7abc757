#include "codegen/emit/spelling.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

// Marks a symbol whose name is source text. An op's own symbols are looked up first, so none can pose as one.
constexpr char kCodeMark = '\x01';

}  // namespace

std::string identifier(std::string_view label, std::string_view fallback, int number) {
  constexpr std::size_t kLongestStem = 24;
  std::string stem;
  for (const char c : label) {
    if (stem.size() == kLongestStem) break;
    if (c >= 'A' && c <= 'Z') {
      stem += static_cast<char>(c - 'A' + 'a');
    } else if ((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9' && !stem.empty())) {
      stem += c;
    } else if (!stem.empty() && stem.back() != '_') {
      stem += '_';
    }
  }
  if (!stem.empty() && stem.back() == '_') stem.pop_back();
  return fmt::format("{}_{}", stem.empty() ? fallback : stem, number);
}

std::string buffer_name(const Buffer& buffer, BufferId id) {
  constexpr std::string_view kSuffixes[] = {"in", "out", "temp", "scratch"};
  return identifier(buffer.label, "t", id).append(kSuffixes[static_cast<int>(buffer.role)]);
}

std::string_view stored_type(DType dtype) { return dtype == DType::Bool ? "boolean" : dtype_name(dtype); }

std::string_view lane_type(DType dtype) {
  return dtype == DType::Bool ? "i32" : dtype_name(compute_type(dtype));
}

std::string literal(const IrValue& constant) {
  const std::string_view type = lane_type(constant.dtype);
  if (constant.dtype == DType::Bool) return constant.integer != 0 ? "-1" : "0";
  if (!is_float(constant.dtype)) {
    if (constant.integer == std::numeric_limits<std::int64_t>::min())
      return fmt::format("{}(-9223372036854775807 - 1)", type);
    return fmt::format("{}({})", type, constant.integer);
  }
  const double value = constant.real();
  if (std::isnan(value)) return fmt::format("at::not_a_number<{}>()", type);
  if (std::isinf(value)) return fmt::format("{}at::infinity<{}>()", value < 0 ? "-" : "", type);
  const bool single = constant.dtype == DType::F32;
  std::string text = single ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return single ? text + "f" : text;
}

Size runtime_size(const std::string& code, std::int64_t low, std::int64_t high) {
  return Size::of({kCodeMark + code, low, high});
}

std::string SizeSpelling::field_of_symbol(int symbol) const {
  return identifier(symbols_[symbol].name, "size", symbol) + "sym";
}

std::string SizeSpelling::operator()(const Size& size) const {
  if (const auto value = size.constant()) return fmt::format("{}", *value);
  return size.to_source([this](const std::string& name) {
    for (int symbol = 0; symbol < symbols_.size(); ++symbol) {
      if (symbols_[symbol].name == name) return "tiling." + field_of_symbol(symbol);
    }
    if (!name.starts_with(kCodeMark)) internal_error("a size uses a symbol that the op does not declare");
    return name.substr(1);
  });
}

Size SizeSpelling::extent(const Size& size) {
  const auto value = size.constant();
  if (!hide_constants_ || !value || *value <= 1) return size;
  const std::string field = fmt::format("extent_{}", *value);
  hidden_[field] = *value;
  return runtime_size("tiling." + field, 1, *value);
}

}  // namespace autotune::codegen

#include "runtime/base/dtype.h"

#include <bit>
#include <cctype>
#include <string>
#include <utility>

namespace autotune {

std::optional<DType> parse_dtype(std::string_view text) {
  static constexpr std::pair<std::string_view, DType> kLongNames[] = {
      {"float64", DType::F64},   {"double", DType::F64}, {"float32", DType::F32},  {"float", DType::F32},
      {"fp64", DType::F64},      {"fp32", DType::F32},   {"float16", DType::F16},  {"half", DType::F16},
      {"bfloat16", DType::BF16}, {"fp16", DType::F16},   {"int64", DType::I64},    {"long", DType::I64},
      {"int32", DType::I32},     {"int", DType::I32},    {"int16", DType::I16},    {"short", DType::I16},
      {"int8", DType::I8},       {"uint8", DType::U8},   {"boolean", DType::Bool}, {"uint16", DType::U16},
      {"uint32", DType::U32},    {"uint64", DType::U64}};
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (lower.starts_with("torch.")) lower.erase(0, 6);
  for (int i = 0; i < kDTypeCount; ++i) {
    if (lower == dtype_name(static_cast<DType>(i))) return static_cast<DType>(i);
  }
  for (const auto& [name, type] : kLongNames) {
    if (lower == name) return type;
  }
  return std::nullopt;
}

float f16_to_float(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t exponent = (bits >> 10) & 0x1F;
  const std::uint32_t fraction = bits & 0x3FF;
  if (exponent == 0) {
    const float magnitude = static_cast<float>(fraction) * 0x1p-24F;
    return sign != 0 ? -magnitude : magnitude;
  }
  const std::uint32_t widened = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  return std::bit_cast<float>(sign | widened << 23 | fraction << 13);
}

float bf16_to_float(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000;
  const std::uint32_t magnitude = bits & 0x7FFFFFFF;
  if (magnitude > 0x7F800000) return sign | 0x7E00 | ((magnitude >> 13) & 0x3FF);
  if (magnitude >= 0x477FF000) return sign | 0x7C00;  // 65520 and above round to infinity
  if (magnitude < 0x38800000) {
    // Below 2^-14 the spacing is 2^-24, which is f32's spacing at 0.5: the addition does the rounding.
    const float shifted = std::bit_cast<float>(magnitude) + 0.5F;
    return sign | (std::bit_cast<std::uint32_t>(shifted) - 0x3F000000);
  }
  const std::uint32_t rounded = magnitude + 0xFFF + ((magnitude >> 13) & 1);
  return sign | ((rounded >> 13) - ((127 - 15) << 10));
}

std::uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return (bits >> 16) | 0x40;
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

}  // namespace autotune

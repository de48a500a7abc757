// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace autotune {

enum class DType : std::uint8_t { F64, F32, F16, BF16, I64, I32, I16, I8, U8, Bool, U16, U32, U64 };
inline constexpr int kDTypeCount = static_cast<int>(DType::U64) + 1;

constexpr bool is_float(DType type) { return type <= DType::BF16; }
constexpr bool is_integer(DType type) { return !is_float(type) && type != DType::Bool; }
constexpr bool is_unsigned(DType type) { return type == DType::U8 || type >= DType::U16; }
constexpr bool is_byte(DType type) { return type == DType::I8 || type == DType::U8; }

// The 16-bit floats are storage formats: arithmetic on them happens in f32.
constexpr DType compute_type(DType type) {
  return type == DType::F16 || type == DType::BF16 ? DType::F32 : type;
}

constexpr int byte_size(DType type) {
  constexpr int kBytes[] = {8, 4, 2, 2, 8, 4, 2, 1, 1, 1, 2, 4, 8};
  return kBytes[static_cast<int>(type)];
}

constexpr std::string_view dtype_name(DType type) {
  constexpr std::string_view kNames[] = {"f64", "f32", "f16",  "bf16", "i64", "i32", "i16",
                                         "i8",  "u8",  "bool", "u16",  "u32", "u64"};
  return kNames[static_cast<int>(type)];
}

// Reads "f32", "float32", "BFloat16" and the like.
std::optional<DType> parse_dtype(std::string_view text);

// Conversions round to nearest, ties to even, and keep NaN.
float f16_to_float(std::uint16_t bits);
float bf16_to_float(std::uint16_t bits);
std::uint16_t float_to_f16(float value);
std::uint16_t float_to_bf16(float value);

}  // namespace autotune

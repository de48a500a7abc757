// The C++ type that stores each dtype.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/base/dtype.h"

namespace autotune::codegen::reference {

struct Half {
  static constexpr std::uint16_t kInfinityBits = 0x7c00;
  std::uint16_t bits;

  Half() = default;
  explicit Half(double value) : bits(float_to_f16(static_cast<float>(value))) {}
  explicit operator double() const { return f16_to_float(bits); }
};

struct BrainFloat {
  static constexpr std::uint16_t kInfinityBits = 0x7f80;
  std::uint16_t bits;

  BrainFloat() = default;
  explicit BrainFloat(double value) : bits(float_to_bf16(static_cast<float>(value))) {}
  explicit operator double() const { return bf16_to_float(bits); }
};

// Calls visit(T{}). A bool is stored as a u8.
template <typename Visit>
auto with_element_type(DType type, Visit visit) {
  // clang-format off
  switch (type) {
    case DType::F64: return visit(double{});
    case DType::F32: return visit(float{});
    case DType::F16: return visit(Half{});
    case DType::BF16: return visit(BrainFloat{});
    case DType::I64: return visit(std::int64_t{});
    case DType::I32: return visit(std::int32_t{});
    case DType::I16: return visit(std::int16_t{});
    case DType::I8: return visit(std::int8_t{});
    case DType::U16: return visit(std::uint16_t{});
    case DType::U32: return visit(std::uint32_t{});
    case DType::U64: return visit(std::uint64_t{});
    default: return visit(std::uint8_t{});
  }
  // clang-format on
}

template <typename T>
T read_element(const void* data, std::int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(data) + index * std::int64_t{sizeof(T)}, sizeof(T));
  return value;
}

template <typename T>
void write_element(void* data, std::int64_t index, T value) {
  std::memcpy(static_cast<char*>(data) + index * std::int64_t{sizeof(T)}, &value, sizeof(T));
}

}  // namespace autotune::codegen::reference

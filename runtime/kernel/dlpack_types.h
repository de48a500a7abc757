// DType as DLPack spells it.
#pragma once

#include <autotune/runtime.h>

#include <optional>

#include "runtime/base/dtype.h"

namespace autotune {

constexpr DLDataType to_dlpack(DType type) {
  const int code = type == DType::BF16   ? kDLBfloat
                   : type == DType::Bool ? AUTOTUNE_DL_BOOL
                   : is_unsigned(type)   ? kDLUInt
                   : is_float(type)      ? kDLFloat
                                         : kDLInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * byte_size(type)), 1};
}

constexpr bool same_dtype(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

constexpr std::optional<DType> from_dlpack(DLDataType type) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (same_dtype(type, to_dlpack(static_cast<DType>(i)))) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace autotune

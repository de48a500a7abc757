// What the readers of both formats share.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/base/tensor.h"

namespace autotune::driver {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";
inline constexpr std::size_t kMaxFileRank = 64;
inline constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
inline constexpr std::int64_t kMaxFileBytes = std::int64_t{1} << 40;

std::uint64_t little_endian_number(std::string_view bytes);

// Throws BadInput, starting with `subject`, for a shape past the limits.
std::int64_t checked_byte_count(DType dtype, std::span<const std::int64_t> shape, std::string_view subject);

// Any byte but 0 is a true bool in a file; kernels expect 1.
void normalise_bools(Tensor& tensor);

}  // namespace autotune::driver

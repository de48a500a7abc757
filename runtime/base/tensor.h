// A dense, row-major tensor in host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime/base/dtype.h"

namespace autotune {

struct Tensor {
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;
  std::vector<std::byte> bytes;

  std::int64_t count() const { return static_cast<std::int64_t>(bytes.size()) / byte_size(dtype); }
  std::string_view as_text() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

  static Tensor of_text(DType dtype, std::vector<std::int64_t> shape, std::string_view text) {
    const auto* first = reinterpret_cast<const std::byte*>(text.data());
    return {dtype, std::move(shape), {first, first + text.size()}};
  }
};

}  // namespace autotune

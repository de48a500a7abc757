#include "driver/onnx/narrow_weights.h"

#include <algorithm>
#include <cstring>

namespace autotune::driver::onnx {

std::shared_ptr<const Tensor> as_exact_bf16(const Tensor& tensor) {
  constexpr std::int64_t kFewestElements = 1 << 16, kBlock = 1 << 12;
  const std::int64_t count = tensor.count();
  if (tensor.dtype != DType::F32 || tensor.shape.size() != 2 || count < kFewestElements) return nullptr;
  Tensor narrow{DType::BF16, tensor.shape};
  narrow.bytes.reserve(2 * count);
  for (std::int64_t first = 0; first < count; first += kBlock) {
    const std::int64_t length = std::min(kBlock, count - first);
    std::uint32_t words[kBlock], any = 0;
    std::uint16_t halves[kBlock];
    std::memcpy(words, tensor.bytes.data() + 4 * first, 4 * length);
    for (std::int64_t i = 0; i < length; ++i) {
      any |= words[i];
      halves[i] = static_cast<std::uint16_t>(words[i] >> 16);
    }
    if ((any & 0xffff) != 0) return nullptr;
    const auto* bytes = reinterpret_cast<const std::byte*>(halves);
    narrow.bytes.insert(narrow.bytes.end(), bytes, bytes + 2 * length);
  }
  return std::make_shared<const Tensor>(std::move(narrow));
}

}  // namespace autotune::driver::onnx

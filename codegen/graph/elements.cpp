#include "codegen/graph/elements.h"

#include <cfloat>
#include <cstring>

namespace autotune::codegen {
namespace {

template <typename Element>
Element element_at(const Tensor& tensor, std::int64_t index) {
  Element element;
  std::memcpy(&element, tensor.bytes.data() + index * sizeof element, sizeof element);
  return element;
}

}  // namespace

double real_at(const Tensor& tensor, std::int64_t index) {
  switch (tensor.dtype) {
    case DType::F64:
      return element_at<double>(tensor, index);
    case DType::F32:
      return element_at<float>(tensor, index);
    case DType::F16:
      return f16_to_float(element_at<std::uint16_t>(tensor, index));
    case DType::BF16:
      return bf16_to_float(element_at<std::uint16_t>(tensor, index));
    case DType::U64:
      return static_cast<double>(element_at<std::uint64_t>(tensor, index));
    default:
      return static_cast<double>(integer_at(tensor, index));
  }
}

std::int64_t integer_at(const Tensor& tensor, std::int64_t index) {
  switch (tensor.dtype) {
    case DType::U32:
      return element_at<std::uint32_t>(tensor, index);
    case DType::U16:
      return element_at<std::uint16_t>(tensor, index);
    case DType::U64:
    case DType::I64:
      return element_at<std::int64_t>(tensor, index);
    case DType::I32:
      return element_at<std::int32_t>(tensor, index);
    case DType::I16:
      return element_at<std::int16_t>(tensor, index);
    case DType::I8:
      return element_at<std::int8_t>(tensor, index);
    case DType::Bool:
      return element_at<std::uint8_t>(tensor, index) != 0;
    default:
      return element_at<std::uint8_t>(tensor, index);
  }
}

std::pair<double, double> finite_limits(DType dtype) {
  constexpr std::pair<double, double> kLimits[] = {{-DBL_MAX, DBL_MAX},
                                                   {-FLT_MAX, FLT_MAX},
                                                   {-65504, 65504},
                                                   {-0x1.fep127, 0x1.fep127},
                                                   {-0x1p63, 0x1p63},
                                                   {INT32_MIN, INT32_MAX},
                                                   {INT16_MIN, INT16_MAX},
                                                   {INT8_MIN, INT8_MAX},
                                                   {0, UINT8_MAX},
                                                   {0, 1},
                                                   {0, UINT16_MAX},
                                                   {0, UINT32_MAX},
                                                   {0, 0x1p64}};
  return kLimits[static_cast<int>(dtype)];
}

}  // namespace autotune::codegen

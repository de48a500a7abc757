#include "runtime/base/signature.h"

#include <algorithm>

namespace autotune {

bool Signature::only_spaces_elements(const Symbol& symbol) const {
  const auto is_in = [&](Shape TensorSpec::* sizes) {
    const auto has = [&](const TensorSpec& spec) {
      return std::ranges::any_of(spec.*sizes, [&](const Size& size) {
        return size.substitute({{symbol.name, symbol.min}}) != size;
      });
    };
    return std::ranges::any_of(inputs, has) || std::ranges::any_of(outputs, has);
  };
  return !is_in(&TensorSpec::shape) && is_in(&TensorSpec::strides);
}

}  // namespace autotune

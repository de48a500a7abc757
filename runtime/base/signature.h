// What an op takes and gives.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/base/dtype.h"
#include "runtime/base/size.h"

namespace autotune {

struct TensorSpec {
  std::string name;
  DType dtype = DType::F32;
  Shape shape;
  Shape strides;            // in elements; always filled in
  bool constant = false;    // an input that `prepare` may repack
  std::optional<int> into;  // an output written over this input, whose shape and strides it has
  bool on_host = false;     // an input that is in the CPU's memory whatever the device, to be passed by value

  Size dense_bytes() const { return element_count(shape) * byte_size(dtype); }
};

struct Signature {
  std::vector<Symbol> symbols;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;

  // Whether the symbol is in strides and in no shape, as a cache's room is. No kernel is tuned for its value.
  bool only_spaces_elements(const Symbol& symbol) const;
};

}  // namespace autotune

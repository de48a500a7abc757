// Recognises a product's weights as small integer codes with a scale for each block of the depth.
#pragma once

#include <optional>
#include <span>

#include "codegen/lower/program.h"

namespace autotune::codegen::cpu {

// The weights are (code - zero) x scale + offset, in f32. All but the code are optional.
struct CodedWeights {
  ValueId code = 0;
  std::int64_t least_code = 0;
  int bits = 8;  // that hold code - least_code: 4 or 8
  std::optional<ValueId> zero;
  bool has_whole_zero = true;  // zero - least_code is an integer from -256 to 256
  std::optional<ValueId> scale;
  std::optional<ValueId> offset;
  std::int64_t block = 0;  // the steps of the depth that share those
};

// Leaves `block` at 0.
std::optional<CodedWeights> find_coded_weights(const Ir& ir, ValueId weight,
                                               const std::vector<Buffer>& buffers);

// The longest block that the prelude takes and the parameters stay the same in; 0 if there is none.
std::int64_t find_block(Ir ir, const CodedWeights& weights, std::span<const VarId> depth);

}  // namespace autotune::codegen::cpu

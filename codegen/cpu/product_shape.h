// Recognises a stage as a batch of matrix products C = A B, and says how its operands can be read.
#pragma once

#include "codegen/cpu/coded_weights.h"
#include "codegen/lower/program.h"

namespace autotune::codegen::cpu {

// Loop variables that count as one dimension of the product, the last changing fastest.
using Axis = std::vector<VarId>;

struct ProductOperand {
  ValueId value = 0;
  bool along_depth = false;  // its vectors are cheapest along the depth
  // The type that holds its values exactly: f16, bf16, or the product's own.
  DType exact_type = DType::F32;
  // The load that reads the most memory, if it follows the loops alone.
  std::optional<ValueId> main_load;
  int source_bytes = 4;   // of an element of that load
  bool is_plain = false;  // it is that load and no more
};

ProductOperand describe_operand(const Ir& ir, ValueId root, const Axis& side, const Axis& depth,
                                const std::vector<Buffer>& buffers);

// B is the operand whose own axis the vectors of C lie along, and may be either operand of the `matmul`.
struct ProductShape {
  ValueId sum = 0;
  DType dtype = DType::F32;
  ProductOperand a;
  ProductOperand b;
  Axis batch;
  Axis rows;
  Axis columns;
  Axis depth;
  // Set if A is plain and each of its rows is contiguous.
  std::optional<Size> a_row_stride;
  // If not 0, each of its rows is instead in contiguous runs of this length, as a window is.
  std::int64_t a_run = 0;
  bool b_is_constant = false;
  // It is a 3 x 3 convolution with a stride of 1. The last two variables of `rows` are the image's, and those
  // of `depth` are the kernel's and the channel.
  bool suits_winograd = false;
  // A is u8 and B is i8. `a` is then the load of those bytes, which are read in place.
  bool is_bytes = false;
  std::optional<CodedWeights> coded;  // if B is constant
  // Set if A is i8 codes times a scale for each of the same blocks, and integer dots can multiply the codes.
  std::optional<CodedWeights> coded_rows;
};

// Nothing for a stage that is not a product, or one so narrow both ways that a plain sum serves it better.
std::optional<ProductShape> find_product(const Stage& stage, const std::vector<Buffer>& buffers);

// Equal for two stages if the same knobs suit both products, and `prepare` packs as much. Empty for no
// product.
std::string product_fingerprint(const Stage& stage, const std::vector<Buffer>& buffers);
std::string product_fingerprints(std::span<const Stage> stages, const std::vector<Buffer>& buffers);

// Whether `prepare` could compute the value once for all calls.
bool is_constant_value(const Ir& ir, ValueId root, const std::vector<Buffer>& buffers);

// Whether the index treats the axis as a single variable with the stride of its last.
bool walks_as_one(const Ir& ir, const Index& index, const Axis& axis);

}  // namespace autotune::codegen::cpu

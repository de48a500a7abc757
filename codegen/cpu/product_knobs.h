// The knobs of matrix products, and their analytic defaults.
#pragma once

#include "codegen/cpu/choices.h"
#include "codegen/cpu/cpu_generator.h"
#include "codegen/cpu/nest.h"
#include "codegen/cpu/product_shape.h"

namespace autotune::codegen::cpu {

// An op's second product adds "_2" to these names, and so on.
// Variant knobs.
constexpr std::string_view kProductTile = "PRODUCT_TILE";           // 100 * rows + vectors, in registers
constexpr std::string_view kProductPack = "PRODUCT_PACK";           // a Packing
constexpr std::string_view kProductCopyRows = "PRODUCT_COPY_ROWS";  // A is packed though it need not be
constexpr std::string_view kProductPrefetch = "PRODUCT_PREFETCH";   // bytes ahead of loads of B
constexpr std::string_view kProductWiden = "PRODUCT_WIDEN";         // 16-bit panels, once for each block
// Tiling knobs.
constexpr std::string_view kProductRows = "PRODUCT_ROWS";       // in a block of A
constexpr std::string_view kProductDepth = "PRODUCT_DEPTH";     // of a block
constexpr std::string_view kProductCache = "PRODUCT_CACHE_KB";  // in a block of B

// How B reaches the register tile.
enum class Packing : std::uint8_t {
  None,      // read where it lies
  Wide,      // in panels of the product's type
  Narrow,    // in panels of f16 or bf16
  Pairs,     // in panels of bf16 pairs, for the dot instruction
  Winograd,  // in panels for each point of a transformed 3 x 3 kernel
  Codes,     // as codes and block scales, which are decoded on the way
  CodeDots,  // the same, but the codes are multiplied as integers
  // The rest are panels of bytes, for the instructions that autotune/cpu/byte_dots.h lists.
  WidenedBytes,
  BoundedBytes,
  DottedBytes,
};

struct RegisterTile {
  int rows = 1;
  int vectors = 1;
};

// What the variant knobs say about one product.
struct ProductVariant {
  RegisterTile tile;
  Packing packing = Packing::Wide;
  bool copy_rows = false;
  int prefetch_bytes = 0;
  bool widens = false;
};

int product_lanes(const ProductShape& shape, const CpuTarget& target);

// Up to this many rows, reading B in place beats packing it for one use.
std::int64_t most_thin_rows(const ProductShape& shape);
// For a call with few rows that was not prepared.
ProductVariant thin_variant(const Ir& ir, const ProductShape& shape, const CpuTarget& target);
ProductVariant read_product_variant(const Config& config, int product);

// For each of the program's products, in order.
std::vector<Knob> list_product_knobs(const Nest& nest, const CpuTarget& target, int threads,
                                     const SymbolValues& sizes);

}  // namespace autotune::codegen::cpu

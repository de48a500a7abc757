// The knobs of attention's stages, which all of an op's share, and their defaults.
#pragma once

#include "codegen/cpu/cpu_generator.h"
#include "codegen/cpu/nest.h"

namespace autotune::codegen::cpu {

// Variant knobs.
constexpr std::string_view kAttentionTile = "ATTENTION_TILE";  // 100 * rows + vectors, in registers
constexpr std::string_view kAttentionThin = "ATTENTION_THIN";  // up to this many rows, keys are not packed
// Tiling knobs.
constexpr std::string_view kAttentionRows = "ATTENTION_ROWS";  // that share a packed block of keys
constexpr std::string_view kAttentionKeys = "ATTENTION_KEYS";  // in such a block

// A backward pass computes its scores in several stages, and all must sum a dot product in one order.
inline bool has_thin_form(const Attention& attention) { return attention.has_softmax && attention.values; }

std::vector<Knob> list_attention_knobs(const Program& program, const CpuTarget& target,
                                       const SymbolValues& sizes);

}  // namespace autotune::codegen::cpu

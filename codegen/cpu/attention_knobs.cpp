#include "codegen/cpu/attention_knobs.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/choices.h"

namespace autotune::codegen::cpu {

std::vector<Knob> list_attention_knobs(const Program& program, const CpuTarget& target,
                                       const SymbolValues& sizes) {
  constexpr std::int64_t kUsualThinRows = 12, kMostThinRows = 32;
  std::int64_t width = 0, keys = 0;
  bool may_be_thin = false, may_be_either = false;
  for (const Stage& stage : program.stages) {
    if (!stage.attention) continue;
    const Attention& attention = *stage.attention;
    const Size rows = stage.ir.count(attention.rows);
    Size floats = stage.ir.count(attention.columns);
    for (const Attention::Dot& dot : attention.dots) floats = floats + stage.ir.count(dot.depth);
    width = std::max(width, typical_size(floats, sizes));
    keys = std::max(keys, typical_size(stage.ir.count(attention.keys), sizes));
    may_be_thin |= has_thin_form(attention) && rows.lower() <= kMostThinRows;
    may_be_either |= rows.upper() > 4;
  }
  if (width == 0) return {};

  std::vector<Knob> knobs;
  const auto add = [&](KnobKind kind, std::string_view name, std::vector<std::int64_t> values,
                       std::int64_t usual) {
    knobs.push_back(make_knob(std::string(name), kind, std::move(values), usual));
  };
  // A lane of one vector holds the peak of each of a tile's rows.
  if (target.vector_bytes == 16) {
    add(KnobKind::Variant, kAttentionTile, {}, 402);
  } else if (target.vector_registers < 32) {
    add(KnobKind::Variant, kAttentionTile, {402}, 602);
  } else {
    add(KnobKind::Variant, kAttentionTile, {802, 1202}, keys <= 32 ? 802 : 604);
  }
  if (may_be_thin) {
    add(KnobKind::Variant, kAttentionThin,
        may_be_either ? std::vector<std::int64_t>{4, kMostThinRows} : std::vector<std::int64_t>{},
        kUsualThinRows);
  }
  // The packed keys and values, the queries and their sums share L2.
  const auto fitting = static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(target.l2_bytes / 16 / width, 1))));
  add(KnobKind::Tiling, kAttentionKeys, {64, 128, 256, 512, 1024},
      std::clamp<std::int64_t>(fitting, 128, 512));
  add(KnobKind::Tiling, kAttentionRows, {48, 96, 192, 384, 768, 1536}, fitting >= 256 ? 768 : 384);
  return knobs;
}

}  // namespace autotune::codegen::cpu

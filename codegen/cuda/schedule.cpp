#include "codegen/cuda/schedule.h"

namespace autotune::codegen::cuda {
namespace {

constexpr std::int64_t kMostValuesInFlight = 400;
constexpr int kMostAccumulators = 32;
constexpr int kMostExchangeBytes = 48 << 10;
// What a multiprocessor needs to hide the latency of memory.
constexpr std::int64_t kThreadsPerMultiprocessor = 512;

// Halves the longer side until the rectangle has at most `area` squares.
void fit_area(int& down, int& across, int area) {
  while (down * across > area) (down > across ? down : across) /= 2;
}

int accumulator_limit(const Stage& stage) {
  const auto reductions = std::clamp<std::int64_t>(std::ssize(stage.reductions()), 1, kMostAccumulators);
  return static_cast<int>(std::bit_floor<std::uint64_t>(kMostAccumulators / reductions));
}

}  // namespace

const Layout* main_stage(const GridLayout& plan, Form form) {
  const Layout* best = nullptr;
  for (const Layout& layout : plan.layouts) {
    if (layout.form == form && (!best || layout.stage.points().upper() > best->stage.points().upper()))
      best = &layout;
  }
  return best;
}

int Schedule::operator[](std::string_view knob) const {
  static const std::map<std::string_view, int> kUsual{
      {kBlock, 256}, {kVectorBytes, kWidestAccess}, {kItems, 4}, {kKeepRow, 1}, {kTile, 32}, {kStages, 2}};
  if (const auto entry = config_.find(std::string(knob)); entry != config_.end())
    return static_cast<int>(entry->second);
  return kUsual.contains(knob) ? kUsual.at(knob) : 0;
}

Walk Schedule::outer_walk(const Stage& stage) const {
  Walk walk{stage.outer};
  if (walk.vars.empty()) return walk;
  const Ir& ir = stage.ir;
  for (const ValueId id : stage.reductions()) {
    for (const VarId var : ir[id].over) {
      // The lanes of a vector must stop together.
      if (ir.atom(var).limit && contains(ir.vars(*ir.atom(var).limit), walk.vars.back())) return walk;
    }
  }
  walk.width = std::min(
      width_with_shifts(ir, plan_.program.buffers, walk.vars.back(), stage.accesses(), (*this)[kVectorBytes]),
      accumulator_limit(stage));
  return walk;
}

Walk Schedule::pointwise_walk(const Stage& stage) const {
  return peel(stage.ir, plan_.program.buffers, outer_walk(stage), stage.accesses(), (*this)[kVectorBytes],
              accumulator_limit(stage));
}

Walk Schedule::pass_walk(const Stage& stage, const VarSet& vars) const {
  const std::vector<Buffer>& buffers = plan_.program.buffers;
  const std::vector<ElementAccess> accesses = stage.accesses();
  const int bytes = (*this)[kVectorBytes], most_width = accumulator_limit(stage);
  Walk walk{in_memory_order(stage, buffers, vars, accesses)};
  if (!walk.vars.empty())
    walk.width = std::min(choose_width(stage.ir, buffers, walk.vars.back(), accesses, bytes), most_width);
  return peel(stage.ir, buffers, walk, accesses, bytes, most_width);
}

Size Schedule::row_length(const Layout& layout) const {
  Size longest = 0;
  for (const Pass& pass : list_passes(layout.stage)) {
    const Size length = layout.form == Form::Rows
                            ? vector_count(layout.stage.ir, pass_walk(layout.stage, pass.vars))
                            : layout.stage.ir.count(pass.vars);
    if (length.upper() > longest.upper()) longest = length;
  }
  return longest;
}

int Schedule::items(const Stage& stage, std::int64_t steps, int wanted) {
  const std::int64_t room = std::min(steps, kMostValuesInFlight / std::ssize(stage.values()));
  return static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(room, 1, wanted)));
}

int Schedule::best_row_threads(std::int64_t rows, std::int64_t length) const {
  constexpr int kVectorsPerThread = 4;
  constexpr int kThreadsInCacheLine = 8;
  const int most = power_of_two(length, 1, target_.threads_per_block);
  int members = power_of_two(length / kVectorsPerThread, std::min(most, kThreadsInCacheLine), most);
  while (members < most && rows < target_.multiprocessors * kThreadsPerMultiprocessor / members) members *= 2;
  return members;
}

// Narrow blocks make more of them, but each should still read whole cache lines.
int Schedule::best_column_threads(std::int64_t rows, std::int64_t length) const {
  const int block = (*this)[kBlock];
  int teams = block / power_of_two(length / 8, 1, block / kWarp);
  while (teams > 8 && rows / teams < 2 * target_.multiprocessors && block / teams < length) teams /= 2;
  return teams;
}

Teams Schedule::teams(const Layout& layout) const {
  const Stage& stage = layout.stage;
  const std::int64_t length = row_length(layout).upper();
  const bool is_rows = layout.form == Form::Rows;
  const int width = is_rows ? 1 : outer_walk(stage).width;
  const std::int64_t rows = vector_count(stage.ir, {stage.outer, width}).upper();
  const bool is_main = row_length(*main_stage(plan_, layout.form)).upper() == length;
  const int wanted = is_main ? (*this)[is_rows ? kRowThreads : kColumnThreads] : 0;

  // Two exchanges, of up to 8 bytes a lane.
  const int block =
      is_rows ? (*this)[kBlock]
              : std::min<int>((*this)[kBlock], std::bit_floor<unsigned>(kMostExchangeBytes / (16 * width)));
  Teams teams;
  if (is_rows) {
    teams.members = power_of_two(length, 1, wanted > 0 ? wanted : best_row_threads(rows, length));
    teams.count = power_of_two(rows, 1, std::max(block / teams.members, 1));
  } else {
    teams.count =
        power_of_two(rows, 1, std::min(wanted > 0 ? wanted : best_column_threads(rows, length), block));
    teams.members = power_of_two(length, 1, block / teams.count);
  }
  teams.count = std::max(teams.count, kWarp / teams.members);  // shuffles take whole warps
  return teams;
}

AttentionTiles Schedule::attention_tiles(const Layout& layout) const {
  const Ir& ir = layout.stage.ir;
  const Attention& attention = *layout.stage.attention;
  const auto filled = [&](const std::vector<VarId>& axis) {
    return static_cast<int>(divide_up(ir.count(axis), 16).upper() * 16);
  };
  AttentionTiles tiles{power_of_two(ir.count(attention.rows).upper(), 16, (*this)[kAttentionRows]),
                       power_of_two(ir.count(attention.keys).upper(), 16, (*this)[kAttentionKeys]),
                       filled(attention.dots.front().depth), filled(attention.columns)};
  while (tiles.shared_bytes() > target_.shared_bytes_per_block)
    (tiles.keys > 16 ? tiles.keys : tiles.rows) /= 2;
  return tiles;
}

ProductTiles Schedule::tiles(const Layout& layout) const {
  const Ir& ir = layout.stage.ir;
  const ProductAxes& axes = layout.product;
  const int element = layout.half ? 2 : byte_size(ir[axes.reduction].dtype);
  const int square = layout.half ? 16 : 4;
  const int least_depth = layout.half ? 16 : 8;
  const int most_squares = layout.half ? 16 : element == 8 ? 2 : 4;
  ProductTiles tiles{power_of_two(ir.count(axes.rows).upper(), 16, (*this)[kTileM]),
                     power_of_two(ir.count(axes.columns).upper(), 16, (*this)[kTileN]),
                     power_of_two(ir.count(axes.depth).upper(), least_depth,
                                  std::clamp((*this)[kTileK], least_depth, 4 * least_depth))};
  tiles.stages = layout.half ? (*this)[kStages] : 2;
  const auto shared_bytes = [&] {
    if (!layout.half) return 2 * tiles.depth * (tiles.rows + tiles.columns + 8) * element;
    // Enough whichever way each operand lies.
    const auto padded = [&](int lines) { return lines * tiles.depth + 8 * std::max(lines, tiles.depth); };
    return std::max(tiles.stages * (padded(tiles.rows) + padded(tiles.columns)) * element,
                    tiles.rows * (tiles.columns + 8) * 4);
  };
  while ((tiles.shared_bytes = shared_bytes()) > target_.shared_bytes_per_block) {
    if (tiles.stages > 2) {
      --tiles.stages;
    } else if (tiles.depth > least_depth) {
      tiles.depth /= 2;
    } else {
      (tiles.rows > tiles.columns ? tiles.rows : tiles.columns) /= 2;
    }
  }

  const int owner = layout.half ? kWarp : 1;
  tiles.down = tiles.rows / square;
  tiles.across = tiles.columns / square;
  const int squares = tiles.down * tiles.across;
  fit_area(tiles.down, tiles.across, std::clamp(squares * owner / (*this)[kProductThreads], 1, most_squares));
  tiles.threads = squares / (tiles.down * tiles.across) * owner;
  return tiles;
}

}  // namespace autotune::codegen::cuda

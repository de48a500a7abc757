#include "codegen/cpu/nest_builder.h"

#include <bit>
#include <cmath>

#include "codegen/cpu/chains.h"
#include "codegen/cpu/constant_stages.h"
#include "codegen/cpu/nest_cost.h"
#include "codegen/cpu/one_sweep.h"
#include "codegen/cpu/product_shape.h"
#include "codegen/cpu/same_bits.h"
#include "codegen/cpu/structure.h"
#include "codegen/cpu/turns.h"

namespace autotune::codegen::cpu {
namespace {

// Each tile of a product's rows packs or streams the other operand again, which fewer rows would not repay.
constexpr std::int64_t kFewestProductRows = 96;
constexpr std::int64_t kProductRowMultiple = 12;
// Each tile adds a row of partial sums to a column's reduction.
constexpr std::int64_t kFewestTileRows = 8;
constexpr double kLeastBusyShare = 0.75;
constexpr std::int64_t kMostTurnedRows = 4096;
constexpr std::int64_t kOneSweep = 2;  // as a value of TILE
// A lane adds a tile's rows in one chain.
constexpr std::int64_t kMostSweptRows = 128;
constexpr double kLeastTurnedShare = 0.1;  // of the op's cost
constexpr int kMostSites = 4;
constexpr std::size_t kMostChainedStages = 64;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

class NestBuilder {
 public:
  NestBuilder(const Program& program, const CpuTarget& target, int threads, const SymbolValues& sizes,
              Choices& choices)
      : target_(target),
        threads_(threads),
        sizes_(sizes),
        choices_(choices),
        buffers_(nest_.program.buffers),
        // Another tile may still need what an update in place would overwrite.
        may_tile_(std::ranges::none_of(program.buffers, &Buffer::in_place)) {
    buffers_ = program.buffers;
    total_cost_ = instruction_cost(program, target, {});
    add(program.stages, {});
    choose_forms();
  }

  Nest finish() && { return std::move(nest_); }

 private:
  void add(const std::vector<Stage>& stages, const std::set<BufferId>& read_later) {
    std::optional<Chain> chain = choose_chain(stages, read_later);
    if (!chain) {
      for (const Stage& stage : stages) add_alone(stage);
      return;
    }
    buffers_ = std::move(chain->buffers);
    std::set<BufferId> read_after_before = read_later;
    for (const auto* later : {&chain->inside, &chain->after}) {
      for (const Stage& stage : *later) read_after_before.merge(stage.buffers());
    }
    add(chain->before, read_after_before);
    std::vector<Stage> inside;
    for (Stage& stage : chain->inside) {
      const Turn turn = stage.outer.size() == 1 && stage.ir.end(stage.outer[0]).upper() <= kMostTurnedRows
                            ? choose_turn(stage, chain->loop.tiles)
                            : Turn::None;
      if (turn == Turn::None) {
        inside.push_back(std::move(stage));
        continue;
      }
      const VarId rows = stage.outer[0];
      const std::int64_t most_rows = stage.ir.end(rows).upper();
      std::ranges::move(turn_stage(std::move(stage), turn, rows, most_rows, buffers_),
                        std::back_inserter(inside));
    }
    add_loop(std::move(chain->loop), std::move(inside));
    add(chain->after, read_later);
  }

  void add_loop(TileLoop loop, std::vector<Stage> stages) {
    loop.first = nest_.program.stages.size();
    std::ranges::move(stages, std::back_inserter(nest_.program.stages));
    loop.end = nest_.program.stages.size();
    nest_.loops.push_back(std::move(loop));
  }

  std::optional<Chain> choose_chain(const std::vector<Stage>& stages, const std::set<BufferId>& read_later) {
    if (!may_tile_ || stages.size() < 2 || stages.size() > kMostChainedStages || chains_ == kMostSites)
      return std::nullopt;
    const auto chain_of = [&](const TileSpace& space, std::int64_t rows) {
      return find_chain(stages, buffers_, Tiles(space, rows, loops_), read_later, !target_.same_bits);
    };
    // The longest chain wins, and of those the first that can cut its rows.
    std::optional<Chain> best;
    TileSpace space;
    bool may_cut = false;
    for (const TileSpace& candidate : tile_spaces(stages, buffers_)) {
      const bool has_products = std::ranges::any_of(stages, &Stage::is_product);
      for (const bool cuts : {true, false}) {
        auto chain = chain_of(candidate, !cuts          ? candidate.rows.upper()
                                         : has_products ? kFewestProductRows
                                                        : 2);
        if (!chain || (best && chain->inside.size() <= best->inside.size())) continue;
        best = std::move(chain), space = candidate, may_cut = cuts;
      }
    }
    if (!best) return std::nullopt;
    const bool has_product = std::ranges::any_of(best->inside, &Stage::is_product);
    if (!has_product && (space.batches * space.rows * best->row_bytes).upper() <= target_.l2_bytes / 2)
      return std::nullopt;

    const bool streams_weight =
        std::ranges::any_of(best->inside, [&](const Stage& stage) { return has_weight(stage); });
    const std::int64_t fitting =
        target_.l2_bytes / 2 / typical_size(has_product ? best->link_row_bytes : best->row_bytes, sizes_);
    const std::int64_t wanted = std::max(fitting, has_product ? kFewestProductRows : kFewestTileRows);
    const std::int64_t whole = space.rows.upper();
    const std::int64_t usual_rows =
        !may_cut || (streams_weight && space.batches != 1) ? whole : even_rows(space, wanted, has_product);
    const Size tiles = Tiles(space, usual_rows, 0).loop().tiles.substitute(sizes_);
    const bool is_usual = has_product && best->inside.size() == stages.size() && tiles != 1 &&
                          !(streams_weight && usual_rows < whole) && keeps_threads_busy(tiles.lower());
    const int site = chains_++;
    const bool can_sweep = !has_product && may_cut && sweep_once(best->inside, best->buffers);
    const std::int64_t answer =
        choices_.pick(site_knob(kTile, site), {0, 1, can_sweep ? kOneSweep : 1}, is_usual ? 1 : 0);
    if (answer == 0) return std::nullopt;
    const bool sweeps = answer == kOneSweep && can_sweep;
    std::int64_t rows = whole;
    if (sweeps) {
      rows = even_rows(space, std::min(kMostSweptRows, divide_up(typical_size(space.rows, {}), 2)), false);
    } else if (may_cut && whole > (has_product ? kFewestProductRows : 2)) {
      std::vector<std::int64_t> values;
      for (const std::int64_t quarters : {1, 2, 8})
        values.push_back(
            even_rows(space, std::max(wanted * quarters / 4, has_product ? 24L : 2L), has_product));
      rows = choices_.size(site_knob(kTileRows, site), values, usual_rows);
    }
    std::optional<Chain> chain = chain_of(space, rows);
    if (chain && sweeps) sweep_once(chain->inside, chain->buffers);
    ++loops_;
    return chain;
  }

  // A weight streams past each tile of rows, which costs more than the temporaries do.
  bool has_weight(const Stage& stage) const {
    const auto product = find_product(stage, buffers_);
    if (!product) return false;
    const double bytes = 4.0 * static_cast<double>(stage.ir.count(product->columns).lower()) *
                         static_cast<double>(stage.ir.count(product->depth).lower());
    return bytes > static_cast<double>(product->b_is_constant ? target_.l2_bytes / 4 : target_.l2_bytes);
  }

  bool keeps_threads_busy(std::int64_t tiles) const {
    return static_cast<double>(tiles) >=
           kLeastBusyShare * static_cast<double>(divide_up(std::max(tiles, 1L), threads_) * threads_);
  }

  // About `wanted` rows, in tiles of one size where that can be, and enough of them for the threads.
  std::int64_t even_rows(const TileSpace& space, std::int64_t wanted, bool has_product) const {
    const std::int64_t rows = typical_size(space.rows, sizes_), batches = typical_size(space.batches, sizes_);
    const std::int64_t multiple = has_product ? kProductRowMultiple : 1;
    if (!space.rows.constant()) return std::min(divide_up(wanted, multiple) * multiple, space.rows.upper());
    std::int64_t parts = divide_up(rows, wanted);
    while (!keeps_threads_busy(batches * parts) &&
           rows / (parts + 1) >= (has_product ? kFewestProductRows : 1))
      ++parts;
    // A tile that is too small is worse than one that is too large.
    if (has_product && parts > 1 && rows / parts < std::min(wanted, kFewestProductRows)) --parts;
    for (std::int64_t even = parts; even <= parts + parts / 4; ++even) {
      if (rows % even == 0 && keeps_threads_busy(batches * even)) return rows / even;
    }
    return std::min(divide_up(divide_up(rows, parts), multiple) * multiple, rows);
  }

  Turn choose_turn(const Stage& stage, const Size& runs) {
    const double cost = rank_forms(stage, buffers_, target_.vector_bytes / 4)[0].cost;
    if (cost * static_cast<double>(runs.upper()) < kLeastTurnedShare * total_cost_) return Turn::None;
    if (!may_tile_ || target_.same_bits || turns_ == kMostSites || is_constant_stage(stage, buffers_))
      return Turn::None;
    std::vector<std::int64_t> options;
    for (const Turn turn : {Turn::AlongRows, Turn::AcrossRows}) {
      if (turned_rows(stage, turn, buffers_) && (turn == Turn::AlongRows || suits_lanes(stage)))
        options.push_back(static_cast<int>(turn));
    }
    if (options.empty()) return Turn::None;
    const std::int64_t answer = choices_.pick(site_knob(kTurn, turns_++), options, 0);
    return std::ranges::count(options, answer) > 0 ? static_cast<Turn>(answer) : Turn::None;
  }

  // Long rows that are contiguous everywhere gain nothing from a lane each.
  bool suits_lanes(const Stage& stage) const {
    constexpr std::int64_t kLongestShortRow = 128;
    return stage.ir.count(list_passes(stage)[0].vars).lower() <= kLongestShortRow ||
           turned_rows(stage, Turn::AlongRows, buffers_);
  }

  void add_alone(Stage stage) {
    const Turn turn = choose_turn(stage, 1);
    if (turn == Turn::None) return nest_.program.stages.push_back(std::move(stage));
    const VarId rows = *turned_rows(stage, turn, buffers_);
    std::vector<VarId> batch = stage.outer;
    std::erase(batch, rows);
    sort_by_stride(stage, batch);

    // A tile that is turned in and out stays in L1 if it can, and has at least a cache line of each row.
    const std::int64_t length = typical_size(stage.ir.count(list_passes(stage)[0].vars), sizes_);
    const auto fitting = static_cast<std::uint64_t>(target_.l1_bytes / 16 / length);
    const std::int64_t usual = std::clamp<std::int64_t>(std::bit_floor(fitting), 32, 128);
    const std::int64_t wanted =
        choices_.size(site_knob(kTurnRows, turns_ - 1), {16, 32, 64, 128, 256}, usual);
    Tiles tiles({stage.ir.count(batch), stage.ir.end(rows)}, wanted, loops_++);
    tiles.fix_batch(stage, batch);
    const VarId within = tiles.fix_rows(stage, rows);
    add_loop(tiles.loop(), turn_stage(std::move(stage), turn, within, tiles.most_rows(), buffers_));
  }

  void choose_forms() {
    std::vector<std::vector<StageForm>> ranked;
    bool has_second = false;
    for (const Stage& stage : nest_.program.stages) {
      const int lanes = target_.vector_bytes / 4;
      ranked.push_back(target_.same_bits && has_ordered_reduction(stage)
                           ? std::vector{same_bits_form(stage, buffers_, lanes)}
                           : rank_forms(stage, buffers_, lanes));
      has_second |= ranked.back().size() > 1 && !find_product(stage, buffers_);
    }
    const bool takes_second = has_second && choices_.pick(std::string(kForm), {1}, 0) != 0;
    for (const std::vector<StageForm>& forms : ranked)
      nest_.forms.push_back(takes_second ? forms.back() : forms.front());
  }

  const CpuTarget& target_;
  int threads_;
  const SymbolValues& sizes_;
  Choices& choices_;
  Nest nest_;
  std::vector<Buffer>& buffers_;
  bool may_tile_;
  double total_cost_ = 0;
  int chains_ = 0;  // the sites so far
  int turns_ = 0;
  int loops_ = 0;
};

}  // namespace

Nest build_nest(const Program& program, const CpuTarget& target, int threads, const SymbolValues& sizes,
                Choices& choices) {
  return NestBuilder(program, target, threads, sizes, choices).finish();
}

}  // namespace autotune::codegen::cpu

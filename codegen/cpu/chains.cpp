#include "codegen/cpu/chains.h"

#include <utility>

#include "codegen/cpu/constant_stages.h"
#include "codegen/cpu/product_shape.h"
#include "codegen/lower/rewrite.h"

namespace autotune::codegen::cpu {
namespace {

constexpr std::size_t kMostTileSpaces = 3;

bool can_be_tiled(const Stage& stage, const std::vector<Buffer>& buffers) {
  // A limit follows outer variables, which a tile would replace.
  const auto has_limit = [&](ValueId id) {
    return std::ranges::any_of(stage.ir[id].over,
                               [&](VarId var) { return stage.ir.atom(var).limit.has_value(); });
  };
  return !stage.line && !stage.attention && !stage.has_window && !is_constant_stage(stage, buffers) &&
         std::ranges::none_of(stage.reductions(), has_limit);
}

class ChainFinder {
 public:
  ChainFinder(std::vector<Buffer> buffers, Tiles tiles, bool may_split_sums)
      : tiles_(std::move(tiles)), may_split_sums_(may_split_sums) {
    chain_.buffers = std::move(buffers);
  }

  std::optional<Chain> find(std::span<const Stage> stages, std::set<BufferId> read_outside) && {
    for (const Stage& stage : stages) {
      for (const BufferId id : stage.buffers()) ++users_[id];
    }
    for (const Stage& stage : stages) {
      const std::set<BufferId> used = stage.buffers();
      const auto uses_any = [&](const std::set<BufferId>& some) {
        return std::ranges::any_of(used, [&](BufferId id) { return some.contains(id); });
      };
      if (!uses_any(written_after_) && join(stage)) continue;
      if (uses_any(written_after_) || uses_any(written_)) {
        put_after(stage);
      } else {
        chain_.before.push_back(stage);
      }
    }
    // Products find their knobs by their order.
    const auto products = [&](std::span<const Stage> some) {
      return product_fingerprints(some, chain_.buffers);
    };
    if (chain_.inside.size() < 2 ||
        products(chain_.before) + products(chain_.inside) + products(chain_.after) != products(stages)) {
      return std::nullopt;
    }
    for (const Stage& stage : chain_.after) read_outside.merge(stage.buffers());
    keep_in_tile(read_outside);
    chain_.loop = tiles_.loop();
    return std::move(chain_);
  }

 private:
  // Set for a buffer that could hold whole rows of the tile space, one after another.
  std::optional<Size> row_span(BufferId id) const {
    const Size& span = chain_.buffers[id].span;
    return span.upper() == 0 ? std::nullopt
                             : span.divide_exactly(tiles_.space().batches * tiles_.space().rows);
  }

  void put_after(const Stage& stage) {
    for (const ElementAccess& store : stage.stores()) written_after_.insert(store.buffer);
    chain_.after.push_back(stage);
  }

  // A buffer that the stage shares with the loop shows which of its variables pick the tile.
  bool join(const Stage& stage) {
    if (!can_be_tiled(stage, chain_.buffers)) return false;
    std::set<BufferId> tried;
    for (const ElementAccess& access : stage.accesses()) {
      const bool is_shared =
          chain_.inside.empty() ? users_[access.buffer] > 1 : touched_.contains(access.buffer);
      if (is_shared && row_span(access.buffer) && tried.insert(access.buffer).second &&
          join_by(stage, access))
        return true;
    }
    return false;
  }

  bool join_by(const Stage& whole, const ElementAccess& access) {
    const Size row = *row_span(access.buffer);
    const TileSpace& space = tiles_.space();
    const auto leader = [&](const Ir& ir, const VarSet& vars, const Size& span) -> std::optional<VarId> {
      const auto found = std::ranges::find_if(
          vars, [&](VarId var) { return access.index.scale_of(var) * ir.end(var) == span; });
      return found == vars.end() ? std::nullopt : std::optional(*found);
    };
    std::vector<VarId> batch_vars;
    std::optional<Size> left = space.batches;
    while (left && *left != 1) {
      const auto var = leader(whole.ir, as_set(whole.outer), *left * space.rows * row);
      if (!var) return false;
      batch_vars.push_back(*var);
      left = left->divide_exactly(whole.ir.end(*var));
    }
    Stage stage = whole;
    if (!tiles_.fix_batch(stage, batch_vars) || (stage.outer.empty() && space.batches != 1)) return false;

    std::optional<Stage> combiner;
    if (tiles_.cuts_rows()) {
      // Where the last batch variable counts rows too, the one that it leaves is the newest.
      const auto var = left ? leader(whole.ir, whole.ir.vars(access.index), space.rows * row)
                            : std::optional(std::ranges::max(stage.outer));
      if (!var || !stage.ir.end(*var).divide_exactly(space.rows)) return false;
      if (contains(stage.outer, *var)) {
        tiles_.fix_rows(stage, *var);
      } else {
        auto partial = stage.is_product || !may_split_sums_ ? std::nullopt
                                                            : tiles_.reduce_tile(stage, *var, chain_.buffers);
        if (!partial) return false;
        combiner = std::exchange(stage, std::move(*partial));
      }
    }
    if (!reads_own_tile(stage) ||
        product_fingerprint(stage, chain_.buffers) != product_fingerprint(whole, chain_.buffers)) {
      return false;
    }
    admit(std::move(stage));
    if (combiner) put_after(*combiner);
    return true;
  }

  bool keeps_to_tile(const Ir& ir, const ElementAccess& access) const {
    const auto row = row_span(access.buffer);
    return row && ir.always_within(access.index - tiles_.start(*row), tiles_.reach(*row));
  }

  bool reads_own_tile(const Stage& stage) const {
    return std::ranges::all_of(stage.accesses(), [&](const ElementAccess& access) {
      return !written_.contains(access.buffer) ||
             (!written_loosely_.contains(access.buffer) && keeps_to_tile(stage.ir, access));
    });
  }

  void admit(Stage stage) {
    for (const BufferId id : stage.buffers()) {
      if (written_.contains(id) && links_.insert(id).second)
        chain_.link_row_bytes = chain_.link_row_bytes + row_bytes(id);
    }
    for (const ElementAccess& access : stage.accesses()) {
      if (keeps_to_tile(stage.ir, access) && touched_.insert(access.buffer).second)
        chain_.row_bytes = chain_.row_bytes + row_bytes(access.buffer);
    }
    for (const ElementAccess& store : stage.stores()) {
      written_.insert(store.buffer);
      if (!keeps_to_tile(stage.ir, store)) written_loosely_.insert(store.buffer);
    }
    chain_.inside.push_back(std::move(stage));
  }

  Size row_bytes(BufferId id) const { return *row_span(id) * byte_size(chain_.buffers[id].dtype); }

  // A temporary that only the loop uses needs room for one tile.
  void keep_in_tile(const std::set<BufferId>& read_outside) {
    std::map<BufferId, Size> starts;
    for (const BufferId id : links_) {
      Buffer& buffer = chain_.buffers[id];
      if (buffer.role != BufferRole::Temporary || read_outside.contains(id)) continue;
      starts[id] = tiles_.start(*row_span(id));
      buffer.span = tiles_.most_reach(*row_span(id));
      buffer.in_tile = true;
    }
    for (Stage& stage : chain_.inside) {
      move_accesses(stage, [&](const ElementAccess& access) -> std::optional<ElementAccess> {
        const auto start = starts.find(access.buffer);
        if (start == starts.end()) return std::nullopt;
        return ElementAccess{access.buffer, access.index - start->second};
      });
    }
  }

  Tiles tiles_;
  bool may_split_sums_;
  Chain chain_;
  std::map<BufferId, int> users_;
  std::set<BufferId> touched_;  // by the loop, within the tile
  std::set<BufferId> written_;
  std::set<BufferId> written_loosely_;  // perhaps outside the tile's rows, so the loop may not read them
  std::set<BufferId> written_after_;
  std::set<BufferId> links_;
};

}  // namespace

std::vector<TileSpace> tile_spaces(std::span<const Stage> stages, const std::vector<Buffer>& buffers) {
  std::vector<TileSpace> spaces;
  const auto add = [&](const TileSpace& space) {
    const bool is_useful = space.batches * space.rows != 1 && (space.batches * space.rows).upper() > 0;
    if (is_useful && spaces.size() < kMostTileSpaces && std::ranges::count(spaces, space) == 0)
      spaces.push_back(space);
  };
  for (const Stage& stage : stages) {
    const auto product = can_be_tiled(stage, buffers) ? find_product(stage, buffers) : std::nullopt;
    if (!product) continue;
    const Size batches = stage.ir.count(product->batch), rows = stage.ir.count(product->rows);
    add({batches, rows});
    if (product->rows.size() > 1) {
      const Size last = stage.ir.end(product->rows.back());
      add({batches * *rows.divide_exactly(last), last});
    }
  }
  for (const Stage& stage : stages) {
    if (!can_be_tiled(stage, buffers) || stage.is_product || stage.outer.empty()) continue;
    std::vector<VarId> vars = stage.outer;
    sort_by_stride(stage, vars);
    // A column's sum suggests nothing: its own rows are what it reduces.
    const bool is_rows =
        stage.reductions().empty() ? vars.size() > 1 : rank_forms(stage, buffers, 8)[0].form == Form::Rows;
    if (is_rows || vars.size() > 1) add({1, stage.ir.end(vars[0])});
  }
  return spaces;
}

std::optional<Chain> find_chain(std::span<const Stage> stages, std::vector<Buffer> buffers, Tiles tiles,
                                const std::set<BufferId>& read_later, bool may_split_sums) {
  if (tiles.loop().tiles == 1) return std::nullopt;
  return ChainFinder(std::move(buffers), std::move(tiles), may_split_sums).find(stages, read_later);
}

}  // namespace autotune::codegen::cpu

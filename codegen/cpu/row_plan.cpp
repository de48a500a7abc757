#include "codegen/cpu/row_plan.h"

#include <algorithm>
#include <limits>

namespace autotune::codegen::cpu {
namespace {

// By KEEP: the least that recomputing a value must cost for it to be kept.
constexpr int kWorthKeeping[] = {std::numeric_limits<int>::max(), 8, 3};
// Down columns, even a plain load gains: rows a power of two apart would evict one another.
constexpr int kWorthKeepingInColumns[] = {std::numeric_limits<int>::max(), 8, 1};
constexpr std::int64_t kScratchMultiple = 16;

class RowPlanner {
 public:
  RowPlanner(StagePrinter& printer, int rows_in_hand, bool pipelined, const ColumnTile* tile = nullptr)
      : p_(printer), ir_(printer.ir), slot_(ir_.new_var(rows_in_hand)), pipelined_(pipelined), tile_(tile) {}

  RowLayout plan() {
    for (const Pass& pass : list_passes(p_.stage)) add(pass);
    add_prefetches();
    return {std::move(passes_), p_.stage.row_stores, slot_};
  }

 private:
  std::vector<VarId> ordered_vars(const Pass& pass) const {
    if (!tile_) return loop_order(p_.stage, pass, p_.schedule.lanes());
    std::vector<VarId> vars = pass.vars;
    sort_by_stride(p_.stage, vars);
    vars.push_back(tile_->axis);
    return vars;
  }

  void add(const Pass& pass) {
    RowPass planned{ordered_vars(pass), pass.reductions};
    for (const ValueId id : pass.reductions)
      planned.body.accumulations.push_back({"", ir_[id].op, ir_[id].args[0]});
    for (const ElementAccess& store : pass.stores) {
      // An output is written by the first pass that has it, unless that would spoil an input.
      const auto earlier =
          p_.buffers[store.buffer].in_place ? std::nullopt : computed_in(store.value, planned);
      if (earlier) {
        passes_[*earlier].body.stores.push_back(rewriters_[*earlier].store(store));
      } else {
        planned.body.stores.push_back(store);
      }
    }
    if (planned.body.roots().empty()) return;

    Rewriter& rewriter = rewriters_.emplace_back(ir_);
    std::set<ValueId> seen;
    for (const ValueId root : planned.body.roots()) reuse_earlier_work(root, planned, rewriter, seen);
    planned.body = planned.body.rewritten(rewriter);
    passes_.push_back(std::move(planned));
  }

  // The earlier pass that computes this value in the same order.
  std::optional<int> computed_in(ValueId id, const RowPass& pass) const {
    const auto entry = first_pass_.find({id, pass.vars});
    if (entry == first_pass_.end() || entry->second == passes_.size()) return std::nullopt;
    return entry->second;
  }

  bool varies(ValueId id, const RowPass& pass) const {
    const VarSet& vars = ir_[id].vars;
    return contains(vars, pass.vars.back()) && (!tile_ || contains(vars, pass.vars[pass.vars.size() - 2]));
  }

  // Stops counting at `enough`.
  int recompute_cost(ValueId id, const RowPass& pass, int enough) const {
    if (!varies(id, pass)) return 0;
    if (kept_.contains({id, pass.vars})) return 1;
    int cost = value_cost(ir_, id, pass.vars.back(), p_.schedule.lanes());
    for (const ValueId operand : ir_.operands(id)) {
      if (cost < enough) cost += recompute_cost(operand, pass, enough - cost);
    }
    return cost;
  }

  void reuse_earlier_work(ValueId id, const RowPass& pass, Rewriter& rewriter, std::set<ValueId>& seen) {
    if (!varies(id, pass) || !seen.insert(id).second) return;
    const int keep = tile_ && !tile_->may_keep ? 0 : p_.schedule.value(kKeep);
    if (const auto earlier = computed_in(id, pass); earlier && keep > 0) {
      const int enough = (tile_ ? kWorthKeepingInColumns : kWorthKeeping)[keep];
      if (!kept_.contains({id, pass.vars}) && recompute_cost(id, pass, enough) >= enough)
        keep_value(id, *earlier);
      if (const auto load = kept_.find({id, pass.vars}); load != kept_.end()) {
        rewriter.replace_value(id, load->second);
        return;
      }
    }
    first_pass_.try_emplace({id, pass.vars}, passes_.size());
    for (const ValueId operand : ir_.operands(id)) reuse_earlier_work(operand, pass, rewriter, seen);
  }

  void keep_value(ValueId id, int pass) {
    const std::vector<VarId>& vars = passes_[pass].vars;
    Index index;
    Size count = 1;
    for (const VarId var : vars) {
      const bool in_tile = tile_ && var == tile_->axis;
      const Size extent = in_tile ? tile_->width + p_.schedule.lanes() : ir_.end(var);
      index = index * extent + (in_tile ? tile_->position : Index::of(var));
      count = count * extent;
    }
    const Size pitch =
        floor_div(count + (p_.schedule.lanes() + kScratchMultiple - 1), kScratchMultiple) * kScratchMultiple;
    if (ir_.end(slot_) != 1) index = index + Index::of(slot_) * pitch;
    const BufferId buffer = p_.add_scratch(ir_.label(id), ir_[id].dtype, pitch * ir_.end(slot_));
    p_.buffers[buffer].padded = true;
    passes_[pass].body.stores.push_back({buffer, index, rewriters_[pass].value(id)});
    kept_[{id, vars}] = ir_.load(buffer, ir_[id].dtype, index, ir_.truth(true));
  }

  // Memory idles while a pass computes from cache, so the dearest pass fetches for the others: the next row
  // for the first, and this row's outputs for the last.
  void add_prefetches() {
    if (passes_.empty()) return;
    const auto cost = [&](const RowPass& pass) {
      Pass plain{.vars = pass.vars};
      for (const ValueId root : pass.body.roots()) plain.stores.push_back({.value = root});
      return pass_cost(ir_, plain, pass.vars.back(), p_.schedule.lanes());
    };
    RowPass& dearest = *std::ranges::max_element(passes_.rbegin(), passes_.rend(), {}, cost);
    std::set<BufferId> fetched;
    for (RowPass& pass : passes_) {
      const VarId axis = pass.vars.back();
      std::vector<ElementAccess> loads = p_.loads_of(pass.body.roots());
      std::erase_if(loads, [&](const ElementAccess& load) { return !fetched.insert(load.buffer).second; });
      pass.body.append({.prefetches = p_.prefetches_for(kPrefetch, loads, axis)});

      const bool writes_last = !pipelined_ && &pass == &passes_.back() && dearest.vars == pass.vars;
      (writes_last ? dearest : pass)
          .body.append({.prefetches = p_.prefetches_for(kPrefetchOut, pass.body.stores, axis)});

      if (pipelined_ || passes_.size() == 1 || p_.stage.outer.empty()) continue;
      RowPass& fetcher = &dearest == &pass ? passes_.back() : dearest;
      if (fetcher.vars != pass.vars || &fetcher == &pass) continue;
      for (Prefetch prefetch : p_.prefetches_for(kPrefetchRow, loads, axis)) {
        const Size ahead =
            tile_ ? tile_->width : prefetch.index.scale_of(p_.stage.outer.back()) * ir_.end(slot_);
        prefetch.index = prefetch.index + Index(ahead);
        if (ahead != 0) fetcher.body.prefetches.push_back(prefetch);
      }
    }
  }

  StagePrinter& p_;
  Ir& ir_;
  VarId slot_;
  bool pipelined_;
  const ColumnTile* tile_;
  std::vector<RowPass> passes_;
  std::vector<Rewriter> rewriters_;  // for each pass, from the stage's values to its own
  std::map<std::pair<ValueId, std::vector<VarId>>, int> first_pass_;
  std::map<std::pair<ValueId, std::vector<VarId>>, ValueId> kept_;
};

}  // namespace

RowLayout RowLayout::rewritten(Rewriter& rewriter) const {
  RowLayout copy = *this;
  for (RowPass& pass : copy.passes) {
    pass.body = pass.body.rewritten(rewriter);
    for (ValueId& id : pass.reductions) id = rewriter.value(id);
  }
  rewriter.rewrite(copy.row_stores);
  return copy;
}

void RowPass::append(const RowPass& other) {
  vars = other.vars;
  reductions.insert(reductions.end(), other.reductions.begin(), other.reductions.end());
  body.append(other.body);
}

RowLayout plan_columns(StagePrinter& printer, const ColumnTile& tile) {
  return RowPlanner(printer, 1, false, &tile).plan();
}

RowLayout plan_row(StagePrinter& printer, int rows_in_hand, bool pipelined) {
  return RowPlanner(printer, rows_in_hand, pipelined).plan();
}

RowLayout at_row(StagePrinter& printer, const RowLayout& plan, const Size& row, const Index& slot) {
  Rewriter rewriter(printer.ir);
  rewriter.replace_var(plan.slot, slot);
  std::vector<VarId> own_vars;
  for (const VarId var : printer.stage.outer) {
    rewriter.replace_var(var, Index::of(own_vars.emplace_back(printer.ir.new_var(printer.ir.end(var)))));
  }
  printer.bind_digits(own_vars, printer.define("row", printer.sizes(row)));
  return plan.rewritten(rewriter);
}

}  // namespace autotune::codegen::cpu

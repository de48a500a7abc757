// Reductions in which each lane has a row of its own.
//
// A task takes a tile of columns, whose results so far wait in scratch. It sweeps across the tile a block of
// rows at a time, so that memory is read in long runs and a block is still summed in registers.
#include <algorithm>

#include "codegen/cpu/row_plan.h"

namespace autotune::codegen::cpu {
namespace {

constexpr std::int64_t kLongestUnblockedPass = 32;
constexpr std::int64_t kLongestF32Sum = 4096;
constexpr std::int64_t kMostKeptInTile = 1 << 18;
constexpr std::int64_t kTileMultiple = 16;

class ColumnPrinter {
 public:
  ColumnPrinter(StagePrinter& printer, VarId axis) : p_(printer), ir_(printer.ir), axis_(axis), known_(ir_) {}

  void print() {
    const std::vector<Pass> passes = list_passes(p_.stage);

    std::int64_t longest = 1;
    for (const Pass& pass : passes) longest = std::max(longest, ir_.count(pass.vars).upper());
    const std::int64_t widest_kept = kMostKeptInTile / longest / kTileMultiple * kTileMultiple;
    const bool keeps = revisits_rows(p_.stage) && widest_kept > 0 && p_.schedule.value(kKeep) > 0;
    const Size tile = keeps ? min(p_.knob(kColumns, 1), widest_kept) : p_.knob(kColumns, 1);
    const Size columns = p_.sizes.extent(ir_.end(axis_));
    const VarId tile_var = ir_.new_var(floor_div(ir_.end(axis_) + tile - 1, tile));
    std::vector<VarId> vars = p_.stage.outer;
    std::erase(vars, axis_);
    sort_by_stride(p_.stage, vars);
    vars.push_back(tile_var);
    p_.bind_digits(vars, p_.open_task_loop(ir_.count(vars)));

    const Size first = p_.define("first", p_.print.index(Index::of(tile_var) * tile));
    tile_ = {first, p_.define("end", p_.sizes(min(first + tile, columns)))};
    in_tile_ = Index::of(axis_) - Index::of(p_.bound_var(first, {0, columns}));

    RowLayout plan = plan_columns(p_, {axis_, in_tile_, tile, keeps});
    is_only_pass_ = plan.passes.size() == 1;
    for (RowPass& pass : plan.passes) {
      pass.vars.pop_back();
      if (pass.reductions.empty()) {
        print_stores(pass);
      } else {
        print_reductions(pass);
      }
    }
    sweep_once(Body{.stores = p_.stage.row_stores}.rewritten(known_));
    p_.print.close();
  }

 private:
  using Step = std::function<void(const std::vector<Body>&)>;

  void sweep_once(const Body& body) {
    if (!body.stores.empty()) p_.vector_loop(p_.plan_vector_loop(axis_, body), tile_, body);
  }

  bool is_blocked(const RowPass& pass) const { return ir_.count(pass.vars).upper() > kLongestUnblockedPass; }

  // Opens the pass's loops outside the sweep, and leaves in `inside_` those that each step runs.
  void sweep(const RowPass& pass, const Body& body, const Body& to_size_by, const Step& step) {
    inside_.clear();
    int opened = 0;
    for (const VarId var : pass.vars) {
      const Range range = p_.range_of(var);
      if (!is_blocked(pass)) {
        inside_.emplace_back(var, range);
        continue;
      }
      ++opened;
      if (var != pass.vars.back()) {
        p_.open_var_loop(var, range);
        continue;
      }
      const Size block = p_.knob(kBlock, 1);
      const Size start = p_.open_loop("block", range, block);
      inside_.emplace_back(var, Range{start, p_.define("end", p_.sizes(min(start + block, range.end)))});
    }
    VectorLoop loop = p_.plan_vector_loop(axis_, to_size_by);
    loop.step = step;
    p_.vector_loop(loop, tile_, body);
    while (opened-- > 0) p_.print.close();
  }

  void in_step_loops(const RowPass& pass, const std::vector<Body>& vectors) {
    p_.unless_empty({0, ir_.count(pass.vars)}, [&] {
      for (const auto& [var, range] : inside_) {
        for (const Body& body : vectors) p_.print.hoist(body.roots());
        p_.open_var_loop(var, range);
      }
      p_.step(vectors);
      for (std::size_t open = inside_.size(); open > 0; --open) p_.print.close();
    });
  }

  // The same columns of the next block.
  std::vector<Prefetch> next_block(const RowPass& pass, std::span<const ValueId> roots) {
    if (!is_blocked(pass)) return {};
    std::vector<Prefetch> prefetches = p_.prefetches_for(kPrefetchRow, p_.loads_of(roots), axis_);
    for (Prefetch& prefetch : prefetches) {
      prefetch.index = prefetch.index + Index(prefetch.index.scale_of(pass.vars.back()) * p_.knob(kBlock, 1));
    }
    return prefetches;
  }

  void print_stores(const RowPass& pass) {
    const Body body = pass.body.rewritten(known_);
    p_.unless_empty({0, ir_.count(pass.vars)}, [&] {
      sweep(pass, body, body, [&](const std::vector<Body>& vectors) { in_step_loops(pass, vectors); });
    });
  }

  void print_reductions(const RowPass& pass) {
    Body start;
    Body body;  // first the stores that add each block's accumulators to scratch, then the pass's own
    const Body terms = pass.body.rewritten(known_);
    for (std::size_t at = 0; at < pass.reductions.size(); ++at) {
      const ValueId id = pass.reductions[at];
      const IrValue& whole = ir_[id];
      const bool widens = whole.op == Primitive::Sum && whole.dtype == DType::F32 &&
                          ir_.count(pass.vars).upper() > kLongestF32Sum;
      const DType dtype = widens ? DType::F64 : whole.dtype;
      const BufferId buffer = p_.add_scratch(ir_.label(id), dtype, p_.knob(kColumns, 1));
      const ValueId so_far = ir_.load(buffer, dtype, in_tile_, ir_.truth(true));

      ValueId total = ir_.reduce(whole.op, terms.accumulations[at].term, whole.over, whole.vars);
      if (is_blocked(pass)) {
        start.stores.push_back({buffer, in_tile_, ir_.identity(whole.op, dtype)});
        total = ir_.apply(Ir::combiner(whole.op, dtype), dtype,
                          {so_far, ir_.apply(Primitive::Convert, dtype, {total})});
      }
      body.stores.push_back({buffer, in_tile_, total});
      known_.replace_value(id, ir_.apply(Primitive::Convert, whole.dtype, {so_far}));
    }
    body.append({.stores = terms.stores, .prefetches = terms.prefetches});
    if (is_only_pass_) body.append({.prefetches = next_block(pass, terms.roots())});
    sweep_once(start);
    sweep(pass, body, terms, [&](const std::vector<Body>& vectors) { print_block(pass, vectors); });
  }

  void print_block(const RowPass& pass, const std::vector<Body>& vectors) {
    const int width = p_.print.lanes().width;
    std::vector<Body> terms(vectors.size());
    std::vector<ElementAccess> stores;
    for (std::size_t vector = 0; vector < vectors.size(); ++vector) {
      terms[vector].stores.assign(vectors[vector].stores.begin() + std::ssize(pass.reductions),
                                  vectors[vector].stores.end());
      terms[vector].prefetches = vectors[vector].prefetches;
    }
    for (std::size_t at = 0; at < pass.reductions.size(); ++at) {
      const std::string name = p_.print.fresh_name("partial");
      std::vector<std::string> starts;
      for (std::size_t vector = 0; vector < vectors.size(); ++vector) {
        const ElementAccess& store = stores.emplace_back(vectors[vector].stores[at]);
        const std::vector<ValueId> values = ir_.cone({&store.value, 1}, false);
        const ValueId id =
            *std::ranges::find(values, Kind::Reduce, [&](ValueId value) { return ir_[value].kind; });
        terms[vector].accumulations.push_back({name, ir_[id].op, ir_[id].args[0]});
        starts.push_back(p_.print.as_width(ir_.identity(ir_[id].op, ir_[id].dtype), width));
        p_.print.bind_value(id, fmt::format("{}[{}]", name, vector));
      }
      p_.out.line("at::vec<{}, {}> {}[] = {{{}}};", lane_type(ir_[terms[0].accumulations.back().term].dtype),
                  width, name, joined(starts));
    }
    in_step_loops(pass, terms);
    p_.print.store(stores, false);
  }

  StagePrinter& p_;
  Ir& ir_;
  VarId axis_;
  Rewriter known_;  // finished reductions become loads from scratch
  Range tile_;
  bool is_only_pass_ = false;
  Index in_tile_;
  std::vector<std::pair<VarId, Range>> inside_;
};

}  // namespace

void print_column_stage(StagePrinter& printer, const StageForm& form) {
  ColumnPrinter(printer, form.axis).print();
}

}  // namespace autotune::codegen::cpu

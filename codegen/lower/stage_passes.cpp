#include "codegen/lower/stage_passes.h"

#include <algorithm>
#include <set>

#include "codegen/lower/rewrite.h"

namespace autotune::codegen {
namespace {

// Unrolling stops before a stage holds this many values.
constexpr std::int64_t kMostUnrolledValues = 600;

// Every index in the stage, those inside divisions included.
std::vector<Index> all_indices(const Stage& stage) {
  std::vector<Index> indices;
  for (const ElementAccess& store : stage.stores()) indices.push_back(store.index);
  for (const ValueId id : stage.values()) {
    if (!stage.ir[id].index.terms.empty()) indices.push_back(stage.ir[id].index);
  }
  std::set<AtomId> seen;
  for (std::size_t next = 0; next < indices.size(); ++next) {
    const std::vector<Term> terms = indices[next].terms;
    for (const Term& term : terms) {
      if (seen.insert(term.atom).second) indices.push_back(stage.ir.atom(term.atom).operand);
    }
  }
  return indices;
}

std::optional<std::pair<VarId, VarId>> find_mergeable(const Stage& stage) {
  std::vector<VarSet> loops{as_set(stage.outer), as_set(stage.inner)};
  for (const ValueId id : stage.reductions()) loops.push_back(stage.ir[id].over);
  VarSet vars;
  for (const VarSet& loop : loops) vars = unite(vars, loop);
  const std::vector<Index> indices = all_indices(stage);

  for (const VarId major : vars) {
    for (const VarId minor : vars) {
      const auto has_both_or_neither = [&](const VarSet& loop) {
        return contains(loop, major) == contains(loop, minor);
      };
      const auto walks_as_one = [&](const Index& index) {
        return index.scale_of(major) == index.scale_of(minor) * stage.ir.end(minor);
      };
      // A back end looks for a window's own axes.
      if (stage.has_window && stage.is_product && !contains(stage.outer, major)) continue;
      if (major != minor && std::ranges::all_of(loops, has_both_or_neither) &&
          std::ranges::all_of(indices, walks_as_one)) {
        return std::pair(major, minor);
      }
    }
  }
  return std::nullopt;
}

bool is_short(const Size& count, std::int64_t longest) {
  return count.constant() && *count.constant() <= longest;
}

// One rewriter for each point of the variables.
std::vector<Rewriter> each_point(Ir& ir, std::span<const VarId> vars, const Rewriter& base) {
  std::vector<Rewriter> points;
  for (std::int64_t point = 0; point < *ir.count(vars).constant(); ++point) {
    Rewriter& rewriter = points.emplace_back(base);
    std::int64_t rest = point;
    for (auto var = vars.rbegin(); var != vars.rend(); ++var) {
      const std::int64_t extent = *ir.end(*var).constant();
      rewriter.replace_var(*var, Index(rest % extent));
      rest /= extent;
    }
  }
  return points;
}

std::vector<ElementAccess> at_each_point(Ir& ir, std::span<const VarId> vars,
                                         const std::vector<ElementAccess>& stores) {
  std::vector<ElementAccess> copies;
  for (Rewriter& point : each_point(ir, vars, Rewriter(ir))) {
    for (const ElementAccess& store : stores) copies.push_back(point.store(store));
  }
  return copies;
}

void unroll_short_rows(Stage& stage, std::int64_t longest) {
  Ir& ir = stage.ir;
  const std::vector<ValueId> reductions = stage.reductions();
  const auto is_short_reduction = [&](ValueId id) { return is_short(ir.count(ir[id].over), longest); };
  if (!is_short(ir.count(stage.inner), longest) || !std::ranges::all_of(reductions, is_short_reduction))
    return;
  if (std::ssize(stage.values()) * longest > kMostUnrolledValues) return;

  Rewriter unrolled(ir);
  for (const ValueId id : reductions) {
    const IrValue& reduction = ir[id];
    std::optional<ValueId> total;
    for (Rewriter& point : each_point(ir, reduction.over, unrolled)) {
      const ValueId term = point.value(reduction.args[0]);
      total = total ? ir.apply(Ir::combiner(reduction.op, reduction.dtype), reduction.dtype, {*total, term})
                    : ir.first_step(reduction.op, term);
    }
    unrolled.replace_value(id, *total);
  }
  unrolled.rewrite(stage.inner_stores);
  unrolled.rewrite(stage.row_stores);
  for (const ElementAccess& store : at_each_point(ir, stage.inner, stage.inner_stores))
    stage.row_stores.push_back(store);
  stage.inner.clear();
  stage.inner_stores.clear();
  stage.wants_split = stage.is_product = false;
}

}  // namespace

void merge_axes(Stage& stage) {
  while (const auto pair = find_mergeable(stage)) {
    const auto [major, minor] = *pair;
    const VarId merged = stage.ir.new_var(stage.ir.end(major) * stage.ir.end(minor));
    Rewriter rewriter(stage.ir);
    rewriter.rebind_reductions().replace_var(major, Index()).replace_var(minor, Index::of(merged));
    rewriter.rewrite(stage.inner_stores);
    rewriter.rewrite(stage.row_stores);
    for (std::vector<VarId>* axes : {&stage.outer, &stage.inner}) {
      std::erase(*axes, major);
      std::replace(axes->begin(), axes->end(), minor, merged);
    }
  }
}

void unroll_short_axes(Stage& stage, std::int64_t longest) {
  unroll_short_rows(stage, longest);
  if (stage.is_product) return;
  const bool has_reductions = !stage.reductions().empty();
  for (const VarId axis : std::vector(stage.outer)) {
    const Size extent = stage.ir.end(axis);
    if (!is_short(extent, longest) || (stage.outer.size() == 1 && !has_reductions)) continue;
    if (std::ssize(stage.values()) * *extent.constant() > kMostUnrolledValues) continue;
    // Only where the axis is innermost in memory: elsewhere it is a fine outer loop.
    const auto is_innermost = [&](const ElementAccess& access) {
      return access.index.scale_of(axis) == 1 &&
             std::ranges::any_of(access.index.terms, [&](const Term& term) { return term.scale == extent; });
    };
    if (std::ranges::none_of(stage.accesses(), is_innermost)) continue;
    stage.inner_stores = at_each_point(stage.ir, {&axis, 1}, stage.inner_stores);
    stage.row_stores = at_each_point(stage.ir, {&axis, 1}, stage.row_stores);
    std::erase(stage.outer, axis);
  }
}

bool reduces_side_by_side(const Stage& stage) {
  const Ir& ir = stage.ir;
  const std::vector<ValueId> reductions = stage.reductions();
  const auto is_reduce = [&](ValueId value) { return ir[value].kind == Kind::Reduce; };
  const auto has_limit = [&](VarId var) { return ir.atom(var).limit.has_value(); };
  return !reductions.empty() && stage.inner.empty() && std::ranges::all_of(reductions, [&](ValueId id) {
    return ir[id].over == ir[reductions[0]].over && std::ranges::none_of(ir[id].over, has_limit) &&
           std::ranges::none_of(ir.cone(ir[id].args, false), is_reduce);
  });
}

Stage reduce_piece(Stage& stage, const ReducedPiece& piece, std::vector<Buffer>& buffers) {
  Ir& ir = stage.ir;
  Stage partial{.outer = stage.outer};
  const auto slot = [&](Index index) {
    for (const VarId var : stage.outer) index = index * ir.end(var) + Index::of(var);
    return index;
  };
  const VarSet row = unite(as_set(stage.outer), ir.vars(piece.number));
  Rewriter in_piece(ir);
  in_piece.replace_var(piece.cut, piece.start + Index::of(piece.within));
  Rewriter combined(ir);
  for (const ValueId id : stage.reductions()) {
    const IrValue& whole = ir[id];
    VarSet over = unite(whole.over, {piece.within});
    std::erase(over, piece.cut);
    const auto buffer = static_cast<BufferId>(buffers.size());
    buffers.push_back(
        {BufferRole::Temporary, "partial", whole.dtype, ir.end(piece.part) * ir.count(stage.outer)});
    partial.row_stores.push_back(
        {buffer, slot(piece.number), ir.reduce(whole.op, in_piece.value(whole.args[0]), over, row)});
    const ValueId term = ir.load(buffer, whole.dtype, slot(Index::of(piece.part)), ir.truth(true));
    combined.replace_value(id, ir.reduce(whole.op, term, {piece.part}, whole.vars));
  }
  combined.rewrite(stage.row_stores);
  partial.ir = ir;
  return partial;
}

std::optional<Stage> split_reductions(Stage& stage, std::int64_t parts, std::vector<Buffer>& buffers) {
  if (!reduces_side_by_side(stage)) return std::nullopt;
  Ir& ir = stage.ir;
  const VarSet over = ir[stage.reductions()[0]].over;

  // Whole vectors in each piece, so that only the last piece has a tail.
  constexpr std::int64_t kPieceMultiple = 16;
  const VarId cut = *std::ranges::max_element(over, {}, [&](VarId var) { return ir.end(var).upper(); });
  const Size extent = ir.end(cut);
  const std::int64_t multiple = extent.upper() >= parts * kPieceMultiple * 8 ? kPieceMultiple : 1;
  const Size length = floor_div(extent + (parts * multiple - 1), parts * multiple) * multiple;
  const VarId part = ir.new_var(parts);
  const VarId within = ir.new_var(length);
  if (length * parts != extent) ir.set_limit(within, Index(extent) - Index::of(part) * length);

  Stage partial =
      reduce_piece(stage, {cut, Index::of(part) * length, within, Index::of(part), part}, buffers);
  partial.outer.insert(partial.outer.begin(), part);
  return partial;
}

}  // namespace autotune::codegen

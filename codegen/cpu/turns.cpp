#include "codegen/cpu/turns.h"

#include "codegen/lower/rewrite.h"

namespace autotune::codegen::cpu {
namespace {

constexpr std::int64_t kLongestTurnedRow = 8192;
constexpr std::int64_t kFewestTurnedRows = 8;
constexpr std::int64_t kPitchMultiple = 16;

// The variables of a row, if every pass takes them all. One along which a tensor is contiguous comes last.
std::vector<VarId> row_vars(const Stage& stage) {
  const std::vector<Pass> passes = list_passes(stage);
  const auto differs = [&](const Pass& pass) { return pass.vars != passes[0].vars; };
  const auto has_limit = [&](VarId var) { return stage.ir.atom(var).limit.has_value(); };
  if (passes.empty() || std::ranges::any_of(passes, differs) ||
      std::ranges::any_of(passes[0].vars, has_limit))
    return {};
  std::vector<VarId> vars = passes[0].vars;
  sort_by_stride(stage, vars);
  return vars;
}

bool needs_turn(const Ir& ir, const ElementAccess& access, Turn turn, VarId rows, VarId along,
                const std::vector<Buffer>& buffers) {
  const IrValue& value = ir[access.value];
  const bool is_guarded =
      value.kind == Kind::Load && value.buffer == access.buffer && ir.known_truth(value.args[0]) != true;
  const auto is_var = [&](const Term& term) { return ir.atom(term.atom).kind == AtomKind::Var; };
  const DType dtype = buffers[access.buffer].dtype;
  if (is_guarded || dtype == DType::Bool || byte_size(compute_type(dtype)) != 4 ||
      !std::ranges::all_of(access.index.terms, is_var)) {
    return false;
  }
  const auto [lanes, other] = turn == Turn::AlongRows ? std::pair(along, rows) : std::pair(rows, along);
  const Size stride = access.index.scale_of(lanes);
  return stride != 0 && stride != 1 && access.index.scale_of(other) == 1;
}

}  // namespace

std::optional<VarId> turned_rows(const Stage& stage, Turn turn, const std::vector<Buffer>& buffers) {
  if (stage.is_product || stage.line || stage.has_window || stage.sums_columns) return std::nullopt;
  const std::vector<VarId> row = row_vars(stage);
  if (row.empty() || stage.ir.count(row).upper() > kLongestTurnedRow) return std::nullopt;
  const std::vector<ElementAccess> accesses = stage.accesses();
  // With nothing contiguous along its rows, the stage already has a lane for each.
  const auto lies_along = [&](const ElementAccess& access) { return access.index.scale_of(row.back()) == 1; };
  const auto is_large = [&](const ElementAccess& access) {
    return intersects(stage.ir.vars(access.index), as_set(stage.outer));
  };
  if (std::ranges::none_of(
          accesses, [&](const ElementAccess& access) { return lies_along(access) && is_large(access); }))
    return std::nullopt;
  // The variable that leaves the most tensors contiguous, and among equals the one that moves least.
  std::vector<VarId> vars = stage.outer;
  sort_by_stride(stage, vars);
  std::optional<VarId> best;
  std::ptrdiff_t most = 0;
  for (const VarId var : vars) {
    const auto is_turned = [&](const ElementAccess& access) {
      return needs_turn(stage.ir, access, turn, var, row.back(), buffers);
    };
    if (stage.ir.end(var).upper() < kFewestTurnedRows || std::ranges::none_of(accesses, is_turned)) continue;
    const std::ptrdiff_t served = std::ranges::count_if(accesses, [&](const ElementAccess& access) {
      return is_turned(access) || (turn == Turn::AcrossRows && access.index.scale_of(var) == 1);
    });
    if (served >= most) best = var, most = served;
  }
  return best;
}

std::vector<Stage> turn_stage(Stage stage, Turn turn, VarId rows, std::int64_t most_rows,
                              std::vector<Buffer>& buffers) {
  Ir& ir = stage.ir;
  const std::vector<VarId> row = row_vars(stage);
  std::vector<VarId> vars = row;
  vars.insert(turn == Turn::AlongRows ? vars.begin() : vars.end(), rows);

  std::map<std::pair<BufferId, Index>, ElementAccess> turned;
  std::vector<std::pair<std::vector<VarId>, ElementAccess>> copies_in, copies_out;
  const std::vector<ElementAccess> stores = stage.stores();
  for (std::size_t at = 0; const ElementAccess& access : stage.accesses()) {
    const bool is_store = at++ < stores.size();
    if (!needs_turn(ir, access, turn, rows, row.back(), buffers)) continue;
    std::vector<VarId> own = vars;
    std::erase_if(own, [&](VarId var) { return access.index.scale_of(var) == 0; });
    Index index;
    Size span = 1;
    for (const VarId var : own) {
      Size extent = var == rows ? Size(most_rows) : ir.end(var);
      // An odd number of cache lines spreads the rows over the cache's sets.
      if (var == own.back())
        extent = (floor_div(extent + (kPitchMultiple - 1), 2 * kPitchMultiple) * 2 + 1) * kPitchMultiple;
      index = index * extent + Index::of(var);
      span = span * extent;
    }
    const auto id = static_cast<BufferId>(buffers.size());
    const DType dtype = ir[access.value].dtype;
    buffers.push_back({.role = BufferRole::Temporary,
                       .label = "turned",
                       .dtype = compute_type(dtype),
                       .span = span,
                       .in_tile = true});
    turned[{access.buffer, access.index}] = {id, index};
    if (is_store) {
      copies_out.push_back({own, {access.buffer, access.index, ir.load(id, dtype, index, ir.truth(true))}});
    } else {
      copies_in.push_back({own, {id, index, access.value}});
    }
  }
  move_accesses(stage, [&](const ElementAccess& access) -> std::optional<ElementAccess> {
    const auto found = turned.find({access.buffer, access.index});
    return found == turned.end() ? std::nullopt : std::optional(found->second);
  });

  std::vector<Stage> stages;
  stages.reserve(copies_in.size() + 1 + copies_out.size());
  for (const auto& [own, copy] : copies_in) stages.push_back({.ir = ir, .outer = own, .row_stores = {copy}});
  stages.push_back(stage);
  for (const auto& [own, copy] : copies_out) stages.push_back({.ir = ir, .outer = own, .row_stores = {copy}});
  return stages;
}

}  // namespace autotune::codegen::cpu

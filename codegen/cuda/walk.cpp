#include "codegen/cuda/walk.h"

#include "codegen/lower/rewrite.h"
#include "codegen/lower/stage_passes.h"

namespace autotune::codegen::cuda {
namespace {

// In a shorter row, the edges would be much of the work.
constexpr std::int64_t kFewestPeeledVectors = 16;
// A row that may be longer is not kept in registers, so its body may be empty.
constexpr std::int64_t kLongestKeptRow = 65536;

double footprint(const Ir& ir, const std::vector<Buffer>& buffers, const ElementAccess& access) {
  double bytes = byte_size(buffers[access.buffer].dtype);
  for (const VarId var : ir.vars(access.index)) bytes *= static_cast<double>(ir.end(var).upper());
  return bytes;
}

// The largest access that is contiguous along an axis, and the vector that would suit it if it were aligned.
struct Leader {
  const ElementAccess* access = nullptr;
  int width = 1;
};

Leader find_leader(const Ir& ir, const std::vector<Buffer>& buffers, VarId axis,
                   std::span<const ElementAccess> accesses, int bytes) {
  const ElementAccess* largest = nullptr;
  int narrowest = kWidestAccess;
  int widest = 1;
  for (const ElementAccess& access : accesses) {
    if (nearness(ir, access.index, axis) == 0) continue;
    if (!largest || footprint(ir, buffers, access) > footprint(ir, buffers, *largest)) largest = &access;
    narrowest = std::min(narrowest, byte_size(buffers[access.buffer].dtype));
    widest = std::max(widest, byte_size(buffers[access.buffer].dtype));
  }
  return {largest, largest ? std::max(1, std::min(bytes / narrowest, 2 * bytes / widest)) : 1};
}

bool is_load(const Ir& ir, const ElementAccess& access) {
  const IrValue& value = ir[access.value];
  return value.kind == Kind::Load && value.buffer == access.buffer && value.index == access.index;
}

bool moves_in_steps_of(const Index& index, int width) {
  return std::ranges::all_of(index.terms,
                             [&](const Term& term) { return term.scale.divide_exactly(width).has_value(); });
}

}  // namespace

double nearness(const Ir& ir, const Index& index, VarId var) {
  if (const auto stride = ir.stride(index, var)) {
    const std::int64_t step = std::abs(stride->constant().value_or(0));
    return step > 0 && step <= kLongestUnrolledAxis ? 0.5 + 0.5 / static_cast<double>(step) : 0;
  }
  const auto wraps = [&](const Term& term) {
    return term.scale == 1 && (term.atom == var || ir.atom(term.atom).operand.scale_of(var) == 1);
  };
  return std::ranges::any_of(index.terms, wraps) ? 0.75 : 0;
}

double contiguity(const Ir& ir, const std::vector<Buffer>& buffers, VarId var,
                  std::span<const ElementAccess> accesses) {
  double near = 0;
  double all = 1;
  for (const ElementAccess& access : accesses) {
    const double bytes = footprint(ir, buffers, access);
    near += bytes * nearness(ir, access.index, var);
    all += bytes;
  }
  return near / all;
}

std::vector<VarId> in_memory_order(const Stage& stage, const std::vector<Buffer>& buffers,
                                   std::vector<VarId> vars, std::span<const ElementAccess> accesses) {
  sort_by_stride(stage, vars);
  if (vars.empty()) return vars;
  const auto score = [&](VarId var) { return contiguity(stage.ir, buffers, var, accesses); };
  const VarId last = *std::ranges::max_element(vars.rbegin(), vars.rend(), {}, score);
  std::erase(vars, last);
  vars.push_back(last);
  return vars;
}

int choose_width(const Ir& ir, const std::vector<Buffer>& buffers, VarId axis,
                 std::span<const ElementAccess> accesses, int bytes) {
  const Leader leader = find_leader(ir, buffers, axis, accesses, bytes);
  // Where rows start at odd places, neighbouring threads do better to take neighbouring elements.
  const auto is_aligned = [&](int width) {
    return std::ranges::all_of(leader.access->index.terms, [&](const Term& term) {
      const bool moves = contains(ir.atom(term.atom).vars, axis);
      return moves || term.scale.constant().value_or(0) % width == 0;
    });
  };
  int width = leader.width;
  while (width > 1 && (width > ir.end(axis).upper() || !is_aligned(width))) width /= 2;
  return width;
}

Walk peel(const Ir& ir, const std::vector<Buffer>& buffers, const Walk& walk,
          std::span<const ElementAccess> accesses, int bytes, int most_width) {
  if (walk.vars.empty()) return walk;
  const VarId axis = walk.vars.back();
  const Leader leader = find_leader(ir, buffers, axis, accesses, bytes);
  const int width = std::min(leader.width, most_width);
  const bool is_long =
      ir.end(axis).lower() >= kFewestPeeledVectors * width || ir.end(axis).upper() > kLongestKeptRow;
  if (width == 1 || !is_long) return walk;
  // A load can be shifted into place, and a store cannot.
  const auto stored = std::ranges::find_if(accesses, [&](const ElementAccess& access) {
    return !is_load(ir, access) && contains(ir.vars(access.index), axis);
  });
  const Index aligned = (stored == accesses.end() ? *leader.access : *stored).index;
  const Index start = aligned - Index::of(axis);
  const std::optional<Bounds> bounds = ir.bounds(start);
  if (contains(ir.vars(start), axis) || !ir.operands(start).empty() || !bounds || bounds->low.lower() < 0)
    return walk;

  // Rows of a symbolic pitch may turn out to be aligned, and then no load should have to be shifted.
  const bool is_surely_odd =
      choose_width(ir, buffers, axis, accesses, bytes) < width ||
      std::ranges::any_of(
          start.terms, [&](const Term& term) { return term.scale.constant().value_or(0) % width != 0; });
  const auto suits = [&](const ElementAccess& access) {
    const Index gap = access.index - aligned;
    return !contains(ir.vars(access.index), axis) || (is_surely_odd && is_load(ir, access)) ||
           (moves_in_steps_of(gap, width) && gap.offset.divide_exactly(width));
  };
  if (!std::ranges::all_of(accesses, suits)) return walk;
  if (moves_in_steps_of(start, width)) return is_surely_odd ? Walk{walk.vars, width} : walk;
  return {walk.vars, width, Part::Body, start};
}

int width_with_shifts(const Ir& ir, const std::vector<Buffer>& buffers, VarId axis,
                      std::span<const ElementAccess> accesses, int bytes) {
  const Leader leader = find_leader(ir, buffers, axis, accesses, bytes);
  const auto is_minor = [&](const ElementAccess& access) {
    return is_load(ir, access) ||
           leader.width * footprint(ir, buffers, access) < footprint(ir, buffers, *leader.access);
  };
  const bool shifts = leader.access && ir.stride(leader.access->index, axis) == Size(1) &&
                      leader.width * byte_size(buffers[leader.access->buffer].dtype) >= kWidestAccess &&
                      ir.end(axis).lower() >= kFewestPeeledVectors * leader.width &&
                      std::ranges::all_of(accesses, is_minor);
  return shifts ? leader.width : choose_width(ir, buffers, axis, accesses, bytes);
}

Size vector_count(const Ir& ir, const Walk& walk) {
  if (walk.vars.empty()) return 1;
  const Size length = ir.end(walk.vars.back());
  const Size rows = ir.count(std::span(walk.vars).first(walk.vars.size() - 1));
  if (walk.part == Part::Whole) return rows * divide_up(length, walk.width);
  const Size body = floor_div(max(length - (walk.width - 1), 0), walk.width);
  if (walk.part == Part::Body) return rows * body;
  return rows * (is_limited(ir, walk) ? min(length, 2 * (walk.width - 1)) : length - body * walk.width);
}

bool is_limited(const Ir& ir, const Walk& walk) {
  return std::ranges::any_of(walk.vars, [&](VarId var) { return ir.atom(var).limit.has_value(); }) ||
         (walk.part == Part::Edges && !ir.end(walk.vars.back()).constant());
}

std::vector<ElementAccess> accesses_of(const Ir& ir, std::vector<ValueId> roots,
                                       std::span<const ElementAccess> stores) {
  std::vector<ElementAccess> accesses(stores.begin(), stores.end());
  for (const ElementAccess& store : stores) roots.push_back(store.value);
  for (const ValueId id : ir.cone(roots, false)) {
    if (ir[id].kind == Kind::Load) accesses.push_back({ir[id].buffer, ir[id].index, id});
  }
  return accesses;
}

}  // namespace autotune::codegen::cuda

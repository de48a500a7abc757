// Positions in a walk. Loads and stores are in thread_access.cpp.
//
// A vector's position is written as vector * width + lane, so that the IR's own algebra finds what is the
// same in every lane, and an access's alignment can be read off its index.
#include "codegen/cuda/thread_printer.h"

#include "runtime/text/words.h"

namespace autotune::codegen::cuda {

std::vector<ValueId> values_of(std::span<const ElementAccess> stores) {
  std::vector<ValueId> values;
  for (const ElementAccess& store : stores) values.push_back(store.value);
  return values;
}

std::string_view ThreadPrinter::counter_type(const Size& count) {
  return count.upper() < (std::int64_t{1} << 31) ? "u32" : "u64";
}

std::string ThreadPrinter::define(std::string_view type, std::string_view label, const std::string& value) {
  std::string name = fresh_name(label);
  out.line("const {} {} = {};", type, name, value);
  return name;
}

VarId ThreadPrinter::variable(const std::string& text, const Size& extent) {
  const VarId var = ir.new_var(extent);
  bind_var(var, text);
  return var;
}

VarId ThreadPrinter::lane_variable(int width) {
  const auto [entry, added] = lane_variables_.try_emplace(width);
  if (added) entry->second = ir.new_var(width);
  bind_var(entry->second, "0");
  return entry->second;
}

Rewriter ThreadPrinter::substitution(const Point& point) {
  Rewriter rewriter(ir);
  for (const auto& [var, index] : point.position) rewriter.replace_var(var, index);
  return rewriter;
}

std::string ThreadPrinter::extent_text(VarId var, const Point& row) {
  const std::string end = size_text(ir.end(var));
  const auto& limit = ir.atom(var).limit;
  return limit ? fmt::format("at::clamp({}, 0, {})", index(substitution(row).index(*limit)), end) : end;
}

std::string ThreadPrinter::count_text(const Walk& walk, const Point& row) {
  if (!is_limited(ir, walk)) return size_text(vector_count(ir, walk));
  std::vector<std::string> factors;
  factors.reserve(walk.vars.size());
  for (const VarId var : walk.vars) factors.push_back(extent_text(var, row));
  std::string& last = factors.back();
  if (walk.part != Part::Whole) {
    const std::string body = fmt::format("(at::max({} - {}, 0) / {})", last, walk.width - 1, walk.width);
    last = walk.part == Part::Body ? body : fmt::format("({} - {} * {})", last, body, walk.width);
  } else if (walk.width > 1) {
    last = fmt::format("(({} + {}) / {})", last, walk.width - 1, walk.width);
  }
  return joined(factors, " * ");
}

// The position follows from the index and not from the address, so that the fallback sums in the same order.
void ThreadPrinter::move_along_peeled_row(Point& point, const Walk& walk, const std::string& step,
                                          const Point& row) {
  const VarId var = walk.vars.back();
  const Walk body{{var}, walk.width, Part::Body};
  const Index start = substitution(row).index(substitution(point).index(walk.row_start));
  const std::string first =
      define("i64", "aligned", fmt::format("({} + {}) / {}", index(start), walk.width - 1, walk.width));
  const Size most = divide_up(ir.bounds(walk.row_start)->high, walk.width) + 1;
  const Index head = Index::of(variable(first, most)) * walk.width - start;
  if (walk.part == Part::Edges) {
    const std::string element = fmt::format("{0} < {1} ? {0} : {0} + {2} * {3}", step, index(head),
                                            count_text(body, row), walk.width);
    point.position[var] = Index::of(variable(define("i64", "i", element), ir.end(var)));
    return;
  }
  point.lanes = {lane_variable(walk.width), walk.width};
  point.position[var] =
      head + Index::of(variable(step, vector_count(ir, body))) * walk.width + Index::of(point.lanes.var);
}

std::string ThreadPrinter::active_lanes(const Walk& walk, const std::string& vector, const Point& row) {
  const VarId axis = walk.vars.back();
  const auto& limit = ir.atom(axis).limit;
  const auto is_whole = [&](const Size& size) { return size.divide_exactly(walk.width).has_value(); };
  if (is_whole(ir.end(axis)) && (!limit || is_whole(limit->offset))) return "";

  std::string lanes =
      fmt::format("at::min({0} - {1} * {2}, {2})", extent_text(axis, row), vector, walk.width);
  // If rows of this length follow one another, the wide kernel needs a whole number of vectors anyway.
  const auto has_rows = [&](const ElementAccess& access) {
    return std::ranges::any_of(access.index.terms,
                               [&](const Term& term) { return term.scale == ir.end(axis); });
  };
  if (!limit && !ir.end(axis).constant() && std::ranges::any_of(stage.accesses(), has_rows)) {
    kernel.multiples[ir.end(axis)] = std::max(kernel.multiples[ir.end(axis)], walk.width);
    lanes = fmt::format("kWide ? {} : {}", walk.width, lanes);
  }
  return define("int", "lanes", lanes);
}

Point ThreadPrinter::locate(const Walk& walk, const std::string& counter, bool may_overrun,
                            const Point& row) {
  const std::string_view type = counter_type(vector_count(ir, walk));
  Point point{.lanes = row.lanes, .live = row.live};
  std::string rest = counter;
  if (may_overrun) {
    const std::string count = fmt::format("{}({})", type, count_text(walk, row));
    const ValueId inside = ir.is_negative(Index::of(ir.new_var(-1, 1)));
    bind_value(inside, define("auto", "live", fmt::format("at::truth({} < {})", counter, count)));
    point.live = ir.apply(Primitive::And, DType::Bool, {row.live, inside});
    rest = define(type, "at", fmt::format("at::lesser<{}>({}, {} - 1)", type, counter, count));
  } else if (walk.vars.size() > 1) {
    rest = define(type, "at", counter);
  }

  std::string peeled_step;
  for (auto at = std::ssize(walk.vars) - 1; at >= 0; --at) {
    const VarId var = walk.vars[at];
    const Walk axis = var == walk.vars.back() ? Walk{{var}, walk.width, walk.part} : Walk{{var}};
    std::string digit = rest;
    if (at > 0) {
      const std::string count = fmt::format("{}({})", type, count_text(axis, row));
      digit = fmt::format("{} % {}", rest, count);
      rest = fmt::format("{} / {}", rest, count);
    }
    const std::string name = define("i64", "i", digit);
    if (axis.part != Part::Whole) {
      peeled_step = name;
      continue;
    }
    point.position[var] = Index::of(variable(name, vector_count(ir, axis))) * axis.width;
    if (axis.width == 1) continue;
    point.lanes = {lane_variable(axis.width), axis.width, active_lanes(walk, name, row)};
    point.position[var] = point.position[var] + Index::of(point.lanes.var);
  }
  if (walk.part != Part::Whole) move_along_peeled_row(point, walk, peeled_step, row);
  return point;
}

// Where an edge falls between two vectors, the lane makes no difference.
ValueId ThreadPrinter::same_in_all_lanes(ValueId condition) {
  const Index& tested = ir[condition].index;
  const Size step = ir.stride(tested, lanes().var).value_or(0);
  if (step != 1 && step != -1) return condition;
  const Index first = tested - Index::of(lanes().var) * step;
  const auto is_whole = [&](const Size& size) { return size.divide_exactly(lanes().width).has_value(); };
  const bool between = is_whole(step == 1 ? first.offset : first.offset + 1) &&
                       std::ranges::all_of(first.terms, is_whole, &Term::scale);
  return between ? ir.is_negative(first) : condition;
}

std::vector<ValueId> ThreadPrinter::at(const Point& point, std::vector<ValueId> roots) {
  set_lanes(point.lanes);
  Rewriter moved = substitution(point);
  for (ValueId& root : roots) root = moved.value(root);

  Rewriter mended(ir);
  for (const ValueId id : ir.cone(roots, false)) {
    const IrValue& value = ir[id];
    if (value.kind == Kind::IsNegative && lanes().width > 1) {
      mended.replace_value(id, same_in_all_lanes(mended.value(id)));
    } else if (value.kind == Kind::Require) {
      // A thread past the end may read what another has just written in place.
      const ValueId violated =
          ir.apply(Primitive::And, DType::Bool, {mended.value(value.args[1]), point.live});
      mended.replace_value(
          id, ir.require(mended.value(value.args[0]), violated, static_cast<int>(value.integer)));
    }
  }
  for (ValueId& root : roots) root = mended.value(root);
  return roots;
}

std::vector<ElementAccess> ThreadPrinter::at(const Point& point, std::vector<ElementAccess> stores) {
  const std::vector<ValueId> values = at(point, values_of(stores));
  Rewriter moved = substitution(point);
  for (std::size_t i = 0; i < stores.size(); ++i)
    stores[i] = {stores[i].buffer, moved.index(stores[i].index), values[i]};
  return stores;
}

void ThreadPrinter::start_loads(std::span<const ValueId> roots) {
  for (const ElementAccess& access : accesses_of(ir, {roots.begin(), roots.end()})) value(access.value);
}

}  // namespace autotune::codegen::cuda

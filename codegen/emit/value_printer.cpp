// Scopes, arithmetic and indices. Loads and stores are in access_printer.cpp.
#include "codegen/emit/value_printer.h"

#include <algorithm>
#include <limits>

#include "autotune/kernel_abi.h"
#include "runtime/base/error.h"

namespace autotune::codegen {

void ValuePrinter::open(std::string_view head) {
  out_.open(head);
  scopes_.push_back({.lanes = lanes()});
}

void ValuePrinter::close(std::string_view tail) {
  scopes_.pop_back();
  out_.close(tail);
}

const std::string* ValuePrinter::find(std::map<int, std::string> Scope::* names, int id) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto entry = ((*scope).*names).find(id); entry != ((*scope).*names).end())
      return &entry->second;
  }
  return nullptr;
}

void ValuePrinter::bind_stand_in(std::span<const ValueId> roots, BufferId buffer, const std::string& text) {
  for (const ValueId id : ir_.cone(roots, false)) {
    if (ir_[id].kind == Kind::Load && ir_[id].buffer == buffer) bind_value(id, text);
  }
}

bool ValuePrinter::are_bound(const VarSet& vars) const {
  return std::ranges::all_of(vars, [this](VarId var) { return find(&Scope::atoms, var) != nullptr; });
}

std::string ValuePrinter::active_count() const {
  return lanes().active.empty() ? std::to_string(lanes().width) : lanes().active;
}

std::string ValuePrinter::active_mask() const {
  return fmt::format("at::first_lanes<{}>({})", lanes().width, active_count());
}

std::string ValuePrinter::as_width(ValueId id, int width) {
  if (ir_[id].kind == Kind::Constant) return fmt::format("at::splat<{}>({})", width, literal(ir_[id]));
  const std::string& name = define(id);
  return width == width_of(id) ? name : fmt::format("at::broadcast<{}>({})", width, name);
}

const std::string& ValuePrinter::define(ValueId id) {
  if (const std::string* name = find(&Scope::values, id)) return *name;
  const IrValue& entry = ir_[id];
  std::string name;
  if (entry.kind == Kind::Require) {
    std::string violated = value(entry.args[1]);
    if (width_of(entry.args[1]) > 1 && !lanes().active.empty()) {
      violated = fmt::format("at::logical_and({}, {})", violated, active_mask());
    }
    // The first fault stands: what is read at a bad index may well be a zero divisor.
    out_.line("if (at::any({}) && !status) status = AUTOTUNE_KERNEL_{};", violated,
              entry.integer == AUTOTUNE_KERNEL_BAD_INDEX ? "BAD_INDEX" : "DIVISION_BY_ZERO");
    name = as_width(entry.args[0], width_of(id));
  } else {
    const std::string text = expression(id);
    name = fresh_name(ir_.label(id));
    out_.line("const auto {} = {};", name, text);
  }
  return scopes_.back().values[id] = std::move(name);
}

std::string ValuePrinter::expression(ValueId id) {
  const IrValue& entry = ir_[id];
  const int width = width_of(id);
  switch (entry.kind) {
    case Kind::Index:
      return width == 1 ? fmt::format("at::splat<1>(i64({}))", index(entry.index))
                        : index_lanes(entry.index, "i64");
    case Kind::IsNegative: {
      if (width == 1) return fmt::format("at::splat<1>(-i32({} < 0))", index(entry.index));
      const std::string_view type = fits_i32(entry.index) ? "i32" : "i64";
      return fmt::format("at::lt({}, at::splat<{}>({}(0)))", index_lanes(entry.index, type), width, type);
    }
    case Kind::Load:
      return load(entry, width);
    case Kind::Apply:
    case Kind::Call:
      return applied(entry, width);
    default:
      internal_error("a reduction is used before its loop");
  }
}

std::string ValuePrinter::applied(const IrValue& value, int width) {
  std::string function(value.kind == Kind::Call ? value.function : primitive_name(value.op));
  if (value.kind == Kind::Apply && value.op == Primitive::Convert) {
    const IrValue& from = ir_[value.args[0]];
    const std::string_view to = lane_type(value.dtype);
    if (value.dtype == DType::Bool) {
      function = "to_bool";
    } else if (from.kind == Kind::Index && width > 1 && fits_i32(from.index)) {
      return fmt::format("at::convert<{}>({})", to, index_lanes(from.index, "i32"));
    } else {
      function = fmt::format("{}<{}>", from.dtype == DType::Bool ? "from_bool" : "convert", to);
    }
  }
  std::vector<std::string> args;
  args.reserve(value.args.size());
  for (const ValueId arg : value.args) args.push_back(as_width(arg, width));
  return fmt::format("at::{}({})", function, joined(args));
}

// An empty tensor's size is never divided by in a loop that runs, but may be in what is hoisted from one.
std::string ValuePrinter::divisor(const Atom& division) { return sizes_(max(division.divisor, 1)); }

std::string ValuePrinter::atom(AtomId id) {
  if (const std::string* name = find(&Scope::atoms, id)) return *name;
  const Atom& entry = ir_.atom(id);
  if (entry.kind == AtomKind::Var) internal_error("a loop variable is used outside its loop");
  if (entry.kind == AtomKind::Value) return value(entry.value) + "[0]";

  const bool quotient = entry.kind == AtomKind::Div;
  const std::string operand = index(entry.operand);
  const auto range = ir_.bounds(entry.operand);
  const std::string name = fresh_name("index");
  if (range && range->low.lower() >= 0) {
    out_.line("const i64 {} = u64({}) {} {};", name, operand, quotient ? '/' : '%', divisor(entry));
  } else {
    out_.line("const i64 {} = at::floor_{}({}, {});", name, quotient ? "div" : "mod", operand,
              divisor(entry));
  }
  return scopes_.back().atoms[id] = name;
}

std::string ValuePrinter::index(const Index& index) {
  std::vector<std::string> parts;
  for (const Term& term : index.terms) {
    const std::string name = atom(term.atom);
    parts.push_back(term.scale == 1 ? name : fmt::format("{} * {}", name, sizes_(sizes_.extent(term.scale))));
  }
  if (index.offset != 0 || parts.empty()) parts.push_back(sizes_(index.offset));
  std::string sum = joined(parts, " + ");
  for (std::size_t at = 0; (at = sum.find("+ -", at)) != std::string::npos;) sum.replace(at, 3, "- ");
  return sum;
}

bool ValuePrinter::fits_i32(const Index& index) const {
  constexpr std::int64_t kLimit = std::numeric_limits<std::int32_t>::max() / 2;
  const auto range = ir_.bounds(index);
  if (!range || range->low.lower() < -kLimit || range->high.upper() > kLimit) return false;
  return std::ranges::all_of(index.terms, [&](const Term& term) {
    const Atom& entry = ir_.atom(term.atom);
    const bool divides = entry.kind == AtomKind::Div || entry.kind == AtomKind::Mod;
    return !divides || (entry.divisor.upper() < kLimit && fits_i32(entry.operand));
  });
}

std::string ValuePrinter::index_lanes(const Index& index, std::string_view type) {
  const int width = lanes().width;
  const auto in_every_lane = [&](const std::string& scalar) {
    return fmt::format("at::splat<{}>({}({}))", width, type, scalar);
  };
  Index affine(index.offset);
  std::vector<std::string> irregular;
  for (const Term& term : index.terms) {
    const Atom& entry = ir_.atom(term.atom);
    if (entry.kind == AtomKind::Var || !contains(entry.vars, lanes().var)) {
      affine.terms.push_back(term);
      continue;
    }
    // Keyed apart from the atom's scalar name, and by type.
    const int key = -2 * term.atom - (type == "i32" ? 1 : 2);
    if (!find(&Scope::atoms, key)) {
      const std::string text =
          entry.kind == AtomKind::Value
              ? fmt::format("at::convert<{}>({})", type, value(entry.value))
              : fmt::format("at::{}({}, {})", entry.kind == AtomKind::Div ? "floor_div" : "remainder",
                            index_lanes(entry.operand, type), in_every_lane(divisor(entry)));
      out_.line("const auto {} = {};", scopes_.back().atoms[key] = fresh_name("indices"), text);
    }
    irregular.push_back(
        fmt::format("at::mul({}, {})", *find(&Scope::atoms, key), in_every_lane(sizes_(term.scale))));
  }
  std::string sum = fmt::format("at::iota<{}, {}>({}, {})", type, width, this->index(affine),
                                sizes_(affine.scale_of(lanes().var)));
  for (const std::string& part : irregular) sum = fmt::format("at::add({}, {})", sum, part);
  return sum;
}

void ValuePrinter::list_missing(ValueId id, std::set<ValueId>& seen, std::vector<ValueId>& order) const {
  const Kind kind = ir_[id].kind;
  if (kind == Kind::Constant || kind == Kind::Reduce || find(&Scope::values, id) || !seen.insert(id).second)
    return;
  for (const ValueId operand : ir_.operands(id)) list_missing(operand, seen, order);
  order.push_back(id);
}

void ValuePrinter::hoist(std::span<const ValueId> roots) {
  std::set<ValueId> seen;
  std::vector<ValueId> order;
  for (const ValueId root : roots) list_missing(root, seen, order);
  for (const ValueId id : order) {
    if (are_bound(ir_[id].vars)) define(id);
  }
}

void ValuePrinter::interleave(const std::vector<std::vector<ValueId>>& groups) {
  std::vector<std::vector<ValueId>> orders(groups.size());
  std::size_t longest = 0;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    std::set<ValueId> seen;
    for (const ValueId root : groups[group]) list_missing(root, seen, orders[group]);
    longest = std::max(longest, orders[group].size());
  }
  for (std::size_t step = 0; step < longest; ++step) {
    for (const std::vector<ValueId>& order : orders) {
      if (step < order.size()) define(order[step]);
    }
  }
}

}  // namespace autotune::codegen

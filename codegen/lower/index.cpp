// The IR's index algebra.
#include <algorithm>
#include <iterator>

#include "codegen/lower/ir.h"

namespace autotune::codegen {

bool contains(std::span<const int> ids, int id) { return std::find(ids.begin(), ids.end(), id) != ids.end(); }

bool intersects(const VarSet& a, const VarSet& b) {
  return std::any_of(a.begin(), a.end(), [&](VarId var) { return contains(b, var); });
}

VarSet unite(const VarSet& a, const VarSet& b) {
  VarSet both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

VarSet as_set(std::vector<VarId> vars) {
  std::sort(vars.begin(), vars.end());
  vars.erase(std::unique(vars.begin(), vars.end()), vars.end());
  return vars;
}

Index Index::of(AtomId atom) {
  Index index;
  index.terms.push_back({atom, 1});
  return index;
}

Size Index::scale_of(AtomId atom) const {
  for (const Term& term : terms) {
    if (term.atom == atom) return term.scale;
  }
  return 0;
}

Index operator+(const Index& a, const Index& b) {
  Index sum(a.offset + b.offset);
  auto left = a.terms.begin();
  auto right = b.terms.begin();
  while (left != a.terms.end() || right != b.terms.end()) {
    if (right == b.terms.end() || (left != a.terms.end() && left->atom < right->atom)) {
      sum.terms.push_back(*left++);
    } else if (left == a.terms.end() || right->atom < left->atom) {
      sum.terms.push_back(*right++);
    } else {
      const Size scale = left->scale + right->scale;
      if (scale != 0) sum.terms.push_back({left->atom, scale});
      ++left;
      ++right;
    }
  }
  return sum;
}

Index operator-(const Index& a, const Index& b) { return a + b * -1; }

Index operator*(const Index& a, const Size& scale) {
  if (scale == 0) return {};
  Index product(a.offset * scale);
  for (const Term& term : a.terms) product.terms.push_back({term.atom, term.scale * scale});
  return product;
}

namespace {

// index = divisor * quotient + rest.
struct Division {
  Index quotient;
  Index rest;
};

Division take_multiples(const Index& index, const Size& divisor) {
  Division parts;
  for (const Term& term : index.terms) {
    if (const auto multiple = term.scale.divide_exactly(divisor)) {
      parts.quotient.terms.push_back({term.atom, *multiple});
    } else {
      parts.rest.terms.push_back(term);
    }
  }
  if (index.offset.constant() && divisor.constant()) {
    parts.quotient.offset = floor_div(index.offset, divisor);
  } else {
    parts.quotient.offset = index.offset.divide_exactly(divisor).value_or(0);
  }
  parts.rest.offset = index.offset - parts.quotient.offset * divisor;
  return parts;
}

}  // namespace

VarId Ir::new_var(const Size& begin, const Size& end) {
  const auto id = static_cast<VarId>(atoms_.size());
  atoms_.push_back({.bounds = Bounds{begin, end - 1}, .vars = {id}});
  return id;
}

Size Ir::count(std::span<const VarId> vars) const {
  Size product = 1;
  for (const VarId var : vars) product = product * (end(var) - begin(var));
  return product;
}

Index Ir::intern(Atom atom) {
  const auto [entry, added] =
      atom_ids_.try_emplace({atom.kind, atom.operand, atom.divisor, atom.value}, atoms_.size());
  if (added) atoms_.push_back(std::move(atom));
  return Index::of(entry->second);
}

Index Ir::div(const Index& index, const Size& divisor) { return divide(AtomKind::Div, index, divisor); }
Index Ir::mod(const Index& index, const Size& divisor) { return divide(AtomKind::Mod, index, divisor); }

Index Ir::divide(AtomKind kind, const Index& index, const Size& divisor) {
  if (divisor == 0) return {};  // a position in an empty tensor is never used
  const bool quotient = kind == AtomKind::Div;
  const auto [whole, rest] = take_multiples(index, divisor);

  const auto range = bounds(rest);
  const Size shift =
      range && range->low.constant() && divisor.constant() ? floor_div(range->low, divisor) : Size(0);
  if (const Index shifted = rest - shift * divisor; always_within(shifted, divisor)) {
    return quotient ? whole + shift : shifted;
  }

  // With 0 <= low < factor, (factor * high + low) / (factor * n) is high / n.
  for (const Term& term : rest.terms) {
    const Size& factor = term.scale;
    if (factor == 1 || factor.lower() < 0) continue;
    const auto smaller = divisor.divide_exactly(factor);
    if (!smaller) continue;
    const auto [high, low] = take_multiples(rest, factor);
    if (!always_within(low, factor)) continue;
    return quotient ? whole + div(high, *smaller) : mod(high, *smaller) * factor + low;
  }

  const Index atom = division_atom(kind, rest, divisor);
  return quotient ? whole + atom : atom;
}

Index Ir::division_atom(AtomKind kind, const Index& operand, const Size& divisor) {
  if (kind == AtomKind::Div && operand.terms.size() == 1 && operand == Index::of(operand.terms[0].atom)) {
    const Atom& inner = atoms_[operand.terms[0].atom];
    if (inner.kind == AtomKind::Div) return div(inner.operand, inner.divisor * divisor);
  }
  wish_for_split(operand, divisor);

  Atom atom{.kind = kind, .operand = operand, .divisor = divisor, .vars = vars(operand)};
  if (kind == AtomKind::Mod) {
    atom.bounds = Bounds{0, divisor - 1};
  } else if (const auto range = bounds(operand)) {
    if (divisor.constant()) {
      atom.bounds = Bounds{floor_div(range->low, divisor), floor_div(range->high, divisor)};
    } else if (range->low.lower() >= 0) {
      const auto count = (range->high + 1).divide_exactly(divisor);
      atom.bounds = Bounds{0, count ? *count - 1 : range->high};
    }
  }
  return intern(std::move(atom));
}

void Ir::wish_for_split(const Index& operand, const Size& divisor) {
  for (const Term& term : operand.terms) {
    if (split_wish || !records_split_wish) return;
    if (atoms_[term.atom].kind != AtomKind::Var || term.scale.lower() < 0) continue;
    const Size extent = end(term.atom);
    const auto inner = divisor.divide_exactly(term.scale);
    if (inner && *inner != 1 && *inner != extent && extent.divide_exactly(*inner)) {
      split_wish = SplitWish{extent, *inner};
    }
  }
}

Index Ir::index_from(ValueId value, const Size& extent) {
  if (const auto index = as_index(value)) return *index;
  return intern(Atom{.kind = AtomKind::Value,
                     .divisor = extent,
                     .value = value,
                     .bounds = Bounds{0, max(extent, 1) - 1},
                     .vars = values_[value].vars});
}

Index Ir::ravel(std::span<const Index> position, std::span<const Size> strides) {
  Index linear;
  for (std::size_t dim = 0; dim < position.size(); ++dim) linear = linear + position[dim] * strides[dim];

  // Join each x % n with its n * (x / n), so that a reshape of contiguous data costs nothing.
  for (std::size_t at = 0; at < linear.terms.size();) {
    const Term term = linear.terms[at++];
    const Atom& remainder = atoms_[term.atom];
    if (remainder.kind != AtomKind::Mod) continue;
    const Index quotient = div(remainder.operand, remainder.divisor);
    const Size scale = term.scale * remainder.divisor;
    const auto is_present = [&](const Term& part) {
      return linear.scale_of(part.atom) == part.scale * scale;
    };
    if (quotient.terms.empty() || !std::ranges::all_of(quotient.terms, is_present)) continue;
    linear = linear + (remainder.operand - Index::of(term.atom)) * term.scale - quotient * scale;
    at = 0;
  }
  return linear;
}

std::vector<Index> Ir::unravel(const Index& linear, const Shape& shape) {
  std::vector<Index> position(shape.size());
  const auto outermost = std::find_if(shape.begin(), shape.end(), [](const Size& size) { return size != 1; });
  Index rest = linear;
  for (auto dim = std::ssize(shape) - 1; dim >= outermost - shape.begin(); --dim) {
    if (dim == outermost - shape.begin()) {
      position[dim] = rest;
    } else if (shape[dim] != 1) {
      position[dim] = mod(rest, shape[dim]);
      rest = div(rest, shape[dim]);
    }
  }
  return position;
}

std::optional<Bounds> Ir::bounds(const Index& index) const {
  Bounds total{index.offset, index.offset};
  for (const Term& term : index.terms) {
    const auto& range = atoms_[term.atom].bounds;
    const bool rising = term.scale.lower() >= 0;
    if (!range || (!rising && term.scale.upper() > 0)) return std::nullopt;
    total.low = total.low + term.scale * (rising ? range->low : range->high);
    total.high = total.high + term.scale * (rising ? range->high : range->low);
  }
  return total;
}

bool Ir::always_within(const Index& index, const Size& extent) const {
  const auto range = bounds(index);
  return range && range->low.lower() >= 0 && always_at_most(range->high + 1, extent);
}

VarSet Ir::vars(const Index& index) const {
  VarSet all;
  for (const Term& term : index.terms) all = unite(all, atoms_[term.atom].vars);
  return all;
}

std::optional<Size> Ir::stride(const Index& index, VarId var) const {
  for (const Term& term : index.terms) {
    if (term.atom != var && contains(atoms_[term.atom].vars, var)) return std::nullopt;
  }
  return index.scale_of(var);
}

}  // namespace autotune::codegen

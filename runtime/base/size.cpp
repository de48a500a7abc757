#include "runtime/base/size.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <numeric>

#include "runtime/base/error.h"
#include "runtime/base/size_terms.h"

namespace autotune {
namespace {

using Terms = Size::Terms;
using FactorKind = SizeFactor::Kind;

// Far above any real size. They stop a short expression from taking exponential time or memory.
constexpr std::size_t kMostTerms = 512;
constexpr std::size_t kMostFactors = 64;

[[noreturn]] void size_overflow() { bad_input("a size overflows 64 bits"); }

std::int64_t checked_sum(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) size_overflow();
  return a;
}

std::int64_t checked_product(std::int64_t a, std::int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) size_overflow();
  return a;
}

void add_term(Polynomial& polynomial, const Monomial& monomial, std::int64_t coefficient) {
  const auto term = polynomial.try_emplace(monomial, 0).first;
  term->second = checked_sum(term->second, coefficient);
  if (term->second == 0) polynomial.erase(term);
  if (polynomial.size() > kMostTerms || monomial.size() > kMostFactors) bad_input("a size is too complex");
}

Size opaque(FactorKind kind, const Size& a, const Size& b, std::int64_t lower, std::int64_t upper) {
  if (lower == upper && lower != std::numeric_limits<std::int64_t>::max() &&
      lower != std::numeric_limits<std::int64_t>::min()) {
    return lower;
  }
  return Terms::to_size({{{SizeFactor{kind, {}, a, b, lower, upper}}, 1}});
}

Size opaque_quotient(const Size& a, const Size& b) {
  std::int64_t lower = std::numeric_limits<std::int64_t>::min();
  std::int64_t upper = std::numeric_limits<std::int64_t>::max();
  const std::int64_t a_lower = a.lower(), a_upper = a.upper(), b_lower = b.lower(), b_upper = b.upper();
  if (a_lower != lower && (b_lower > 0 || b_upper < 0)) {
    const auto corners = {floor_quotient(a_lower, b_lower), floor_quotient(a_lower, b_upper),
                          floor_quotient(a_upper, b_lower), floor_quotient(a_upper, b_upper)};
    // A saturated numerator gives no upper bound on the quotient.
    if (a_upper != upper || b_lower > 0) lower = std::min(corners);
    if (a_upper != upper) upper = std::max(corners);
  } else if (a_lower != lower) {
    upper = std::max(a_upper, -a_lower);
    lower = a_lower >= 0 && b_lower >= 0 ? 0 : -upper;
  }
  return opaque(FactorKind::FloorDiv, a, b, lower, upper);
}

// Whole multiples of the divisor move outside, so that (2*T + 5) // 2 is T + 2.
Size quotient_by_constant(const Size& a, std::int64_t divisor) {
  Polynomial whole, rest;
  std::int64_t common = divisor;
  for (const auto& [monomial, coefficient] : Terms::of(a)) {
    const std::int64_t left = coefficient % divisor;
    if (monomial.empty()) {
      add_term(whole, monomial, floor_quotient(coefficient, divisor));
      add_term(rest, monomial, left < 0 ? left + divisor : left);
    } else if (left == 0) {
      add_term(whole, monomial, coefficient / divisor);
    } else {
      add_term(rest, monomial, coefficient);
      common = std::gcd(common, left);
    }
  }
  Polynomial reduced;
  for (const auto& [monomial, coefficient] : rest) add_term(reduced, monomial, coefficient / common);
  const Size numerator = Terms::to_size(std::move(reduced));
  const Size outside = Terms::to_size(std::move(whole));
  return numerator.constant() ? outside : outside + opaque_quotient(numerator, divisor / common);
}

// The greatest term by degree, then by factors: an order that multiplication preserves.
Polynomial::const_iterator leading_term(const Polynomial& polynomial) {
  return std::max_element(polynomial.begin(), polynomial.end(), [](const auto& x, const auto& y) {
    return x.first.size() != y.first.size() ? x.first.size() < y.first.size() : x.first > y.first;
  });
}

Size replace_in_factor(const SizeFactor& factor, const std::function<Size(const Symbol&)>& value_of) {
  if (factor.kind == FactorKind::Symbol) return value_of(factor.symbol);
  const Size a = factor.a.replace(value_of), b = factor.b.replace(value_of);
  if (factor.kind == FactorKind::FloorDiv) return floor_div(a, b);
  return factor.kind == FactorKind::Min ? min(a, b) : max(a, b);
}

}  // namespace

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  if (b == -1) return checked_product(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Polynomial Size::Terms::of(const Size& size) {
  if (size.terms_) return size.terms_->polynomial;
  if (size.constant_ == 0) return {};
  return {{Monomial{}, size.constant_}};
}

Size Size::Terms::to_size(Polynomial polynomial) {
  if (polynomial.empty()) return 0;
  if (polynomial.rbegin()->first.empty()) return polynomial.begin()->second;
  Size size;
  size.terms_ = std::make_shared<const Terms>(Terms{std::move(polynomial)});
  return size;
}

Size Size::of(const Symbol& symbol) {
  return Terms::to_size({{{SizeFactor{FactorKind::Symbol, symbol, {}, {}, symbol.min, symbol.max}}, 1}});
}

std::int64_t Size::evaluate(const SymbolValues& values) const {
  if (!terms_) return constant_;
  const Size result = substitute(values);
  if (result.terms_) bad_input("the size {} needs a value for each of its symbols", result.str());
  return result.constant_;
}

Size Size::substitute(const SymbolValues& values) const {
  return replace([&](const Symbol& symbol) {
    const auto found = values.find(symbol.name);
    return found == values.end() ? of(symbol) : Size(found->second);
  });
}

Size Size::replace(const std::function<Size(const Symbol&)>& value_of) const {
  if (!terms_) return *this;
  Size total;
  for (const auto& [monomial, coefficient] : terms_->polynomial) {
    Size term = coefficient;
    for (const SizeFactor& factor : monomial) term = term * replace_in_factor(factor, value_of);
    total = total + term;
  }
  return total;
}

std::vector<Size> Size::comparisons() const {
  std::vector<Size> found;
  for (const auto& [monomial, coefficient] : Terms::of(*this)) {
    for (const SizeFactor& factor : monomial) {
      for (const Size* operand : {&factor.a, &factor.b})
        std::ranges::move(operand->comparisons(), std::back_inserter(found));
      if (factor.kind == FactorKind::Min || factor.kind == FactorKind::Max)
        found.push_back(factor.a - factor.b);
    }
  }
  return found;
}

std::optional<Size> Size::divide_exactly(const Size& divisor) const {
  if (divisor == 0) return std::nullopt;
  if (divisor == -1) return 0 - *this;
  if (!terms_ && !divisor.terms_) {
    if (constant_ % divisor.constant_ != 0) return std::nullopt;
    return Size(constant_ / divisor.constant_);
  }
  const Polynomial divisor_terms = Terms::of(divisor);
  const auto& [lead, lead_coefficient] = *leading_term(divisor_terms);
  Size quotient;
  for (Size rest = *this; rest != 0;) {
    const Polynomial rest_terms = Terms::of(rest);
    const auto& [monomial, coefficient] = *leading_term(rest_terms);
    const std::int64_t multiple = floor_quotient(coefficient, lead_coefficient);
    if (coefficient % lead_coefficient != 0 ||
        !std::includes(monomial.begin(), monomial.end(), lead.begin(), lead.end())) {
      return std::nullopt;
    }
    Monomial left;
    std::set_difference(monomial.begin(), monomial.end(), lead.begin(), lead.end(), std::back_inserter(left));
    const Size step = Terms::to_size({{left, multiple}});
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  return quotient;
}

Size operator+(const Size& a, const Size& b) {
  if (!a.terms_ && !b.terms_) return checked_sum(a.constant_, b.constant_);
  if (a == 0) return b;
  if (b == 0) return a;
  Polynomial sum = Terms::of(a);
  for (const auto& [monomial, coefficient] : Terms::of(b)) add_term(sum, monomial, coefficient);
  return Terms::to_size(std::move(sum));
}

Size operator-(const Size& a, const Size& b) {
  if (a.terms_ || b.terms_) return a + b * -1;
  std::int64_t difference = 0;
  if (__builtin_sub_overflow(a.constant_, b.constant_, &difference)) size_overflow();
  return difference;
}

Size operator*(const Size& a, const Size& b) {
  if (!a.terms_ && !b.terms_) return checked_product(a.constant_, b.constant_);
  if (a == 1) return b;
  if (b == 1) return a;
  Polynomial product;
  const Polynomial right = Terms::of(b);
  for (const auto& [x, x_coefficient] : Terms::of(a)) {
    for (const auto& [y, y_coefficient] : right) {
      Monomial monomial;
      std::merge(x.begin(), x.end(), y.begin(), y.end(), std::back_inserter(monomial));
      add_term(product, monomial, checked_product(x_coefficient, y_coefficient));
    }
  }
  return Terms::to_size(std::move(product));
}

Size floor_div(const Size& a, const Size& b) {
  if (b == 0) bad_input("a size is divided by zero");
  if (!a.terms_ && !b.terms_) return floor_quotient(a.constant_, b.constant_);
  if (const auto exact = a.divide_exactly(b)) return *exact;
  if (b.terms_) return opaque_quotient(a, b);
  return b.constant_ > 0 ? quotient_by_constant(a, b.constant_) : floor_div(0 - a, 0 - b);
}

Size unnested_floor_div(const Size& a, std::int64_t divisor) {
  for (const auto& [monomial, coefficient] : Terms::of(a)) {
    if (monomial.size() != 1 || coefficient != 1 || monomial[0].kind != FactorKind::FloorDiv) continue;
    const SizeFactor& inner = monomial[0];
    const Size rest = a - Terms::to_size({{monomial, 1}});
    if (rest.constant() && inner.b.constant() > 0)
      return floor_div(inner.a + rest * inner.b, inner.b * divisor);
  }
  return floor_div(a, divisor);
}

Size min(const Size& a, const Size& b) {
  if (a.upper() <= b.lower() && a.upper() != std::numeric_limits<std::int64_t>::max()) return a;
  if (b.upper() <= a.lower() && b.upper() != std::numeric_limits<std::int64_t>::max()) return b;
  if (!a.terms_ && a.constant_ == std::numeric_limits<std::int64_t>::max()) return b;
  if (!b.terms_ && b.constant_ == std::numeric_limits<std::int64_t>::max()) return a;
  const Size gap = a - b;
  if (gap.upper() <= 0) return a;
  if (gap.lower() >= 0) return b;
  return opaque(FactorKind::Min, a < b ? b : a, a < b ? a : b, std::min(a.lower(), b.lower()),
                std::min(a.upper(), b.upper()));
}

Size max(const Size& a, const Size& b) {
  const Size least = min(a, b);
  if (least == a) return b;
  if (least == b) return a;
  return opaque(FactorKind::Max, a < b ? b : a, a < b ? a : b, std::max(a.lower(), b.lower()),
                std::max(a.upper(), b.upper()));
}

bool operator==(const Size& a, const Size& b) { return (a <=> b) == 0; }

std::strong_ordering operator<=>(const Size& a, const Size& b) {
  if (!a.terms_ || !b.terms_) {
    if (a.terms_ || b.terms_) return a.terms_ ? std::strong_ordering::greater : std::strong_ordering::less;
    return a.constant_ <=> b.constant_;
  }
  if (a.terms_ == b.terms_) return std::strong_ordering::equal;
  return a.terms_->polynomial <=> b.terms_->polynomial;
}

Size element_count(const Shape& shape) {
  if (std::find(shape.begin(), shape.end(), Size(0)) != shape.end()) return 0;
  Size count = 1;
  for (const Size& size : shape) count = count * size;
  return count;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i) {
    // As in PyTorch, an empty dimension does not zero the strides outside it.
    strides[i - 2] = shape[i - 1] == 0 ? strides[i - 1] : strides[i - 1] * shape[i - 1];
  }
  return strides;
}

std::vector<std::int64_t> evaluate(const Shape& shape, const SymbolValues& values) {
  std::vector<std::int64_t> result;
  result.reserve(shape.size());
  for (const Size& size : shape) result.push_back(size.evaluate(values));
  return result;
}

}  // namespace autotune

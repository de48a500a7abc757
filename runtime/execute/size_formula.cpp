#include "runtime/execute/size_formula.h"

#include <algorithm>
#include <limits>

#include "runtime/base/error.h"
#include "runtime/base/size_terms.h"

namespace autotune {
namespace {

constexpr std::int64_t kHugeSize = std::numeric_limits<std::int64_t>::max();
constexpr unsigned kRises = 1, kFalls = 2;

SizeFactor::Kind factor_kind(int kind) { return static_cast<SizeFactor::Kind>(kind); }

}  // namespace

SizeFormula::SizeFormula(const Size& size, std::span<const Symbol> symbols) {
  for (const auto& [monomial, coefficient] : Size::Terms::of(size)) {
    if (monomial.empty()) {
      constant_ = coefficient;
      continue;
    }
    Term& term = terms_.emplace_back(Term{coefficient, {}});
    for (const SizeFactor& factor : monomial) {
      int index = static_cast<int>(operands_.size());
      if (factor.kind == SizeFactor::Kind::Symbol) {
        const auto named = [&](const Symbol& symbol) { return symbol.name == factor.symbol.name; };
        index = static_cast<int>(std::find_if(symbols.begin(), symbols.end(), named) - symbols.begin());
        if (index == std::ssize(symbols)) internal_error("the symbol {} is undeclared", factor.symbol.name);
        symbols_.push_back(index);
      } else {
        for (const Size& operand : {factor.a, factor.b}) {
          const std::vector<int>& read = operands_.emplace_back(operand, symbols).symbols_;
          symbols_.insert(symbols_.end(), read.begin(), read.end());
        }
      }
      term.factors.push_back({static_cast<int>(factor.kind), index, factor.lower < 0});
    }
  }
  std::sort(symbols_.begin(), symbols_.end());
  symbols_.erase(std::unique(symbols_.begin(), symbols_.end()), symbols_.end());
  if (symbols_.size() == 1 && size == Size::of(symbols[symbols_[0]])) {
    lone_symbol_ = symbols_[0];
    terms_.clear();
  }
}

std::int64_t SizeFormula::sum_terms(const std::int64_t* symbols) const {
  std::int64_t total = constant_;
  for (const Term& term : terms_) {
    std::int64_t product = term.coefficient;
    for (const Factor& factor : term.factors) {
      const std::int64_t value = factor_value(factor, symbols);
      const bool negative = (product < 0) != (value < 0);
      if (__builtin_mul_overflow(product, value, &product)) product = negative ? -kHugeSize : kHugeSize;
    }
    if (__builtin_add_overflow(total, product, &total)) total = product < 0 ? -kHugeSize : kHugeSize;
  }
  return total;
}

std::int64_t SizeFormula::factor_value(const Factor& factor, const std::int64_t* symbols) const {
  if (factor_kind(factor.kind) == SizeFactor::Kind::Symbol) return symbols[factor.symbol];
  const std::int64_t a = operands_[factor.symbol](symbols), b = operands_[factor.symbol + 1](symbols);
  if (factor_kind(factor.kind) == SizeFactor::Kind::Min) return std::min(a, b);
  if (factor_kind(factor.kind) == SizeFactor::Kind::Max) return std::max(a, b);
  if (b == 0) bad_input("a size is divided by zero");
  return floor_quotient(a, b);
}

int SizeFormula::direction(int symbol) const {
  const unsigned ways = moves(symbol);
  return ways == kRises ? 1 : ways == kFalls ? -1 : 0;
}

unsigned SizeFormula::moves(int symbol) const {
  unsigned all = lone_symbol_ == symbol ? kRises : 0;
  for (const Term& term : terms_) {
    unsigned ways = 0;
    bool signed_factors = false;
    for (const Factor& factor : term.factors) {
      ways |= factor_moves(factor, symbol);
      signed_factors |= factor.may_be_negative && term.factors.size() > 1;
    }
    if (ways != 0 && signed_factors) return kRises | kFalls;
    const bool one_way = ways == kRises || ways == kFalls;
    all |= one_way && term.coefficient < 0 ? ways ^ (kRises | kFalls) : ways;
  }
  return all;
}

unsigned SizeFormula::factor_moves(const Factor& factor, int symbol) const {
  if (factor_kind(factor.kind) == SizeFactor::Kind::Symbol) return factor.symbol == symbol ? kRises : 0;
  const SizeFormula& b = operands_[factor.symbol + 1];
  const unsigned ways = operands_[factor.symbol].moves(symbol) | b.moves(symbol);
  const bool plain_divisor = b.symbols_.empty() && b.constant_ > 0;
  if (ways != 0 && factor_kind(factor.kind) == SizeFactor::Kind::FloorDiv && !plain_divisor) {
    return kRises | kFalls;
  }
  return ways;
}

}  // namespace autotune

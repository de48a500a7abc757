// A Size in a form that a call can evaluate quickly, with no allocation.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/base/size.h"

namespace autotune {

class SizeFormula {
 public:
  SizeFormula(const Size& size, std::span<const Symbol> symbols);

  // `symbols` are by position. A result that overflows saturates, and so is the size of no real tensor.
  std::int64_t operator()(const std::int64_t* symbols) const {
    if (terms_.empty()) return lone_symbol_ < 0 ? constant_ : symbols[lone_symbol_];
    return sum_terms(symbols);
  }

  const std::vector<int>& symbols() const { return symbols_; }  // those that it reads
  int lone_symbol() const { return lone_symbol_; }              // -1 unless it is just that symbol

  // 1 if it never falls as the symbol grows, -1 if it never rises, and 0 if neither is certain.
  int direction(int symbol) const;

 private:
  struct Factor {
    int kind = 0;    // a SizeFactor::Kind
    int symbol = 0;  // or the first of its two operands
    bool may_be_negative = false;
  };
  struct Term {
    std::int64_t coefficient = 0;
    std::vector<Factor> factors;
  };

  std::int64_t sum_terms(const std::int64_t* symbols) const;
  std::int64_t factor_value(const Factor& factor, const std::int64_t* symbols) const;
  unsigned moves(int symbol) const;
  unsigned factor_moves(const Factor& factor, int symbol) const;

  std::int64_t constant_ = 0;
  int lone_symbol_ = -1;
  std::vector<Term> terms_;
  std::vector<SizeFormula> operands_;
  std::vector<int> symbols_;
};

}  // namespace autotune

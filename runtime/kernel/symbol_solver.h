// Infers the values of an op's symbols from the shapes and strides of a call's tensors.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/kernel/parameter.h"

namespace autotune {

class SymbolSolver {
 public:
  // Both must outlive the solver.
  SymbolSolver(std::span<const Symbol> symbols, std::span<const Parameter> parameters);

  // `tensors` follow the parameters; those that are not null have passed check_type. `given` is null, or as
  // in AutotuneRunOptions. It leaves each symbol's possible values in [low, high], where the layout checks
  // have the last word. Throws BadInput if no value in a symbol's range fits.
  void narrow(const DLTensor* const* tensors, const std::int64_t* given, std::int64_t* low,
              std::int64_t* high) const;

  // Throws BadInput unless each symbol has one value left.
  void require_solved(const std::int64_t* low, const std::int64_t* high) const;

 private:
  struct Equation {
    int parameter;
    int dim;
    bool is_stride;
    const SizeFormula* formula;
  };

  [[noreturn]] void refuse(const Equation& equation, const DLTensor& tensor, int symbol) const;

  std::span<const Symbol> symbols_;
  std::span<const Parameter> parameters_;
  std::vector<Equation> equations_;  // the cheapest and surest first
};

}  // namespace autotune

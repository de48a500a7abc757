#include "runtime/kernel/symbol_solver.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/error.h"

namespace autotune {
namespace {

// The one symbol of the formula whose value is open, or -1.
int only_open_symbol(const SizeFormula& formula, const std::int64_t* low, const std::int64_t* high) {
  int open = -1;
  for (const int symbol : formula.symbols()) {
    if (low[symbol] == high[symbol]) continue;
    if (open >= 0) return -1;
    open = symbol;
  }
  return open;
}

bool stride_matters(const DLTensor& tensor, int dim) {
  return tensor.shape[dim] > 1 && std::count(tensor.shape, tensor.shape + tensor.ndim, 0) == 0;
}

// Shrinks the symbol's range to the values at which a monotonic formula is `target`. False if there are none.
bool solve_monotonic(const SizeFormula& formula, int symbol, int direction, std::int64_t target,
                     std::int64_t* low, std::int64_t* high) {
  const std::int64_t least = low[symbol], most = high[symbol];
  const auto excess = [&](std::int64_t value) {  // never falls as the value grows
    low[symbol] = value;
    return (static_cast<__int128>(formula(low)) - target) * direction;
  };
  // Most formulas are linear, and then two points give the answer.
  const __int128 start = excess(least), slope = excess(least + 1) - start;
  if (slope > 0 && start <= 0 && -start / slope <= static_cast<__int128>(most) - least) {
    const auto guess = static_cast<std::int64_t>(least - start / slope);
    if ((guess == least || excess(guess - 1) < 0) && (guess == most || excess(guess + 1) > 0) &&
        excess(guess) == 0) {
      high[symbol] = guess;
      return true;
    }
  }
  const auto first_reaching = [&](int threshold) {
    std::int64_t from = least, to = most;
    while (from < to) {
      const std::int64_t middle = std::midpoint(from, to);
      if (excess(middle) >= threshold) {
        to = middle;
      } else {
        from = middle + 1;
      }
    }
    return from;
  };
  high[symbol] = excess(most) > 0 ? first_reaching(1) - 1 : most;
  return excess(first_reaching(0)) == 0;
}

}  // namespace

SymbolSolver::SymbolSolver(std::span<const Symbol> symbols, std::span<const Parameter> parameters)
    : symbols_(symbols), parameters_(parameters) {
  for (const bool is_stride : {false, true}) {
    for (const bool lone : {true, false}) {
      for (int parameter = 0; parameter < std::ssize(parameters); ++parameter) {
        const auto& dimensions = parameters[parameter].dimensions();
        for (int dim = 0; dim < std::ssize(dimensions); ++dim) {
          const SizeFormula& formula = is_stride ? dimensions[dim].stride : dimensions[dim].size;
          if (!formula.symbols().empty() && (formula.lone_symbol() >= 0) == lone) {
            equations_.push_back({parameter, dim, is_stride, &formula});
          }
        }
      }
    }
  }
}

void SymbolSolver::narrow(const DLTensor* const* tensors, const std::int64_t* given, std::int64_t* low,
                          std::int64_t* high) const {
  int open = 0;
  for (std::size_t i = 0; i < symbols_.size(); ++i) {
    const Symbol& symbol = symbols_[i];
    const bool is_given = given != nullptr && given[i] != AUTOTUNE_INFER;
    low[i] = is_given ? given[i] : symbol.min;
    high[i] = is_given ? given[i] : symbol.max;
    if (low[i] < symbol.min || high[i] > symbol.max) {
      bad_input("{} is {}, outside its range of {} to {}", symbol.name, low[i], symbol.min, symbol.max);
    }
    open += low[i] != high[i] ? 1 : 0;
  }
  // A symbol that one pass settles can make another equation solvable in the next.
  for (int open_before = open + 1; open > 0 && open < open_before;) {
    open_before = open;
    for (const Equation& equation : equations_) {
      const DLTensor* tensor = tensors[equation.parameter];
      const int symbol = only_open_symbol(*equation.formula, low, high);
      if (tensor == nullptr || symbol < 0) continue;
      if (equation.is_stride && !stride_matters(*tensor, equation.dim)) continue;
      const std::int64_t seen =
          equation.is_stride ? stride_of(*tensor, equation.dim) : tensor->shape[equation.dim];
      if (equation.formula->lone_symbol() >= 0) {
        if (seen < low[symbol] || seen > high[symbol]) refuse(equation, *tensor, symbol);
        low[symbol] = high[symbol] = seen;
      } else if (const int direction = equation.formula->direction(symbol); direction != 0) {
        if (!solve_monotonic(*equation.formula, symbol, direction, seen, low, high)) {
          refuse(equation, *tensor, symbol);
        }
      }
      if (low[symbol] == high[symbol] && --open == 0) return;
    }
  }
}

void SymbolSolver::require_solved(const std::int64_t* low, const std::int64_t* high) const {
  for (std::size_t i = 0; i < symbols_.size(); ++i) {
    if (low[i] != high[i]) {
      bad_input("the tensors do not determine {}, which may be from {} to {}: give its value with the call",
                symbols_[i].name, low[i], high[i]);
    }
  }
}

void SymbolSolver::refuse(const Equation& equation, const DLTensor& tensor, int symbol) const {
  const Parameter& parameter = parameters_[equation.parameter];
  const std::string range = fmt::format(" with {} from {} to {}", symbols_[symbol].name, symbols_[symbol].min,
                                        symbols_[symbol].max);
  if (!equation.is_stride) parameter.refuse_shape(tensor, range);
  bad_input("{} has stride {} in dimension {}, but the op needs {}{}", parameter.label(),
            stride_of(tensor, equation.dim), equation.dim, parameter.spec().strides[equation.dim].str(),
            range);
}

}  // namespace autotune

// Prints the operands of a product's tiles as lambdas, for the loops that the prelude holds.
#pragma once

#include "codegen/cuda/thread_printer.h"

namespace autotune::codegen::cuda {

constexpr int kHalvesInChunk = 8;

struct Operand {
  ValueId value = 0;
  Walk lines;
  Walk depth;
  bool along_depth = true;

  int width() const { return std::max(lines.width, depth.width); }
};

class OperandPrinter {
 public:
  OperandPrinter(ThreadPrinter& printer, std::optional<DType> half)
      : p_(printer), ir_(printer.ir), half_(half) {}

  // A tile's vectors have no tails.
  int whole_width(VarId axis, const std::vector<ElementAccess>& accesses, int most) const;
  Operand plan_operand(ValueId value, const std::vector<VarId>& lines, const std::vector<VarId>& depth) const;
  // Its at::Operand.
  static std::string shape(const Operand& operand, int lines);
  // Adds the place along `walk` of the element that `element` counts to.
  Point moved(Point point, const Walk& walk, const std::string& element);
  void print_operand(std::string_view name, const Operand& operand);

 protected:
  ThreadPrinter& p_;
  Ir& ir_;
  std::optional<DType> half_;  // the operands' type on tensor cores
  std::string_view type_;      // of the counters
  Point batch_;

 private:
  bool is_plain_chunk(const IrValue& load);
};

}  // namespace autotune::codegen::cuda

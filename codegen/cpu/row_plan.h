// A row's passes as loop bodies: what each keeps for later ones, stores early and prefetches.
#pragma once

#include "codegen/cpu/stage_printer.h"

namespace autotune::codegen::cpu {

struct RowPass {
  std::vector<VarId> vars;          // the last carries the vectors
  std::vector<ValueId> reductions;  // one for each of the body's accumulations
  Body body;
};

struct RowPlan {
  std::vector<RowPass> passes;
  std::vector<Store> row_stores;

  RowPlan rewritten(Rewriter& rewriter) const;
};

// `slot` says which of the rows that are worked on side by side this is, and so which scratch is its own.
RowPlan plan_row(StagePrinter& printer, VarId slot);

}  // namespace autotune::codegen::cpu

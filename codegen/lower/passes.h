// The loops that one row of a stage takes, whichever back end prints them.
#pragma once

#include "codegen/lower/program.h"

namespace autotune::codegen {

// Reductions that share a loop nest, or the stores that end a row.
struct Pass {
  std::vector<VarId> vars;
  std::vector<ValueId> reductions;
  std::vector<ElementAccess> stores;

  std::vector<ValueId> roots(const Ir& ir) const;
};

// A row's passes, each after those that it needs.
std::vector<Pass> list_passes(const Stage& stage);

// Puts the variables that move furthest in memory first.
void sort_by_stride(const Stage& stage, std::vector<VarId>& vars);

}  // namespace autotune::codegen

// A row's passes as loop bodies: what each keeps for later ones, stores early and prefetches.
#pragma once

#include "codegen/cpu/stage_printer.h"

namespace autotune::codegen::cpu {

struct RowPass {
  std::vector<VarId> vars;          // the last carries the vectors
  std::vector<ValueId> reductions;  // one for each of the body's accumulations
  Body body;

  // Makes one loop of two passes over the same variables.
  void append(const RowPass& other);
};

struct RowLayout {
  std::vector<RowPass> passes;
  std::vector<ElementAccess> row_stores;
  VarId slot = -1;  // which of the rows in hand this is, and so which scratch is its own

  RowLayout rewritten(Rewriter& rewriter) const;
};

// A tile of rows that lie across the lanes, along `axis`.
struct ColumnTile {
  VarId axis = -1;
  Index position;  // of `axis` within the tile
  Size width;
  bool may_keep = false;
};

// Each pass's last variable is the tile's axis.
RowLayout plan_columns(StagePrinter& printer, const ColumnTile& tile);
RowLayout plan_row(StagePrinter& printer, int rows_in_hand, bool pipelined);
// The plan for the row of this number.
RowLayout at_row(StagePrinter& printer, const RowLayout& plan, const Size& row, const Index& slot);

// Leaves the pass's reductions bound. With `share`, only that part of the row is visited.
void print_pass(StagePrinter& printer, const RowPass& pass, const std::optional<Range>& share = std::nullopt);
// The same, but it stops short of reducing across lanes, and returns a vector for each reduction.
std::vector<std::string> print_pass_loops(StagePrinter& printer, const RowPass& pass,
                                          const std::optional<Range>& share = std::nullopt);
// What the prelude calls that last step.
std::string_view lane_reduction(const Ir& ir, const Accumulation& accumulation);

void print_pipelined_rows(StagePrinter& printer);
void print_row_blocks(StagePrinter& printer);

}  // namespace autotune::codegen::cpu

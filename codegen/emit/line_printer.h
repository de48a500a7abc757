// Prints one row of a stage that computes a line primitive. It is the same for every back end.
#pragma once

#include "codegen/emit/value_printer.h"

namespace autotune::codegen {

// The stage's outer variables are bound. If the printer has lanes, each takes a row.
void print_line(Stage& stage, ValuePrinter& print, SizeSpelling& sizes, SourceWriter& out);

}  // namespace autotune::codegen

// The lowered stages as text, for people and for diffs. docs/architecture.md explains the notation.
#pragma once

#include <string>

#include "codegen/lower/program.h"

namespace autotune::codegen {

// Values and variables are numbered as they appear, so equal programs print alike however they were built.
std::string print_program(const Program& program);

}  // namespace autotune::codegen

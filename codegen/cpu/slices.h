// Runs a chain of stages one slice at a time, as attention goes head by head, so that what passes between the
// stages stays in one core's cache and no thread waits for another.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/cpu/cpu_generator.h"
#include "codegen/lower/program.h"

namespace autotune::codegen::cpu {

// A local of a stage's function: slice / weight % extent.
struct SliceDigit {
  std::string name;
  Size weight;
  Size extent;
};

struct Slices {
  Size count;
  std::vector<std::vector<SliceDigit>> digits;  // for each stage
};

// Rewrites the stages and their temporaries to cover one slice. Changes nothing, and gives nothing, unless
// the slices are independent, worth having, and enough to keep the threads busy.
std::optional<Slices> slice_program(Program& program, const CpuTarget& target, int threads);

}  // namespace autotune::codegen::cpu

// How a model that was cut runs its ops. docs/models.md describes the file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/size.h"

namespace autotune {

// One call of one op. Its tensors are row-major, and lie at the start of their places: the model's inputs are
// the first places, its outputs the next, and the plan's buffers the last.
struct PlanStep {
  int op = 0;                // an index into StoredBuild::pieces
  std::vector<int> symbols;  // for each of the op's, which of the model's it is
  std::vector<int> inputs;
  std::vector<int> outputs;
};

struct Plan {
  std::vector<Symbol> symbols;
  std::vector<Size> buffer_bytes;  // temporaries that are never alive together share a buffer
  std::vector<PlanStep> steps;
  std::vector<std::string> builds;  // for each op, the build that was made with this plan
  std::string refusal;              // why the model cannot run, if some of its nodes were left out
};

std::string write_plan(const Plan& plan);
// Throws WorkFailed if the text is damaged, or of a later format.
Plan read_plan(std::string_view text);

}  // namespace autotune

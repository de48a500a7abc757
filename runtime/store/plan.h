// How a model that was cut runs its ops. docs/guides/models.md describes the file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/size.h"

namespace autotune {

// One call of one op. Its tensors lie at the start of their places, with the strides that the op gives them.
// The model's inputs are the first places, and then come its outputs, the plan's buffers and its views.
struct PlanStep {
  int op = 0;                // an index into StoredBuild::pieces
  std::vector<int> symbols;  // for each of the op's, which of the model's it is
  std::vector<int> inputs;
  std::vector<int> outputs;
};

// A place that starts within an output.
struct PlanView {
  int place = 0;
  Size offset_bytes;
};

// An output that is an input with more added along one axis, as a decoder's keys are. Steps address it as if
// that axis were longer by the symbol `spare`, so that a caller who keeps room there need copy nothing.
struct PlanCache {
  int input = 0;  // these two are places
  int output = 0;
  int axis = 0;
  int spare = 0;
  int copy_step = 0;  // the only step that reads the input
};

struct Plan {
  std::vector<Symbol> symbols;     // the model's, and then the caches' `spare`
  std::vector<Size> buffer_bytes;  // temporaries that are never alive together share a buffer
  std::vector<PlanView> views;
  std::vector<PlanCache> caches;
  std::vector<PlanStep> steps;
  std::vector<std::string> builds;  // for each op, the build that was made with this plan
  std::string refusal;              // why the model cannot run, if some of its nodes were left out
};

std::string write_plan(const Plan& plan);
// Throws WorkFailed if the text is damaged, or of a later format.
Plan read_plan(std::string_view text);

}  // namespace autotune

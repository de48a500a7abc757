// A model as a session sees it: its outline, and each of its graphs as a model of its own.
#pragma once

#include "driver/onnx/model.h"
#include "runtime/session/records.h"

namespace autotune::driver::onnx {

// It starts the name of a value that is made for a session, and that no node names.
inline constexpr char kOwnValueMark = '#';

Outline outline_of(const Model& model);

// The graph that an attribute of a node holds. `model` is that of the graph at `scope`. Throws BadInput.
Subgraph subgraph_of(const Model& model, const std::string& scope, const Node& node,
                     const std::string& attribute);

// What is left to do in the request's graph. The values in hand are its inputs, and it has the nodes of the
// graphs around it too, so that their constants stay constants. Throws BadInput.
Model remaining_model(Model model, const StepRequest& request);

}  // namespace autotune::driver::onnx

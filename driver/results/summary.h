// What a result says of a model that was cut.
#pragma once

#include <cmath>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "driver/onnx/coverage.h"

namespace autotune::driver {

struct PieceSummary {
  std::string name;  // its identifier
  std::string op_id;
  int calls = 1;            // in one run of the model
  double default_ns = NAN;  // of one call
  double best_ns = NAN;
  double seconds = 0;    // of its search
  bool pending = false;  // it has had none
};

struct ModelSummary {
  int nodes = 0;
  std::vector<PieceSummary> pieces;
  std::vector<LeftOutNode> left_out;
};

// As keys of `object`.
void write_summary(const ModelSummary& summary, nlohmann::ordered_json& object);
ModelSummary read_summary(const nlohmann::ordered_json& object);

}  // namespace autotune::driver

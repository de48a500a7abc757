// Guesses at a kernel's arguments and its launch, for a first spec.
#pragma once

#include <nlohmann/json.hpp>

#include "driver/spec/declarations.h"

namespace autotune::driver {

bool is_whole_number(const CType& type);
bool is_block_size(const std::string& name);

struct DraftedKernel {
  std::vector<Variable> numbers, tensors;  // by the names that the spec gives them
  std::string text;                        // of its source
  bool launches = false;
  std::vector<std::string> runtime;
};

// Adds `args`, and as needed `symbols`, `grid`, `block` and their knobs. Throws BadInput.
void draft_arguments(const DraftedKernel& kernel, nlohmann::ordered_json& spec);

}  // namespace autotune::driver

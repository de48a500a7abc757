// Users' names as identifiers.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace autotune::codegen {

// A snake_case C identifier of at most 64 characters that is no keyword, and is safe as a file name:
// "model.layers.0/AddRMSNorm" gives "model_layers_0_add_rms_norm". Different names may give one identifier.
std::string snake_case_identifier(std::string_view name);

// Whether a size expression can spell the name.
bool is_symbol_name(std::string_view name);

}  // namespace autotune::codegen

// Users' names as identifiers, and in messages.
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

// ASCII letters in lower case, and the rest as it is.
std::string ascii_lower(std::string_view text);

// A name for a message: in single quotes, with control characters escaped, and cut if it is long.
std::string quote_name(std::string_view name);

// "; did you mean 'softmax'?" for the candidate nearest to `word`, or nothing if none is near.
std::string did_you_mean(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace autotune::codegen

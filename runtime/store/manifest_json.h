// The parts of a manifest that are also read on their own.
#pragma once

#include <string>
#include <string_view>

#include "runtime/base/signature.h"
#include "runtime/store/manifest.h"

namespace autotune {

// One JSON object. Reading throws WorkFailed if it is damaged.
std::string write_signature(const Signature& signature);
Signature read_signature(std::string_view text);

// A config as a manifest spells it. Throws WorkFailed if it is not JSON.
std::string canonical_config(std::string_view config);

// The integers and booleans of a config, which is a JSON object. Throws WorkFailed if it is not one.
KnobValues integer_knobs(std::string_view config);

}  // namespace autotune

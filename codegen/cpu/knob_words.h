// The CPU's knobs in words, for the report of why a config won.
#pragma once

#include <cstdint>
#include <string>

namespace autotune::codegen::cpu {

// A phrase that follows "by". Empty for a knob that only sizes something.
std::string knob_in_words(const std::string& knob, std::int64_t value);

}  // namespace autotune::codegen::cpu

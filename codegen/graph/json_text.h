// JSON as people and their editors write it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace autotune::codegen {

// Takes UTF-8, UTF-16 and UTF-32, with or without a byte order mark; comments; trailing commas; and NaN and
// Infinity, which become the strings "nan", "inf" and "-inf". Objects keep their keys in order. Throws
// BadInput, with the line and column, for broken text, a repeated key, or text past the limits.
nlohmann::ordered_json parse_json_text(std::string_view bytes, std::string_view source_name);

}  // namespace autotune::codegen

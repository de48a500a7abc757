// Users' text, made safe for the formats that we write.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace autotune {

// On one line. Bytes that are not UTF-8 are replaced, where the library would throw.
template <typename Json>
std::string json_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// With its quotes. Bytes that are not UTF-8 are replaced.
std::string json_string(std::string_view text);
// Of items that are JSON already, one a line.
std::string json_list(std::span<const std::string> items);

// Quoted if need be, and never a formula to a spreadsheet.
std::string csv_field(std::string_view text);

}  // namespace autotune

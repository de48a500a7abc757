// Users' text, made safe for the formats that we write.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace autotune {

// With its quotes. Bytes that are not UTF-8 are replaced.
std::string json_string(std::string_view text);
// Of items that are JSON already, one a line.
std::string json_list(std::span<const std::string> items);

// Quoted if need be, and never a formula to a spreadsheet.
std::string csv_field(std::string_view text);

}  // namespace autotune

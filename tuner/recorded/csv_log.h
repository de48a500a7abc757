// Our own log as CSV.
#pragma once

#include "tuner/recorded/recording.h"

namespace autotune::tuner {

// A header and a row for each trial. No cell starts as a spreadsheet's formula does.
std::string format_csv_log(const std::vector<Recording>& recordings);

// Reads it back, also as a spreadsheet saves it: with semicolons or tabs, and its columns in any order.
bool is_csv_log(std::string_view text);
std::vector<Recording> parse_csv_log(std::string_view text, const std::string& source_name);

}  // namespace autotune::tuner

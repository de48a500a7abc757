// Logs in JSON: Kernel Tuner's caches, T4 results, and our own records.
#pragma once

#include "tuner/recorded/recording.h"

namespace autotune::tuner {

std::vector<Recording> parse_json_log(std::string_view text, const std::string& source_name);

// One of our own records, on one line.
std::string format_json_record(const Subject& subject, const Trial& trial);

// T4 holds one result for each config, and one op in a file.
std::string format_t4(const Recording& recording);

}  // namespace autotune::tuner

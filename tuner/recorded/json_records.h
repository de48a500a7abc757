// Streams the records of a JSON log, which may be far too large to hold as one tree.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace autotune::tuner {

// Calls `take` for each object inside the top-level "cache" or "results", and with an empty `section` for
// each object of a top-level list. Returns what is left, as a list of the top-level values.
//
// It reads what Python writes (NaN, Infinity), JSON lines, comments, trailing commas, and a "cache" that an
// interrupted Kernel Tuner never closed. Throws BadInput with the line and column.
nlohmann::json stream_json_records(
    std::string_view text, const std::string& source_name,
    const std::function<void(const std::string& section, const nlohmann::json& record)>& take);

}  // namespace autotune::tuner

// JSON as people, their editors and Python write it: with comments, trailing commas, and NaN and Infinity,
// which become the strings "nan", "inf" and "-inf".
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace autotune {

inline constexpr std::size_t kMaxTextBytes = 64 << 20;
// Copying or printing a tree recurses.
inline constexpr int kMaxNesting = 64;

// One document, in any encoding that to_utf8() takes. Objects keep their keys in order. Throws BadInput, with
// the line and column, for broken text, a repeated key, or text past the limits.
nlohmann::ordered_json parse_json_text(std::string_view bytes, std::string_view source_name);

// A log in UTF-8, which may hold several documents and be far too large for one tree. Calls `take` for each
// object in a document's "cache" or "results", and with an empty `section` for each in a document that is a
// list. Returns a list of the documents without those. A "cache" that was never closed counts as closed.
// Throws BadInput as above.
using TakeRecord = std::function<void(const std::string& section, const nlohmann::json& record)>;
nlohmann::json stream_json_records(std::string_view text, std::string_view source_name,
                                   const TakeRecord& take);

// Strict JSON, or else nothing. Throws BadInput if it nests deeper than the limit.
std::optional<nlohmann::json> parse_shallow_json(std::string_view text);

}  // namespace autotune

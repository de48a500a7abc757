// JSON from a user's file. Copying or printing a tree recurses, so its depth must be bounded first.
#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string_view>

namespace autotune::tuner {

inline constexpr std::size_t kDeepestNesting = 64;

// Nothing if the text is not JSON. Throws BadInput if it nests deeper than the limit.
std::optional<nlohmann::json> parse_shallow_json(std::string_view text);

}  // namespace autotune::tuner

#include "tuner/shallow_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"

namespace autotune::tuner {

std::optional<nlohmann::json> parse_shallow_json(std::string_view text) {
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string && c == '\\') {
      ++at;
    } else if (c == '"') {
      in_string = !in_string;
    } else if (!in_string && (c == ']' || c == '}')) {
      depth -= std::min<std::size_t>(depth, 1);
    } else if (!in_string && (c == '[' || c == '{') && ++depth > kDeepestNesting) {
      bad_input("a value nests deeper than the limit of {}", kDeepestNesting);
    }
  }
  nlohmann::json value = nlohmann::json::parse(text, nullptr, false);
  if (value.is_discarded()) return std::nullopt;
  return std::optional<nlohmann::json>(std::in_place, std::move(value));
}

}  // namespace autotune::tuner

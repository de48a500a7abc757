#include "runtime/text/quoting.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

namespace autotune {

std::string json_string(std::string_view text) { return json_text(nlohmann::json(text)); }

std::string json_list(std::span<const std::string> items) {
  return items.empty() ? "[]" : fmt::format("[\n{}\n]", fmt::join(items, ",\n"));
}

std::string csv_field(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  const bool is_formula = first != std::string_view::npos &&
                          (std::string_view("=+-@").find(text[first]) != std::string_view::npos ||
                           text[0] == '\t' || text[0] == '\r');
  std::string cell = is_formula ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return text.find_first_of(",;\t\"\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

}  // namespace autotune

// Words and numbers as people type them, and their names in messages. Nothing here follows the locale, which
// belongs to the host program.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace autotune {

// ASCII letters in lower case, and the rest as it is.
std::string ascii_lower(std::string_view text);

std::string_view trimmed(std::string_view text, std::string_view blanks = " \t\r\n");

// None is empty.
std::vector<std::string> split_words(std::string_view text, std::string_view separators);

// Nothing unless all of the text is the number.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string count_text(std::int64_t count, std::string_view noun);  // "1 trial", "2 trials"

// A name for a message: in single quotes, with control characters escaped, and cut if it is long.
std::string quote_name(std::string_view name);

// "; did you mean 'softmax'?" for the candidate nearest to `word`, or nothing if none is near.
std::string did_you_mean(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace autotune

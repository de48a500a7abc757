#include "runtime/text/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace autotune {
namespace {

constexpr std::size_t kLongestQuote = 120;

// Insertions, deletions, changes, and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1), previous(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string ascii_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view trimmed(std::string_view text, std::string_view blanks) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string> split_words(std::string_view text, std::string_view separators) {
  std::vector<std::string> words;
  for (std::size_t start = 0; (start = text.find_first_not_of(separators, start)) != std::string_view::npos;)
    start += words.emplace_back(text.substr(start, text.find_first_of(separators, start) - start)).size();
  return words;
}

std::string count_text(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string quote_name(std::string_view name) {
  std::size_t length = std::min(name.size(), kLongestQuote);
  while (length > 0 && length < name.size() && (name[length] & 0xc0) == 0x80) --length;
  std::string text = "'";
  for (const char c : name.substr(0, length)) {
    const auto code = static_cast<unsigned char>(c);
    text += code < 0x20 || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, c);
  }
  return text + (length < name.size() ? "...'" : "'");
}

std::string did_you_mean(std::string_view word, std::span<const std::string_view> candidates) {
  if (word.size() > kLongestQuote) return {};
  const std::string wanted = ascii_lower(word);
  std::string_view nearest;
  std::size_t least = SIZE_MAX;
  for (const std::string_view candidate : candidates) {
    if (candidate.size() > kLongestQuote) continue;
    const std::string known = ascii_lower(candidate);
    const std::size_t distance = edit_distance(wanted, known);
    const bool one_holds_other =
        std::min(wanted.size(), known.size()) >= 3 &&
        (wanted.find(known) != std::string::npos || known.find(wanted) != std::string::npos);
    const bool is_near = one_holds_other || 2 * distance <= std::max(wanted.size(), known.size());
    if (is_near && distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return least == SIZE_MAX ? "" : fmt::format("; did you mean {}?", quote_name(nearest));
}

}  // namespace autotune

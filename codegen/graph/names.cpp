#include "codegen/graph/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "runtime/base/hash.h"

namespace autotune::codegen {
namespace {

constexpr std::size_t kLongestIdentifier = 64;
constexpr std::size_t kLongestQuote = 120;

// The keywords of C and C++, and the lower-case names that compilers or generated code define.
constexpr std::string_view kReservedWords =
    " alignas alignof and and_eq asm assert at auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit"
    " continue decltype default delete do double dynamic_cast else enum errno explicit export extern false "
    "float"
    " for friend goto if import inline int linux long main module mutable namespace new noexcept not not_eq"
    " nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return"
    " short signed sizeof static static_assert static_cast std struct switch template this thread_local throw"
    " true try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile"
    " wchar_t while xor xor_eq ";

// <cctype> follows the locale, which belongs to the host program.
bool is_ascii_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_ascii_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
bool is_ascii_alphanumeric(char c) { return is_ascii_upper(c) || is_ascii_lower(c) || is_ascii_digit(c); }

// "addRms" and "RMSNorm" break before their last capital; "L2Norm" does, and "Conv2D" does not.
bool starts_word(std::string_view name, std::size_t i) {
  if (i == 0 || !is_ascii_alphanumeric(name[i - 1])) return true;
  if (!is_ascii_upper(name[i])) return false;
  return is_ascii_lower(name[i - 1]) || (i + 1 < name.size() && is_ascii_lower(name[i + 1]));
}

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
    if (is_ascii_upper(c)) c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

bool is_symbol_name(std::string_view name) {
  return !name.empty() && !is_ascii_digit(name[0]) && name != "min" && name != "max" &&
         std::ranges::all_of(name, [](char c) { return is_ascii_alphanumeric(c) || c == '_'; });
}

std::string snake_case_identifier(std::string_view name) {
  std::string words;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (!is_ascii_alphanumeric(name[i])) continue;
    if (!words.empty() && starts_word(name, i)) words += '_';
    words += name[i];
  }
  words = words.empty() ? "op" : ascii_lower(words);
  if (is_ascii_digit(words[0]) || kReservedWords.find(" " + words + " ") != std::string_view::npos) {
    words.insert(0, "t_");
  }
  // Where letters are lost, a digest keeps the names apart for whoever reads a list of them.
  const bool has_other_letters = std::ranges::any_of(name, [](unsigned char c) { return c >= 0x80; });
  if (has_other_letters || words.size() > kLongestIdentifier) {
    words.resize(std::min(words.size(), kLongestIdentifier - 9));
    if (words.back() != '_') words += '_';
    words += hash_text(name).substr(0, 8);
  }
  return words;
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

}  // namespace autotune::codegen

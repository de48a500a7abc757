#include "codegen/graph/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "runtime/base/hash.h"
#include "runtime/text/words.h"

namespace autotune::codegen {
namespace {

constexpr std::size_t kLongestIdentifier = 64;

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

}  // namespace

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

}  // namespace autotune::codegen

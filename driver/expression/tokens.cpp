#include "driver/expression/tokens.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "runtime/text/words.h"

namespace autotune::driver::python {
namespace {

constexpr std::string_view kKeywords[] = {"and", "or", "not", "in", "if", "else", "for", "is", "lambda"};
constexpr std::string_view kPairs[] = {"**", "//", "<<", ">>", "<=", ">=", "==", "!="};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.';
}

Token read_number(std::string_view text) {
  const std::string prefix = ascii_lower(text.substr(0, 2));
  const int base = prefix == "0x" ? 16 : prefix == "0o" ? 8 : prefix == "0b" ? 2 : 10;
  std::size_t length = 1;
  const auto signs_exponent = [&] {
    return base == 10 && (text[length] == '+' || text[length] == '-') && (text[length - 1] | 0x20) == 'e';
  };
  while (length < text.size() && (is_word_letter(text[length]) || signs_exponent())) ++length;
  Token token{Token::Kind::Literal, text.substr(0, length)};
  std::string digits(token.text.substr(base == 10 ? 0 : 2));
  std::erase(digits, '_');
  const char* const end = digits.data() + digits.size();
  std::from_chars_result read{};
  if (base == 10 && digits.find_first_of(".eE") != std::string::npos) {
    read = std::from_chars(digits.data(), end, token.value.emplace<double>());
  } else {
    read = std::from_chars(digits.data(), end, token.value.emplace<std::int64_t>(), base);
  }
  if (read.ec != std::errc() || read.ptr != end)
    bad_input("{} is not a number of 64 bits", quote_name(token.text));
  return token;
}

Token read_string(std::string_view text) {
  std::string value;
  for (std::size_t at = 1; at < text.size(); ++at) {
    if (text[at] == text[0]) return {Token::Kind::Literal, text.substr(0, at + 1), value};
    if (text[at] == '\\' && at + 1 < text.size()) {
      ++at;
      if (text[at] != '\\' && text[at] != '\'' && text[at] != '"')
        bad_input("only a quote or a backslash may follow a backslash");
    }
    value += text[at];
  }
  bad_input("a string has no end");
}

// A dotted name is one word, so that math.ceil needs no attributes.
Token read_word(std::string_view text) {
  const std::string_view word = text.substr(0, std::ranges::find_if_not(text, is_word_letter) - text.begin());
  if (word == "True" || word == "true") return {Token::Kind::Literal, word, true};
  if (word == "False" || word == "false") return {Token::Kind::Literal, word, false};
  return {std::ranges::count(kKeywords, word) > 0 ? Token::Kind::Mark : Token::Kind::Name, word};
}

Token read_token(std::string_view text) {
  if (is_digit(text[0]) || (text[0] == '.' && text.size() > 1 && is_digit(text[1]))) return read_number(text);
  if (text[0] == '\'' || text[0] == '"') return read_string(text);
  if (text[0] != '.' && is_word_letter(text[0])) return read_word(text);
  if (std::ranges::count(kPairs, text.substr(0, 2)) > 0) return {Token::Kind::Mark, text.substr(0, 2)};
  if (text.starts_with("&&") || text.starts_with("||") || text.starts_with('!'))
    bad_input("Python writes &&, || and ! as `and`, `or` and `not`");
  return {Token::Kind::Mark, text.substr(0, 1)};
}

}  // namespace

std::vector<Token> split_tokens(std::string_view text) {
  std::vector<Token> tokens;
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) != std::string_view::npos;) {
    at += tokens.emplace_back(read_token(text.substr(at))).text.size();
  }
  tokens.emplace_back();
  return tokens;
}

}  // namespace autotune::driver::python

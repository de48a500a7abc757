// Reading and printing a Size.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>

#include "runtime/base/error.h"
#include "runtime/base/size_terms.h"

namespace autotune {
namespace {

class SizeParser {
 public:
  SizeParser(std::string_view text, std::span<const Symbol> symbols)
      : text_(text), rest_(text), symbols_(symbols) {}

  Size whole() {
    if (text_.size() > kMostBytes) refuse("it is too long");
    Size size = sum();
    skip_spaces();
    if (rest_.starts_with('/')) refuse("write // to divide");
    if (!rest_.empty()) refuse(fmt::format("unexpected '{}'", rest_.substr(0, 20)));
    return size;
  }

 private:
  static constexpr int kMostDepth = 64;
  static constexpr std::size_t kMostBytes = 1 << 16;
  static constexpr int kMostDivisions = 64;

  [[noreturn]] void refuse(const std::string& cause) const {
    bad_input("cannot read the size '{}': {}", text_.substr(0, 100), cause);
  }

  void skip_spaces() {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_[0])) != 0) rest_.remove_prefix(1);
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(fmt::format("expected '{}'", token));
  }

  Size sum() {
    for (Size total = product();;) {
      if (take("+")) {
        total = total + product();
      } else if (take("-")) {
        total = total - product();
      } else {
        return total;
      }
    }
  }

  Size product() {
    for (Size total = signed_atom();;) {
      if (take("*")) {
        total = total * signed_atom();
      } else if (take("//")) {
        total = quotient(total, signed_atom());
      } else if (take("%")) {
        const Size divisor = signed_atom();
        total = total - quotient(total, divisor) * divisor;
      } else {
        return total;
      }
    }
  }

  Size quotient(const Size& a, const Size& b) {
    if (++divisions_ > kMostDivisions) refuse("it has too many divisions");
    return floor_div(a, b);
  }

  Size signed_atom() {
    if (++depth_ > kMostDepth) refuse("it is nested too deeply");
    Size size = take("-") ? 0 - signed_atom() : take("+") ? signed_atom() : atom();
    --depth_;
    return size;
  }

  Size atom() {
    if (take("(")) {
      Size inner = sum();
      expect(")");
      return inner;
    }
    const auto end = std::find_if(rest_.begin(), rest_.end(), [](unsigned char c) {
      return std::isalnum(c) == 0 && c != '_' && c < 0x80;
    });
    const std::string_view word = rest_.substr(0, end - rest_.begin());
    rest_.remove_prefix(word.size());
    if (word.empty()) refuse("expected a number or a symbol");
    if (std::isdigit(static_cast<unsigned char>(word[0])) != 0) return number(word);
    if ((word == "min" || word == "max") && take("(")) {
      const Size a = sum();
      expect(",");
      const Size b = sum();
      expect(")");
      return word == "min" ? min(a, b) : max(a, b);
    }
    for (const Symbol& symbol : symbols_) {
      if (symbol.name == word) return Size::of(symbol);
    }
    refuse(fmt::format("unknown symbol '{}'", word));
  }

  Size number(std::string_view word) const {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size()) {
      refuse(fmt::format("'{}' is not a 64-bit integer", word));
    }
    return value;
  }

  std::string_view text_;
  std::string_view rest_;
  std::span<const Symbol> symbols_;
  int depth_ = 0;
  int divisions_ = 0;
};

struct SizePrinter {
  const std::function<std::string(const std::string&)>* spell = nullptr;  // set when printing C++

  static std::string number(std::int64_t value) {
    // The least integer has no literal.
    if (value == std::numeric_limits<std::int64_t>::min()) return fmt::format("({} - 1)", value + 1);
    return std::to_string(value);
  }

  std::string factor(const SizeFactor& factor) const {
    if (factor.kind == SizeFactor::Kind::Symbol) {
      return spell != nullptr ? (*spell)(factor.symbol.name) : factor.symbol.name;
    }
    const bool divides = factor.kind == SizeFactor::Kind::FloorDiv;
    if (divides && spell == nullptr) return fmt::format("({} // {})", operand(factor.a), operand(factor.b));
    const char* name = divides ? "floor_div" : factor.kind == SizeFactor::Kind::Min ? "min" : "max";
    return fmt::format("{}{}({}, {})", spell != nullptr ? "at::" : "", name, argument(factor.a),
                       argument(factor.b));
  }

  // In C++, both arguments of a call must have one type.
  std::string argument(const Size& size) const {
    return spell != nullptr && size.constant() ? fmt::format("autotune_i64{{{}}}", sum(size)) : sum(size);
  }

  std::string term(const Monomial& monomial, std::int64_t coefficient) const {
    if (monomial.empty()) return number(coefficient);
    const char* times = spell != nullptr ? " * " : "*";
    std::string text = coefficient == 1 ? "" : coefficient == -1 ? "-" : number(coefficient) + times;
    for (std::size_t i = 0; i < monomial.size(); ++i) text += (i > 0 ? times : "") + factor(monomial[i]);
    return text;
  }

  std::string sum(const Size& size) const {
    if (const auto value = size.constant()) return number(*value);
    const Polynomial polynomial = Size::Terms::of(size);
    std::vector<std::string> terms;
    for (const auto& [monomial, coefficient] : polynomial) terms.push_back(term(monomial, coefficient));
    // The constant term reads best at the end.
    if (polynomial.begin()->first.empty()) std::rotate(terms.begin(), terms.begin() + 1, terms.end());
    std::string text;
    for (const std::string& one : terms) {
      text += text.empty() ? one : one[0] == '-' ? " - " + one.substr(1) : " + " + one;
    }
    return text;
  }

  std::string operand(const Size& size) const {
    const Polynomial polynomial = Size::Terms::of(size);
    const bool lone_factor =
        polynomial.size() == 1 && polynomial.begin()->first.size() == 1 && polynomial.begin()->second == 1;
    return lone_factor || size.constant().value_or(-1) >= 0 ? sum(size) : "(" + sum(size) + ")";
  }
};

}  // namespace

Size Size::parse(std::string_view text, std::span<const Symbol> symbols) {
  return SizeParser(text, symbols).whole();
}

std::string Size::str() const { return SizePrinter{}.sum(*this); }

std::string Size::to_source(const std::function<std::string(const std::string& symbol)>& spell) const {
  return SizePrinter{&spell}.operand(*this);
}

std::string shape_text(const Shape& shape) {
  std::string text = "[";
  for (const Size& size : shape) text += (text.size() > 1 ? ", " : "") + size.str();
  return text + "]";
}

}  // namespace autotune

// Integer expressions over an op's symbols: sizes, strides and slice bounds.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace autotune {

struct Symbol {
  std::string name;
  std::int64_t min = 1;
  std::int64_t max = 1;
};

using SymbolValues = std::map<std::string, std::int64_t>;

// A polynomial in canonical form, so that equal sizes compare equal however they were spelt. Its factors are
// symbols, and floor divisions, minima and maxima that the symbols' ranges could not resolve. A constant
// allocates nothing.
class Size {
 public:
  Size(std::int64_t value = 0) : constant_(value) {}  // implicit: most sizes are numbers
  static Size of(const Symbol& symbol);
  // Reads numbers, symbols, + - * // %, min(a, b), max(a, b) and parentheses. Throws BadInput.
  static Size parse(std::string_view text, std::span<const Symbol> symbols);

  std::optional<std::int64_t> constant() const {
    return terms_ ? std::nullopt : std::optional<std::int64_t>(constant_);
  }
  // Bounds over the symbols' ranges. They saturate instead of overflowing.
  std::int64_t lower() const;
  std::int64_t upper() const;

  std::int64_t evaluate(const SymbolValues& values) const;
  // Replaces the symbols that `values` names and keeps the rest.
  Size substitute(const SymbolValues& values) const;
  // Replaces every symbol.
  Size replace(const std::function<Size(const Symbol&)>& value_of) const;
  // For each minimum and maximum within it, the first operand less the second.
  std::vector<Size> comparisons() const;
  // The quotient, if `divisor` divides this as a polynomial.
  std::optional<Size> divide_exactly(const Size& divisor) const;

  // Text that parse() reads back.
  std::string str() const;
  // A C++ expression that is safe as an operand. It calls at::floor_div, at::min and at::max.
  std::string to_source(const std::function<std::string(const std::string& symbol)>& spell) const;

  // Arithmetic throws BadInput when a coefficient overflows.
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size floor_div(const Size& a, const Size& b);
  // The same value, with a quotient of a quotient as one, which is how PyTorch spells a size after two
  // strides.
  friend Size unnested_floor_div(const Size& a, std::int64_t divisor);
  friend Size min(const Size& a, const Size& b);
  friend Size max(const Size& a, const Size& b);

  // Structural, for containers. To compare magnitudes, use (a - b).lower() and upper().
  friend bool operator==(const Size& a, const Size& b);
  friend std::strong_ordering operator<=>(const Size& a, const Size& b);

  struct Terms;

 private:
  std::int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
};

using Shape = std::vector<Size>;

Size element_count(const Shape& shape);
Shape row_major_strides(const Shape& shape);
std::vector<std::int64_t> evaluate(const Shape& shape, const SymbolValues& values);
std::string shape_text(const Shape& shape);  // "[T, 4096]"

}  // namespace autotune

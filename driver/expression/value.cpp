#include "driver/expression/value.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "runtime/text/words.h"

namespace autotune::driver::python {
namespace {

constexpr int kMaxListDepth = 16;

bool is_text(const Value& value) { return std::holds_alternative<std::string>(value); }
bool is_number(const Value& value) { return !is_text(value) && !is_list(value); }

void require_no_overflow(bool overflowed) {
  if (overflowed) throw ArithmeticError("an integer outgrows 64 bits");
}

void require_divisor(bool is_not_zero) {
  if (!is_not_zero) throw ArithmeticError("division by zero");
}

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) require_no_overflow(__builtin_mul_overflow(result, base, &result));
    if (exponent > 1) require_no_overflow(__builtin_mul_overflow(base, base, &base));
  }
  return result;
}

std::int64_t on_integers(Operator op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  switch (op) {
    case Operator::Add:
      require_no_overflow(__builtin_add_overflow(a, b, &result));
      return result;
    case Operator::Subtract:
      require_no_overflow(__builtin_sub_overflow(a, b, &result));
      return result;
    case Operator::Multiply:
      require_no_overflow(__builtin_mul_overflow(a, b, &result));
      return result;
    case Operator::FloorDivide:
      require_divisor(b != 0);
      require_no_overflow(a == INT64_MIN && b == -1);
      return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Operator::Modulo:
      require_divisor(b != 0);
      result = b == -1 ? 0 : a % b;
      return result != 0 && (result < 0) != (b < 0) ? result + b : result;
    case Operator::Power:
      return integer_power(a, b);
    case Operator::ShiftLeft:
    case Operator::ShiftRight:
      if (b < 0) throw ArithmeticError("a shift by a negative count");
      if (op == Operator::ShiftRight) return a >> std::min<std::int64_t>(b, 63);
      require_no_overflow(a != 0 && (b > 63 || (a << b) >> b != a));
      return a == 0 ? 0 : a << b;
    case Operator::BitAnd:
      return a & b;
    case Operator::BitOr:
      return a | b;
    default:
      return a ^ b;
  }
}

double on_reals(Operator op, double a, double b) {
  switch (op) {
    case Operator::Add:
      return a + b;
    case Operator::Subtract:
      return a - b;
    case Operator::Multiply:
      return a * b;
    case Operator::Divide:
      require_divisor(b != 0);
      return a / b;
    case Operator::FloorDivide:
    case Operator::Modulo: {
      require_divisor(b != 0);
      double rest = std::fmod(a, b);
      if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
      return op == Operator::Modulo ? rest : std::round((a - rest) / b);
    }
    case Operator::Power: {
      require_divisor(a != 0 || b >= 0);
      const double result = std::pow(a, b);
      if (!std::isfinite(result)) throw ArithmeticError("a power is not a finite real number");
      return result;
    }
    default:
      bad_input("shifts and bitwise operators take integers");
  }
}

// Values of different types are unordered, and so unequal.
std::partial_ordering compare(const Value& a, const Value& b, Fuel& fuel) {
  fuel.spend(1);
  if (is_integer(a) && is_integer(b)) return as_integer(a) <=> as_integer(b);
  if (is_number(a) && is_number(b)) return as_real(a) <=> as_real(b);
  if (is_text(a) && is_text(b)) return std::get<std::string>(fuel.copy(a)) <=> std::get<std::string>(b);
  if (!is_list(a) || !is_list(b)) return std::partial_ordering::unordered;
  const std::vector<Value>&x = items_of(a), &y = items_of(b);
  for (std::size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    if (const std::partial_ordering order = compare(x[i], y[i], fuel); !std::is_eq(order)) return order;
  }
  return x.size() <=> y.size();
}

bool is_in_order(Operator op, const Value& a, const Value& b, Fuel& fuel) {
  if (is_number(a) != is_number(b) || is_text(a) != is_text(b))
    bad_input("{} and {} have no order", describe(a), describe(b));
  const std::partial_ordering order = compare(a, b, fuel);
  if (std::is_eq(order)) return op == Operator::LessEqual || op == Operator::GreaterEqual;
  return op == Operator::Less || op == Operator::LessEqual ? std::is_lt(order) : std::is_gt(order);
}

bool holds(const Value& container, const Value& wanted, Fuel& fuel) {
  if (is_text(container) && is_text(wanted)) {
    const std::string &text = std::get<std::string>(container), &part = std::get<std::string>(wanted);
    fuel.spend(text.size() * part.size());
    return text.find(part) != std::string::npos;
  }
  return std::ranges::any_of(items_of(container),
                             [&](const Value& item) { return std::is_eq(compare(item, wanted, fuel)); });
}

void append_items(std::vector<Value>& items, const Value& list, Fuel& fuel) {
  fuel.spend(1);
  for (const Value& item : items_of(list)) items.push_back(fuel.copy(item));
}

Value on_sequences(Operator op, const Value& a, const Value& b, Fuel& fuel) {
  std::vector<Value> items;
  if (op == Operator::Add && is_text(a) && is_text(b)) {
    return fuel.copy(std::get<std::string>(a) + std::get<std::string>(b));
  }
  if (op == Operator::Add && is_list(a) && is_list(b)) {
    append_items(items, a, fuel);
    append_items(items, b, fuel);
  } else if (op == Operator::Multiply && ((is_list(a) && is_integer(b)) || (is_integer(a) && is_list(b)))) {
    for (std::int64_t left = as_integer(is_list(a) ? b : a); left > 0; --left)
      append_items(items, is_list(a) ? a : b, fuel);
  } else {
    bad_input("the operator does not take {} and {}", describe(a), describe(b));
  }
  return make_list(std::move(items));
}

}  // namespace

Value Fuel::copy(const Value& value) {
  spend(is_text(value) ? 1 + std::get<std::string>(value).size() : 1);
  return value;
}

Value make_list(std::vector<Value> items) {
  int depth = 1;
  for (const Value& item : items) {
    if (is_list(item)) depth = std::max(depth, 1 + std::get<std::shared_ptr<const List>>(item)->depth);
  }
  if (depth > kMaxListDepth) bad_input("its lists are nested too deeply");
  return std::make_shared<const List>(List{std::move(items), depth});
}

bool is_list(const Value& value) { return std::holds_alternative<std::shared_ptr<const List>>(value); }

bool is_integer(const Value& value) {
  return std::holds_alternative<std::int64_t>(value) || std::holds_alternative<bool>(value);
}

const std::vector<Value>& items_of(const Value& value) {
  if (!is_list(value)) bad_input("{} is not a list", describe(value));
  return std::get<std::shared_ptr<const List>>(value)->items;
}

bool is_true(const Value& value) {
  if (is_number(value)) return as_real(value) != 0;
  return is_text(value) ? !std::get<std::string>(value).empty() : !items_of(value).empty();
}

std::int64_t as_integer(const Value& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return *integer;
  if (!is_integer(value)) bad_input("{} is not an integer", describe(value));
  return std::get<bool>(value) ? 1 : 0;
}

std::int64_t as_whole(const Value& value) {
  const auto* real = std::get_if<double>(&value);
  if (real == nullptr || *real != std::trunc(*real)) return as_integer(value);
  require_no_overflow(!(*real >= -0x1p63 && *real < 0x1p63));
  return static_cast<std::int64_t>(*real);
}

double as_real(const Value& value) {
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (!is_integer(value)) bad_input("{} is not a number", describe(value));
  return static_cast<double>(as_integer(value));
}

std::string describe(const Value& value) {
  if (is_list(value)) return "a list";
  if (is_text(value)) return quote_name(std::get<std::string>(value));
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  return is_integer(value) ? std::to_string(as_integer(value)) : fmt::format("{}", as_real(value));
}

Value apply(Operator op, const Value& a, const Value& b, Fuel& fuel) {
  if (op == Operator::Index) {
    const std::vector<Value>& items = items_of(a);
    const std::int64_t index = as_integer(b), count = std::ssize(items);
    if (index < -count || index >= count) throw ArithmeticError("a list index is out of range");
    return fuel.copy(items[index < 0 ? index + count : index]);
  }
  if (op == Operator::In || op == Operator::NotIn) return holds(b, a, fuel) == (op == Operator::In);
  if (op == Operator::Equal || op == Operator::NotEqual)
    return std::is_eq(compare(a, b, fuel)) == (op == Operator::Equal);
  if (op >= Operator::Less) return is_in_order(op, a, b, fuel);
  if (!is_number(a) || !is_number(b)) return on_sequences(op, a, b, fuel);
  if (!is_integer(a) || !is_integer(b) || op == Operator::Divide ||
      (op == Operator::Power && as_integer(b) < 0))
    return on_reals(op, as_real(a), as_real(b));
  const std::int64_t result = on_integers(op, as_integer(a), as_integer(b));
  if (op >= Operator::BitAnd && std::holds_alternative<bool>(a) && std::holds_alternative<bool>(b))
    return result != 0;
  return result;
}

}  // namespace autotune::driver::python

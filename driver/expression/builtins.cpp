// The functions that an expression may call.
#include <algorithm>
#include <cmath>

#include "driver/expression/value.h"
#include "runtime/text/words.h"

namespace autotune::driver::python {
namespace {

using Arguments = std::vector<Value>;
constexpr std::size_t kAny = SIZE_MAX;

Arguments copy_items(const Value& list, Fuel& fuel) {
  Arguments items;
  for (const Value& item : items_of(list)) items.push_back(fuel.copy(item));
  return items;
}

Value range(const Arguments& given, Fuel& fuel) {
  const std::int64_t stop = as_integer(given[given.size() == 1 ? 0 : 1]);
  const std::int64_t step = given.size() == 3 ? as_integer(given[2]) : 1;
  if (step == 0) throw ArithmeticError("a range has a step of 0");
  Arguments items;
  for (std::int64_t at = given.size() == 1 ? 0 : as_integer(given[0]); step > 0 ? at < stop : at > stop;) {
    items.push_back(fuel.copy(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return make_list(std::move(items));
}

template <Operator Beats>
Value extreme(const Arguments& given, Fuel& fuel) {
  const Arguments& items = given.size() == 1 ? items_of(given[0]) : given;
  if (items.empty()) throw ArithmeticError("an empty list has no least or greatest item");
  const Value* best = items.data();
  for (const Value& item : items) {
    if (is_true(apply(Beats, item, *best, fuel))) best = &item;
  }
  return fuel.copy(*best);
}

template <Operator Combine, std::int64_t Start>
Value fold(const Arguments& given, Fuel& fuel) {
  Value total = given.size() == 2 ? given[1] : Start;
  for (const Value& item : copy_items(given[0], fuel)) total = apply(Combine, total, item, fuel);
  return total;
}

// Insertion keeps every comparison paid for, and needs no consistent order.
template <bool Distinct>
Value sorted(const Arguments& given, Fuel& fuel) {
  Arguments items;
  for (Value& item : copy_items(given[0], fuel)) {
    auto place = items.end();
    while (place != items.begin() && is_true(apply(Operator::Less, item, place[-1], fuel))) --place;
    if (!Distinct || place == items.begin() || !is_true(apply(Operator::Equal, item, place[-1], fuel)))
      items.insert(place, std::move(item));
  }
  return make_list(std::move(items));
}

Value reversed(const Arguments& given, Fuel& fuel) {
  Arguments items = copy_items(given[0], fuel);
  std::ranges::reverse(items);
  return make_list(std::move(items));
}

Value length(const Arguments& given, Fuel&) {
  const auto* text = std::get_if<std::string>(given.data());
  return static_cast<std::int64_t>(text != nullptr ? text->size() : items_of(given[0]).size());
}

Value absolute(const Arguments& given, Fuel& fuel) {
  const std::int64_t sign = as_real(given[0]) < 0 ? -1 : 1;
  return apply(Operator::Multiply, given[0], sign, fuel);
}

Value greatest_common_divisor(const Arguments& given, Fuel& fuel) {
  Value a = as_integer(given[0]), b = as_integer(given[1]);
  while (is_true(b)) {
    a = apply(Operator::Modulo, a, b, fuel);
    std::swap(a, b);
  }
  return absolute({a}, fuel);
}

template <double (*Round)(double)>
Value to_integer(const Arguments& given, Fuel&) {
  return is_integer(given[0]) ? as_integer(given[0]) : as_whole(Round(as_real(given[0])));
}

template <double (*Compute)(double)>
Value of_real(const Arguments& given, Fuel&) {
  const double result = Compute(as_real(given[0]));
  if (!std::isfinite(result)) throw ArithmeticError(describe(given[0]) + " is outside a function's domain");
  return result;
}

Value logarithm(const Arguments& given, Fuel& fuel) {
  const Value natural = of_real<std::log>(given, fuel);
  return given.size() == 1 ? natural
                           : apply(Operator::Divide, natural, of_real<std::log>({given[1]}, fuel), fuel);
}

Value as_list(const Arguments& given, Fuel& fuel) { return make_list(copy_items(given[0], fuel)); }
Value any(const Arguments& given, Fuel& fuel) {
  return std::ranges::any_of(copy_items(given[0], fuel), is_true);
}
Value all(const Arguments& given, Fuel& fuel) {
  return std::ranges::all_of(copy_items(given[0], fuel), is_true);
}
Value power(const Arguments& given, Fuel& fuel) { return apply(Operator::Power, given[0], given[1], fuel); }
Value to_real(const Arguments& given, Fuel&) { return as_real(given[0]); }
Value to_bool(const Arguments& given, Fuel&) { return is_true(given[0]); }
Value to_text(const Arguments& given, Fuel&) {
  if (std::holds_alternative<std::string>(given[0])) return given[0];
  if (!is_integer(given[0])) bad_input("str() takes an integer, not {}", describe(given[0]));
  return describe(given[0]);
}

constexpr Builtin kBuiltins[] = {
    {"range", 1, 3, range},
    {"arange", 1, 3, range},
    {"list", 1, 1, as_list},
    {"tuple", 1, 1, as_list},
    {"set", 1, 1, sorted<true>},
    {"sorted", 1, 1, sorted<false>},
    {"reversed", 1, 1, reversed},
    {"len", 1, 1, length},
    {"min", 1, kAny, extreme<Operator::Less>},
    {"max", 1, kAny, extreme<Operator::Greater>},
    {"sum", 1, 2, fold<Operator::Add, 0>},
    {"prod", 1, 1, fold<Operator::Multiply, 1>},
    {"any", 1, 1, any},
    {"all", 1, 1, all},
    {"abs", 1, 1, absolute},
    {"pow", 2, 2, power},
    {"gcd", 2, 2, greatest_common_divisor},
    {"int", 1, 1, to_integer<std::trunc>},
    {"round", 1, 1, to_integer<std::nearbyint>},
    {"ceil", 1, 1, to_integer<std::ceil>},
    {"floor", 1, 1, to_integer<std::floor>},
    {"float", 1, 1, to_real},
    {"bool", 1, 1, to_bool},
    {"str", 1, 1, to_text},
    {"sqrt", 1, 1, of_real<std::sqrt>},
    {"exp", 1, 1, of_real<std::exp>},
    {"log", 1, 2, logarithm},
    {"log2", 1, 1, of_real<std::log2>},
    {"log10", 1, 1, of_real<std::log10>},
    {"sin", 1, 1, of_real<std::sin>},
    {"cos", 1, 1, of_real<std::cos>},
};

}  // namespace

const Builtin& find_builtin(std::string_view name) {
  std::string_view bare = name;
  for (const std::string_view module : {"math.", "np.", "numpy."}) {
    if (name.starts_with(module)) bare.remove_prefix(module.size());
  }
  std::vector<std::string_view> names;
  for (const Builtin& builtin : kBuiltins) {
    if (builtin.name == bare) return builtin;
    names.push_back(builtin.name);
  }
  bad_input("there is no function {}{}", quote_name(name), did_you_mean(bare, names));
}

}  // namespace autotune::driver::python

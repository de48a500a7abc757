#include "codegen/graph/json_fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "runtime/text/words.h"

namespace autotune::codegen {
namespace {

[[noreturn]] void wrong_type(std::string_view key, std::string_view wanted,
                             const nlohmann::ordered_json& value) {
  bad_input("'{}' takes {}, not {}", key, wanted, describe_json(value));
}

// Some writers spell every number as a float.
std::int64_t whole_number(std::string_view key, const nlohmann::ordered_json& value) {
  if (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX)
    wrong_type(key, "64-bit integers", value);
  if (value.is_number_integer()) return value.get<std::int64_t>();
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (number != std::trunc(number)) wrong_type(key, "integers", value);
  if (std::abs(number) >= 0x1p63) wrong_type(key, "64-bit integers", value);
  return static_cast<std::int64_t>(number);
}

bool is_remark_key(std::string_view key) {
  return key == "comment" || key == "description" || key == "$schema" || key.starts_with('_') || key == "//";
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find(' ', begin), text.size());
    if (end > begin) words.push_back(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return words;
}

}  // namespace

std::string describe_json(const nlohmann::ordered_json& value) {
  if (value.is_string()) return "the string " + quote_name(value.get_ref<const std::string&>());
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return value.dump();
}

std::optional<double> non_finite_number(std::string_view word) {
  if (word.size() > 9) return std::nullopt;
  const std::string lower = ascii_lower(word.substr(word.starts_with('-') || word.starts_with('+') ? 1 : 0));
  if (lower == "nan") return NAN;
  if (lower == "inf" || lower == "infinity") return word[0] == '-' ? -HUGE_VAL : HUGE_VAL;
  return std::nullopt;
}

JsonFields::JsonFields(const nlohmann::ordered_json& object, std::span<const Symbol> symbols)
    : object_(object), symbols_(symbols) {
  if (!object.is_object()) bad_input("expected an object, not {}", describe_json(object));
}

void JsonFields::allow_only(std::string_view keys) const {
  const std::vector<std::string_view> allowed = split_words(keys);
  for (auto entry = object_.begin(); entry != object_.end(); ++entry) {
    const std::string& key = entry.key();
    if (std::ranges::count(allowed, key) > 0 || is_remark_key(key)) continue;
    const std::string hint = did_you_mean(key == "axis" || key == "axes" ? "dim" : key, allowed);
    bad_input("unknown key {}{}", quote_name(key),
              hint.empty() ? fmt::format("; the keys here are {}", fmt::join(allowed, ", ")) : hint);
  }
}

bool JsonFields::has(std::string_view key) const {
  const auto found = object_.find(std::string(key));
  return found != object_.end() && !found->is_null();
}

const nlohmann::ordered_json& JsonFields::at(std::string_view key) const {
  if (!has(key)) bad_input("the key '{}' is missing", key);
  return *object_.find(std::string(key));
}

const nlohmann::ordered_json& JsonFields::list(std::string_view key) const {
  if (!at(key).is_array()) wrong_type(key, "a list", at(key));
  return at(key);
}

const std::string& JsonFields::text(std::string_view key) const {
  if (!at(key).is_string()) wrong_type(key, "a string", at(key));
  return at(key).get_ref<const std::string&>();
}

bool JsonFields::flag(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  const auto& value = at(key);
  if (value.is_boolean()) return value.get<bool>();
  if (value != 0 && value != 1) wrong_type(key, "true or false", value);
  return value == 1;
}

double JsonFields::real(std::string_view key) const {
  const auto& value = at(key);
  if (value.is_number()) return value.get<double>();
  const auto number = value.is_string() ? non_finite_number(text(key)) : std::nullopt;
  if (!number) wrong_type(key, "a number", value);
  return *number;
}

std::int64_t JsonFields::integer(std::string_view key) const {
  if (at(key).is_array()) wrong_type(key, "one integer", at(key));
  return whole_number(key, at(key));
}

std::vector<std::int64_t> JsonFields::integers(std::string_view key) const {
  if (!at(key).is_array()) return {integer(key)};
  std::vector<std::int64_t> result;
  for (const auto& item : at(key)) result.push_back(whole_number(key, item));
  return result;
}

std::vector<double> JsonFields::reals(std::string_view key) const {
  if (!at(key).is_array()) return {real(key)};
  std::vector<double> result;
  for (const auto& item : at(key)) {
    if (!item.is_number()) wrong_type(key, "numbers", item);
    result.push_back(item.get<double>());
  }
  return result;
}

Size JsonFields::to_size(std::string_view key, const nlohmann::ordered_json& value) const {
  if (value.is_number()) return whole_number(key, value);
  if (!value.is_string()) wrong_type(key, "integers, or expressions over symbols", value);
  return with_context([&] { return quote_name(key); },
                      [&] { return Size::parse(value.get_ref<const std::string&>(), symbols_); });
}

Size JsonFields::size(std::string_view key) const { return to_size(key, at(key)); }

Shape JsonFields::sizes(std::string_view key) const {
  Shape shape;
  for (const auto& item : list(key)) shape.push_back(to_size(key, item));
  return shape;
}

DType JsonFields::dtype(std::string_view key) const {
  if (const auto dtype = parse_dtype(text(key))) return *dtype;
  constexpr std::string_view kShortNames = "f64 f32 f16 bf16 i64 i32 i16 i8 u64 u32 u16 u8 bool";
  const std::string names = fmt::format(
      "{} float64 float32 float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8", kShortNames);
  bad_input("unknown dtype {} (the dtypes are {}){}", quote_name(text(key)), kShortNames,
            did_you_mean(text(key), split_words(names)));
}

}  // namespace autotune::codegen

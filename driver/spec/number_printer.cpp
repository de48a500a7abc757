#include "driver/spec/number_printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <regex>

namespace autotune::driver {
namespace {

constexpr double kMaxTableEntries = 1 << 16;

constexpr std::pair<std::string_view, std::string_view> kStorageTypes[] = {
    {"bool", "unsigned char"},     {"i8", "signed char"}, {"u8", "unsigned char"}, {"i16", "short"},
    {"u16", "unsigned short"},     {"i32", "int"},        {"u32", "unsigned"},     {"i64", "long long"},
    {"u64", "unsigned long long"}, {"f64", "double"}};

bool is_half(const CType& type) { return type.element == "f16" || type.element == "bf16"; }

std::string literal(const python::Value& value, const CType& type, bool as_bits) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  require_fit(value, type);
  if (!is_float(*dtype_of_element(type.element))) return fmt::format("{}LL", python::as_whole(value));
  const double real = python::as_real(value);
  if (as_bits && is_half(type)) {
    const auto single = static_cast<float>(real);
    return std::to_string(type.element == "f16" ? float_to_f16(single) : float_to_bf16(single));
  }
  if (std::isnan(real)) return "__builtin_nan(\"\")";
  return std::isinf(real) ? (real < 0 ? "-__builtin_inf()" : "__builtin_inf()") : macro_text(real);
}

}  // namespace

std::string_view storage_type(const CType& type, bool as_bits) {
  if (as_bits && is_half(type)) return "unsigned short";
  const auto* found =
      std::ranges::find(kStorageTypes, type.element, &std::pair<std::string_view, std::string_view>::first);
  return found == std::end(kStorageTypes) ? "float" : found->second;
}

NumberPrinter::NumberPrinter(const BoundKernel& kernel, tuner::Config config, codegen::TilingMode mode)
    : kernel_(kernel) {
  for (const tuner::Knob& knob : kernel.space.knobs()) {
    if (mode == codegen::TilingMode::Frozen || knob.kind != tuner::KnobKind::Tiling) continue;
    free_knobs_.push_back(knob);
    config.erase(knob.name);
  }
  scope_ = kernel.scope_with(config);
}

std::vector<std::size_t> NumberPrinter::knobs_in(const Expression& expression) const {
  std::vector<std::size_t> used;
  for (std::size_t k = 0; k < free_knobs_.size(); ++k) {
    if (std::ranges::count(expression.names(), free_knobs_[k].name) > 0) used.push_back(k);
  }
  return used;
}

std::int64_t NumberPrinter::whole(const Expression& constant) const {
  return python::as_whole(constant.evaluate(scope_));
}

std::string NumberPrinter::print(const Size& size) const {
  const std::string source = size.to_source([&](const std::string& name) {
    const std::vector<Symbol>& symbols = kernel_.signature.symbols;
    if (const auto symbol = std::ranges::find(symbols, name, &Symbol::name); symbol != symbols.end())
      return fmt::format("at_symbols[{}]", symbol - symbols.begin());
    return fmt::format("at_knobs[{}]",
                       std::ranges::find(free_knobs_, name, &tuner::Knob::name) - free_knobs_.begin());
  });
  static const std::regex kOfCpp(R"(at::|autotune_i64\{(-?\d+)\})");
  static const std::regex kFunction(R"((floor_div|min|max)\()");
  return std::regex_replace(std::regex_replace(source, kOfCpp, "$1"), kFunction, "at_$1(");
}

std::string NumberPrinter::print_whole(const Expression& expression, codegen::SourceWriter& out) {
  if (kernel_.is_computed_field(expression)) return "at_call->at_tiling." + expression.text();
  return print(expression, {.spelling = "of a size", .element = "i64"}, out);
}

std::string NumberPrinter::print(const Expression& expression, const CType& type, codegen::SourceWriter& out,
                                 bool as_bits) {
  const std::vector<std::size_t> used = knobs_in(expression);
  if (kernel_.is_open(expression)) {
    if (as_bits && is_half(type)) bad_input("a 16-bit float cannot follow a symbol");
    std::map<std::string, Size> open = kernel_.open;
    for (const std::size_t k : used) {
      const auto [least, most] = std::ranges::minmax(free_knobs_[k].values);
      open[free_knobs_[k].name] = Size::of(
          {free_knobs_[k].name, python::as_integer(to_python(least)), python::as_integer(to_python(most))});
    }
    return print(expression.to_size(scope_, open));
  }
  if (used.empty()) return literal(expression.evaluate(scope_), type, as_bits);
  if (expression.text() == free_knobs_[used[0]].name && !is_half(type))
    return fmt::format("at_knobs[{}]", used[0]);

  const std::string table = fmt::format("at_table{}", table_count_++);
  std::vector<tuner::Knob> knobs;
  std::string index = "0";
  for (const std::size_t k : used) {
    std::vector<std::string> values;
    std::ranges::transform(knobs.emplace_back(free_knobs_[k]).values, std::back_inserter(values), macro_text);
    out.line("static const autotune_i64 {}_values{}[] = {{{}}};", table, k, fmt::join(values, ", "));
    out.line("const int {0}_{1} = at_position({0}_values{1}, {2}, at_knobs[{1}]);", table, k, values.size());
    out.line("if ({}_{} < 0) return AUTOTUNE_KERNEL_BAD_TILING;", table, k);
    index = fmt::format("({}) * {} + {}_{}", index, values.size(), table, k);
  }
  const tuner::Space combinations(std::move(knobs));
  if (combinations.size() > kMaxTableEntries)
    bad_input("{} depends on over {} combinations of tiling knobs: compute it in the host function",
              expression.text(), kMaxTableEntries);
  std::vector<std::string> entries, fits;
  python::Scope scope = scope_;
  tuner::Point point(used.size());
  do {
    for (const auto& [name, value] : combinations.config(point)) scope[name] = to_python(value);
    try {
      entries.push_back(literal(expression.evaluate(scope), type, as_bits));
      fits.emplace_back("1");
    } catch (const Error&) {
      entries.emplace_back("0");  // the constraints may well exclude it
      fits.emplace_back("0");
    }
  } while (combinations.advance(point));
  out.line("static const {} {}[] = {{{}}};", storage_type(type, as_bits), table, fmt::join(entries, ", "));
  out.line("static const char {}_fits[] = {{{}}};", table, fmt::join(fits, ", "));
  out.line("if (!{}_fits[{}]) return AUTOTUNE_KERNEL_BAD_TILING;", table, index);
  return fmt::format("{}[{}]", table, index);
}

}  // namespace autotune::driver

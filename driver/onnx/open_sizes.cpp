#include "driver/onnx/open_sizes.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/graph/limits.h"
#include "codegen/graph/names.h"
#include "codegen/graph/size_facts.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

using codegen::symbols_in;

constexpr std::int64_t kGreatestMultiple = 1024;
// Up to the first, an f32 holds every size exactly.
constexpr std::int64_t kSymbolMaxima[] = {1 << 24, 1 << 16, codegen::kDefaultSymbolMax};

// Converters write these where they mean no name.
bool is_a_name(const std::string& text) { return !text.empty() && text != "?" && text != "None"; }

Size with_symbol_as(const Size& size, const Symbol& symbol, const Size& value) {
  return size.replace(
      [&](const Symbol& other) { return other.name == symbol.name ? value : Size::of(other); });
}

// The symbol's value at which `gap` is 0, if that is linear in it.
std::optional<Size> root_of(const Size& gap, const Symbol& symbol) {
  try {
    const Size start = with_symbol_as(gap, symbol, 0), slope = with_symbol_as(gap, symbol, 1) - start;
    if (gap != start + slope * Size::of(symbol)) return std::nullopt;
    return (0 - start).divide_exactly(slope);
  } catch (const Error&) {
    return std::nullopt;  // it divides by the symbol
  }
}

}  // namespace

OpenSizes::OpenSizes(const Model& model, const std::map<std::string, Tensor>& given, const Dims& dims,
                     Ranges ranges)
    : model_(model),
      given_(given),
      dims_(dims),
      widest_range_(ranges == Ranges::Widest ? 0 : std::size(kSymbolMaxima) - 1),
      range_(widest_range_) {
  for (const ValueInfo& input : model.inputs) {
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if (!(*input.shape)[axis].size) find_or_add(input, axis);
    }
  }
  mark_caches(model);
}

std::string OpenSizes::OpenSize::symbol_name() const {
  return multiple == 1 ? name : fmt::format("{}_over_{}", name, multiple);
}

// Sizes of one name are one size, unless the given inputs show that they are not.
OpenSizes::OpenSize& OpenSizes::find_or_add(const ValueInfo& value, std::size_t axis) {
  const auto tensor = given_.find(value.name);
  std::optional<std::int64_t> given;
  if (tensor != given_.end() && tensor->second.shape.size() == value.shape->size())
    given = tensor->second.shape[axis];
  std::string key = (*value.shape)[axis].name;
  const auto namesake = sizes_.find(key);
  if (!is_a_name(key) ||
      (given && namesake != sizes_.end() && namesake->second.given.value_or(*given) != given))
    key = fmt::format("{}_{}", value.name, axis);
  return named(key, given);
}

OpenSizes::OpenSize& OpenSizes::named(const std::string& key, std::optional<std::int64_t> given) {
  const auto [entry, is_new] = sizes_.try_emplace(key, OpenSize{key});
  OpenSize& size = entry->second;
  if (!size.given) size.given = given;
  if (!is_new) return size;
  size.name = codegen::is_symbol_name(key) ? key : codegen::snake_case_identifier(key);
  while (!codegen::is_symbol_name(size.name) || !names_.insert(size.name).second) size.name += '_';
  return size;
}

OpenSizes::OpenSize& OpenSizes::owner_of(const Symbol& symbol) {
  return std::ranges::find(sizes_, symbol.name, [](const auto& entry) { return entry.second.symbol_name(); })
      ->second;
}

void OpenSizes::mark_caches(const Model& graph) {
  const auto mark = [&](const std::string& name, std::int64_t dim, bool may_be_empty = false) {
    const auto input = std::ranges::find(model_.inputs, name, &ValueInfo::name);
    if (input == model_.inputs.end() || !input->shape) return;
    const std::int64_t rank = std::ssize(*input->shape);
    if (dim < -rank || dim >= rank || (*input->shape)[(dim + rank) % rank].size) return;
    OpenSize& size = find_or_add(*input, (dim + rank) % rank);
    size.is_cache = true;
    size.may_be_empty |= may_be_empty;
  };
  constexpr std::pair<std::string_view, std::size_t> kPastKeys[] = {
      {"Attention", 4}, {"GroupQueryAttention", 3}, {"MultiHeadAttention", 6}};
  for (const Node& node : graph.nodes) {
    for (const auto& [op, input] : kPastKeys) {
      if (node.op_type == op && input < node.inputs.size())
        mark(node.inputs[input], -2, !node.domain.empty());
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph) mark_caches(*attribute.graph);
      if (node.op_type == "Concat" && name == "axis" && !node.inputs.empty() &&
          attribute.integers.size() == 1)
        mark(node.inputs[0], attribute.integers[0]);
    }
  }
}

std::int64_t OpenSizes::most_of(const OpenSize& size) const {
  return std::min(size.most.value_or(INT64_MAX), kSymbolMaxima[range_]);
}

Symbol OpenSizes::symbol_of(const OpenSize& size) const {
  Symbol symbol{size.symbol_name(), size.may_be_empty ? 0 : 1, most_of(size)};
  const auto hold = [&](std::int64_t value) {
    if (value < 0 || value > INT64_MAX / 2) return;
    symbol.min = std::min(symbol.min, value);
    if (value > symbol.max) symbol.max = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(value));
  };
  if (const auto range = model_.metadata.find("autotune.range." + size.declared_name);
      range != model_.metadata.end()) {
    const std::string_view text = range->second;
    const std::size_t colon = text.find(':');
    const auto low = parse_number<std::int64_t>(text.substr(0, colon));
    const auto high = parse_number<std::int64_t>(text.substr(colon + 1));
    if (colon == std::string_view::npos || !low || !high)
      bad_input("the metadata {} must be MIN:MAX, not {}", quote_name(range->first), quote_name(text));
    symbol.min = *low / size.multiple + (*low % size.multiple > 0 ? 1 : 0);
    symbol.max = *high / size.multiple;
  } else {
    if (dims_.contains(symbol.name)) std::ranges::for_each(dims_.at(symbol.name), hold);
    if (size.given) hold(*size.given / size.multiple);
  }
  if (size.least > 0) symbol.min = std::max(symbol.min, size.least);
  return symbol;
}

Size OpenSizes::value_of(const OpenSize& size, codegen::GraphBuilder& builder) {
  if (size.definition) {
    return size.definition->replace([&](const Symbol& symbol) {
      const OpenSize& other = owner_of(symbol);
      return floor_div(value_of(other, builder), other.multiple);
    });
  }
  const auto declared = std::ranges::find(builder.symbols(), size.symbol_name(), &Symbol::name);
  return size.multiple *
         (declared != builder.symbols().end() ? Size::of(*declared) : builder.symbol(symbol_of(size)));
}

Shape OpenSizes::shape_of(const ValueInfo& value, codegen::GraphBuilder& builder) {
  Shape shape;
  for (const Dimension& dim : *value.shape)
    shape.push_back(dim.size ? *dim.size : value_of(find_or_add(value, shape.size()), builder));
  return shape;
}

Size OpenSizes::size_from_value(const std::string& name, std::int64_t given, bool is_count,
                                codegen::GraphBuilder& builder) {
  OpenSize& size = named(name, given);
  size.is_value = !is_count;
  size.may_be_empty |= is_count;
  return value_of(size, builder);
}

SymbolValues OpenSizes::given_values(std::span<const Symbol> symbols) {
  SymbolValues values;
  for (const Symbol& symbol : symbols) {
    if (const auto value = given_value(Size::of(symbol))) values[symbol.name] = *value;
  }
  return values;
}

std::optional<std::int64_t> OpenSizes::given_value(const Size& size) {
  return size
      .replace([&](const Symbol& symbol) {
        const OpenSize& owner = owner_of(symbol);
        return owner.given ? Size(*owner.given / owner.multiple) : Size::of(symbol);
      })
      .constant();
}

bool OpenSizes::learn_from(const codegen::GraphBuilder& builder) {
  const std::span<const Symbol> symbols = builder.symbols();
  if (const std::optional<Size>& margin = builder.unmet_margin()) {
    if (learn_minimum(*margin, symbols) || learn_slack(*margin, 0, symbols)) return true;
  }
  const std::optional<codegen::UnequalSizes>& unequal = builder.unequal_sizes();
  if (!unequal) return false;
  const auto a = given_value(unequal->a), b = given_value(unequal->b);
  if (!a || !b || a == b) return equate(unequal->a, unequal->b, symbols);
  return unequal->may_broadcast && (a == 1 || b == 1) && equate(a == 1 ? unequal->a : unequal->b, 1, symbols);
}

// Keeps the margin from being negative, as the given inputs do, if that makes `gap` 0. A symbol in it takes
// an upper bound, or else becomes the others plus a new symbol.
bool OpenSizes::learn_slack(const Size& margin, const Size& gap, std::span<const Symbol> symbols) {
  const std::optional<std::int64_t> given = given_value(margin);
  if (!given || *given < 0) return false;
  const std::vector<Symbol> mentioned = symbols_in({margin}, symbols);
  if (mentioned.size() == 1) {
    const Size limit = margin + Size::of(mentioned[0]);
    return gap == 0 && limit.constant() && learn_maxima({{Size::of(mentioned[0]), limit.upper()}}, symbols);
  }
  const std::string key = fmt::format("slack_{}", sizes_.size());
  const auto with_slack = [&](const Symbol& symbol, const Symbol& slack) {
    return root_of(margin - Size::of(slack), symbol);
  };
  for (const Symbol& symbol : mentioned) {
    const std::optional<Size> trial = with_slack(symbol, {key, 0, symbol.max});
    if (!trial || trial->lower() < 0 || with_symbol_as(gap, symbol, *trial) != 0) continue;
    OpenSize& slack = named(key, given);
    slack.may_be_empty = true;
    owner_of(symbol).definition =
        with_slack(symbol, symbol_of(slack)).value_or(0) * owner_of(symbol).multiple;
    return true;
  }
  return false;
}

bool OpenSizes::learn_minimum(const Size& margin, std::span<const Symbol> symbols) {
  const std::vector<Symbol> mentioned = symbols_in({margin}, symbols);
  if (mentioned.size() != 1) return false;
  const Symbol& symbol = mentioned[0];
  const auto is_too_small = [&](std::int64_t size) { return margin.evaluate({{symbol.name, size}}) < 0; };
  if (!is_too_small(symbol.min) || is_too_small(symbol.max)) return false;
  std::int64_t low = symbol.min, high = symbol.max;
  while (high - low > 1) (is_too_small(std::midpoint(low, high)) ? low : high) = std::midpoint(low, high);
  if (widest_range_ == 0 && given_value(Size::of(symbol)).value_or(high) < high) return false;
  owner_of(symbol).least = high;
  return true;
}

// A symbol that is a whole side goes first, as a mask's length does beside a sum. Then the later ones do.
bool OpenSizes::equate(const Size& a, const Size& b, std::span<const Symbol> symbols) {
  const Size gap = a - b;
  const std::vector<Symbol> mentioned = symbols_in({gap}, symbols);
  std::vector<Symbol> order(symbols.rbegin(), symbols.rend());
  std::erase_if(
      order, [&](const Symbol& one) { return std::ranges::count(mentioned, one.name, &Symbol::name) == 0; });
  std::ranges::stable_partition(order,
                                [&](const Symbol& one) { return a == Size::of(one) || b == Size::of(one); });
  const auto is_solved = [&](const Symbol& symbol) {
    const std::optional<Size> root = root_of(gap, symbol);
    // Every product has the root 0, which is not what a model means.
    return root && root != 0 && define(symbol, *root, symbols);
  };
  // The next three settle a minimum or a maximum, as a slice or a pad leaves them, the way that the given
  // inputs do.
  const auto has_twin = [&](const Symbol& symbol) {
    return std::ranges::any_of(order, [&](const Symbol& other) {
      return other.name != symbol.name && given_value(Size::of(symbol)) &&
             with_symbol_as(gap, symbol, Size::of(other)) == 0 && define(symbol, Size::of(other), symbols);
    });
  };
  const auto has_bound = [&](const Symbol& symbol) { return learn_bound(symbol, gap); };
  const auto has_slack = [&](const Size& margin) {
    return learn_slack(margin, gap, symbols) || learn_slack(0 - margin, gap, symbols);
  };
  // As the later sizes of a shape that is passed, which leaves the first to follow the tensor.
  const auto is_fixed = [&](const Symbol& symbol) {
    OpenSize& size = owner_of(symbol);
    return size.is_value && (size.definition = size.given).has_value();
  };
  return std::ranges::any_of(order, is_solved) || std::ranges::any_of(order, has_twin) ||
         std::ranges::any_of(order, has_bound) || std::ranges::any_of(gap.comparisons(), has_slack) ||
         std::ranges::any_of(order, is_fixed) ||
         std::ranges::any_of(order, [&](const Symbol& symbol) { return learn_multiple(symbol, gap); });
}

bool OpenSizes::learn_bound(const Symbol& symbol, const Size& gap) {
  const std::optional<std::int64_t> given = given_value(Size::of(symbol));
  if (!given) return false;
  const auto closes = [&](std::int64_t least, std::int64_t most) {
    return with_symbol_as(gap, symbol, Size::of({symbol.name, least, most})) == 0;
  };
  // The furthest from the given value at which it still holds, where it does not at `end`.
  const auto furthest = [&](std::int64_t end, const auto& holds) {
    std::int64_t good = *given;
    while (std::abs(end - good) > 1)
      (holds(std::midpoint(good, end)) ? good : end) = std::midpoint(good, end);
    return good;
  };
  OpenSize& size = owner_of(symbol);
  if (*given > symbol.min && *given < symbol.max && closes(*given, symbol.max)) {
    size.least = furthest(symbol.min, [&](std::int64_t least) { return closes(least, symbol.max); });
    return true;
  }
  if (*given >= most_of(size) || *given == 0 || !closes(symbol.min, *given)) return false;
  size.most = furthest(most_of(size), [&](std::int64_t most) { return closes(symbol.min, most); });
  return true;
}

bool OpenSizes::define(const Symbol& symbol, const Size& definition, std::span<const Symbol> symbols) {
  const auto own = given_value(Size::of(symbol)), defined = given_value(definition);
  if (definition.lower() < 0 || (own && defined && own != defined)) return false;
  OpenSize& size = owner_of(symbol);
  size.definition = definition * size.multiple;
  for (const Symbol& part : symbols_in({definition}, symbols)) {
    OpenSize& other = owner_of(part);
    if (definition == Size::of(part)) {
      other.is_cache |= size.is_cache;
      other.may_be_empty |= size.may_be_empty;
    } else {
      other.may_be_empty |= other.is_cache;  // as at a decoder's first step
    }
  }
  return true;
}

// As for a reshape into pairs, or for the skip connections of a U-Net.
bool OpenSizes::learn_multiple(const Symbol& symbol, const Size& gap) {
  OpenSize& size = owner_of(symbol);
  for (std::int64_t factor = 2; factor * size.multiple <= kGreatestMultiple; ++factor) {
    if (size.given.value_or(0) % (factor * size.multiple) != 0 ||
        with_symbol_as(gap, symbol, factor * Size::of(symbol)) != 0)
      continue;
    const std::int64_t multiple = size.multiple * factor;
    if (!names_.insert(fmt::format("{}_over_{}", size.name, multiple)).second) return false;
    size.multiple = multiple;
    size.least = (size.least + factor - 1) / factor;
    if (size.most) *size.most /= factor;
    for (auto& [key, other] : sizes_) {
      if (other.definition)
        other.definition = with_symbol_as(*other.definition, symbol, factor * Size::of(symbol_of(size)));
    }
    return true;
  }
  return false;
}

bool OpenSizes::learn_maxima(const std::map<Size, std::int64_t>& limits, std::span<const Symbol> symbols) {
  bool lowered = false;
  for (const auto& [end, limit] : limits) {
    const std::vector<Symbol> mentioned = symbols_in({end}, symbols);
    if (mentioned.size() != 1) continue;
    OpenSize& size = owner_of(mentioned[0]);
    const std::int64_t most = most_of(size);
    std::int64_t fitting = 0;
    for (std::int64_t above = most + 1; above - fitting > 1;) {
      const std::int64_t middle = std::midpoint(fitting, above);
      (end.evaluate({{mentioned[0].name, middle}}) > limit ? above : fitting) = middle;
    }
    if (fitting == 0 || fitting == most) continue;
    size.most = fitting;
    lowered = true;
  }
  return lowered;
}

bool OpenSizes::learn_named_sums(std::span<const Symbol> symbols) {
  return std::ranges::any_of(symbols, [&](const Symbol& symbol) {
    const std::vector<std::string> terms = split_words(owner_of(symbol).declared_name, "+ ");
    Size sum = 0;
    for (const std::string& term : terms) {
      const auto named = std::ranges::find(symbols, term, &Symbol::name);
      if (named == symbols.end() || named->name == symbol.name) return false;
      sum = sum + Size::of(*named);
    }
    return owner_of(symbol).declared_name.find('+') != std::string::npos && define(symbol, sum, symbols);
  });
}

bool OpenSizes::narrow_ranges() {
  if (range_ + 1 == std::size(kSymbolMaxima)) return false;
  ++range_;
  return true;
}

// The ranges may not have been the trouble.
bool OpenSizes::fix(const std::function<bool(OpenSize&)>& changes) {
  bool any = false;
  for (auto& [key, size] : sizes_) any |= size.given && !size.definition && changes(size);
  if (any) range_ = widest_range_;
  return any;
}

bool OpenSizes::fix_sizes_from_values() {
  return fix([](OpenSize& size) { return size.is_value && (size.definition = size.given).has_value(); });
}

bool OpenSizes::tell_from_one() {
  return fix([](OpenSize& size) {
    if (*size.given / size.multiple <= 1) return (size.definition = size.given).has_value();
    return size.least < 2 && (size.least = 2) > 0;
  });
}

bool OpenSizes::fix_all() {
  return fix([](OpenSize& size) { return (size.definition = size.given).has_value(); });
}

}  // namespace autotune::driver::onnx

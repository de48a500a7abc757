#include "graph_draft.h"

#include "codegen/graph/json_ops.h"
#include "codegen/graph/read_json.h"

namespace autotune::testing {
namespace {

// Enough to be split over threads, and small enough to interpret at once.
constexpr std::int64_t kMostElements = 400'000, kMostProductTerms = 20'000'000;
constexpr std::size_t kMostRank = 5;

std::string one_item_a_line(const Json& document) {
  std::string text;
  for (auto field = document.begin(); field != document.end(); ++field) {
    text += (text.empty() ? "{\"" : ",\n \"") + field.key() + "\": ";
    if (!field->is_array() || field->empty()) {
      text += field->dump();
      continue;
    }
    for (const Json& item : *field) text += (&item == &field->front() ? "[\n  " : ",\n  ") + item.dump();
    text += "]";
  }
  return text + "}\n";
}

}  // namespace

Json size_json(const Size& size) { return size.constant() ? Json(*size.constant()) : Json(size.str()); }

Json shape_json(const Shape& shape) {
  Json list = Json::array();
  for (const Size& size : shape) list.push_back(size_json(size));
  return list;
}

GraphDraft::GraphDraft(const GraphRecipe& recipe)
    : recipe_(recipe), sizes_(recipe.sizes.begin(), recipe.sizes.end()) {
  Dice dice(recipe.seed);
  for (int i = 0, count = dice.between(1, 2); has(kSymbols) && i < count; ++i) {
    const std::int64_t size = recipe.sizes[i];
    const std::int64_t least = std::min<std::int64_t>(size, dice.pick({0, 1, 1, 1, 2, 5}));
    const Symbol symbol{i == 0 ? "T" : "B", least, size + dice.pick({1, 1, 9, 40})};
    symbols_[symbol.name] = {{"min", symbol.min}, {"max", symbol.max}};
    sizes_[i] = builder_.symbol(symbol);
  }
}

DType GraphDraft::random_dtype(Dice& dice) const {
  using enum DType;
  const DType drawn = dice.pick({F32, F32, F32, F32, F16, BF16, BF16, F64, I64, I32, I32, I16, I8, U8, Bool,
                                 F32, dice.pick({U16, U32, U64})});
  return has(kMixedTypes) ? drawn : F32;
}

void GraphDraft::check_size(const Shape& shape, std::int64_t terms) const {
  double count = 1;
  for (const Size& size : shape) count *= static_cast<double>(std::max<std::int64_t>(size.upper(), 1));
  if (shape.size() > kMostRank || count > kMostElements ||
      count * static_cast<double>(terms) > kMostProductTerms) {
    bad_input("too large");
  }
}

Shape GraphDraft::random_strides(Dice& dice, const Shape& shape, bool may_overlap) const {
  const int rank = static_cast<int>(shape.size());
  const std::vector<int> order = dice.permutation(rank);
  const bool permuted = dice.chance(50);
  Shape strides(rank);
  Size stride = dice.pick({1, 1, 1, 1, 2, 3});
  for (int i = rank; i-- > 0;) {
    const int dim = permuted ? order[i] : i;
    strides[dim] = may_overlap && dice.chance(20) ? Size(dice.pick({0, 0, 1})) : stride;
    stride = stride * (shape[dim] + dice.pick({0, 0, 1, 5}));
  }
  return strides;
}

DraftValue GraphDraft::input(Dice& dice, DType dtype, const Shape& shape, const Json& keys) {
  check_size(shape);
  const std::string name = fmt::format("x{}", names_++);
  Json entry = {{"name", name}, {"dtype", dtype_name(dtype)}, {"shape", shape_json(shape)}};
  entry.update(keys);
  codegen::InputOptions options;
  Dice layout(dice.next());  // so that switching a feature off changes no other choice
  if (layout.chance(20)) entry["constant"] = true;
  if (layout.chance(60) && has(kStrides)) {
    options.strides = random_strides(layout, shape, true);
    entry["strides"] = shape_json(*options.strides);
  }
  values_.push_back({name, builder_.input(name, dtype, shape, options)});
  inputs_.push_back(std::move(entry));
  return values_.back();
}

DraftValue GraphDraft::node(const std::string& op, const Json& args, const Json& keys) {
  const std::string name = fmt::format("v{}", names_++);
  Json entry = {{"name", name}, {"op", op}, {"args", args}};
  entry.update(keys);
  codegen::JsonOperands operands;
  for (const Json& arg : args) {
    const auto known =
        std::ranges::find_if(values_, [&](const DraftValue& value) { return arg == value.name; });
    operands.push_back(known != values_.end() ? known->value : codegen::json_number(arg));
  }
  const codegen::Value value =
      codegen::build_json_op(builder_, op, operands, codegen::JsonFields(entry, builder_.symbols()));
  check_size(value.shape(), op == "matmul" ? operands[0]->shape().back().upper() : 1);
  values_.push_back({name, value});
  nodes_.push_back(std::move(entry));
  return values_.back();
}

bool GraphDraft::attempt(const std::function<void()>& step) {
  const std::size_t value_count = values_.size(), input_count = inputs_.size(), node_count = nodes_.size();
  try {
    step();
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
  }
  while (values_.size() > value_count) values_.pop_back();
  while (inputs_.size() > input_count) inputs_.erase(inputs_.size() - 1);
  while (nodes_.size() > node_count) nodes_.erase(nodes_.size() - 1);
  return false;
}

Json GraphDraft::output(Dice& dice, const DraftValue& value, std::set<std::string>& overwritten) const {
  std::vector<Json> choices;
  for (const Json& input : inputs_) {
    const bool fits =
        input["shape"] == shape_json(value.shape()) && input["dtype"] == dtype_name(value.dtype());
    if (has(kInto) && fits && !overwritten.contains(input["name"])) {
      choices.push_back({{"name", value.name}, {"into", input["name"]}});
    }
  }
  if (dice.chance(50) && has(kStrides)) {
    choices.push_back(
        {{"name", value.name}, {"strides", shape_json(random_strides(dice, value.shape(), false))}});
  }
  for (const Json& choice : choices) {
    // The reader knows best which inputs may be overwritten, and which strides keep elements apart.
    const Json trial = {{"symbols", symbols_}, {"inputs", inputs_}, {"nodes", nodes_}, {"outputs", {choice}}};
    try {
      codegen::read_graph_document(trial, "draft");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput) throw;
      continue;
    }
    if (choice.contains("into")) overwritten.insert(choice["into"]);
    return choice;
  }
  return value.name;
}

RandomGraph GraphDraft::finish() {
  Dice dice(recipe_.seed + 1);
  std::set<std::string> used, overwritten;
  for (const Json& node : nodes_) {
    for (const Json& arg : node["args"]) used.insert(arg.is_string() ? arg.get<std::string>() : "");
  }
  Json outputs = Json::array();
  for (const DraftValue& value : values_) {
    const bool extra =
        has(kMoreOutputs) && value.name[0] == 'v' && dice.chance(used.contains(value.name) ? 25 : 90);
    if (extra || &value == &values_.back()) outputs.push_back(output(dice, value, overwritten));
  }
  Json document = {{"name", "random"},
                   {"symbols", symbols_},
                   {"inputs", inputs_},
                   {"nodes", nodes_},
                   {"outputs", outputs}};
  if (symbols_.empty()) document.erase("symbols");

  RandomGraph result{one_item_a_line(document), codegen::read_graph_document(document, "random"), {{}}};
  if (!result.graph.signature.symbols.empty()) result.sizes.resize(3);
  for (const Symbol& symbol : result.graph.signature.symbols) {
    result.sizes[0][symbol.name] = recipe_.sizes[symbol.name == "T" ? 0 : 1];
    result.sizes[1][symbol.name] = dice.pick({symbol.min, symbol.min, symbol.max});
    result.sizes[2][symbol.name] = symbol.min + dice.below(symbol.max - symbol.min + 1);
  }
  return result;
}

}  // namespace autotune::testing

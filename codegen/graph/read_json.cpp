#include "codegen/graph/read_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "codegen/graph/builder.h"
#include "codegen/graph/json_fields.h"
#include "codegen/graph/json_ops.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/names.h"
#include "runtime/text/json.h"
#include "runtime/text/words.h"

namespace autotune::codegen {
namespace {

// "node 'y' (add)", or its place in its list where it has no name.
std::string describe_item(std::string_view kind, const nlohmann::ordered_json& item, std::size_t index) {
  const auto text_of = [&](const char* key) {
    return item.is_object() && item.contains(key) ? item[key].get_ptr<const std::string*>() : nullptr;
  };
  const std::string* name = item.is_string() ? item.get_ptr<const std::string*>() : text_of("name");
  std::string text =
      fmt::format("{} {}", kind, name ? quote_name(*name) : fmt::format("number {}", index + 1));
  if (const std::string* op = text_of("op"); op && op->size() < 32 && is_symbol_name(*op))
    text += " (" + *op + ")";
  return text;
}

class GraphReader {
 public:
  GraphReader(const JsonFields& top, Expansions expansions)
      : top_(top), builder_(top.has("name") ? top.text("name") : "", expansions) {}

  Graph read() {
    if (top_.has("symbols")) read_symbols(top_.at("symbols"));
    if (top_.has("inputs")) {
      if (!top_.has("symbols")) for_each_item("inputs", "input", &GraphReader::imply_symbols);
      for_each_item("inputs", "input", &GraphReader::read_input);
    }
    if (top_.has("nodes")) {
      if (top_.list("nodes").size() > kMaxNodes)
        bad_input("there are more nodes than the limit of {}", kMaxNodes);
      for_each_item("nodes", "node", &GraphReader::declare_node);
    }
    for (std::size_t i = 0; i < definitions_.size(); ++i) build_with_operands(i);
    for_each_item("outputs", "output", &GraphReader::read_output);
    return builder_.finish();
  }

 private:
  using Json = nlohmann::ordered_json;

  struct Definition {
    std::string_view name;
    const Json* node = nullptr;  // none for an input
    const Json* args = nullptr;
    std::optional<Value> value;
    bool in_progress = false;
  };

  void for_each_item(std::string_view key, std::string_view kind,
                     void (GraphReader::*read_item)(const Json&)) {
    const Json& items = top_.list(key);
    for (std::size_t i = 0; i < items.size(); ++i) {
      with_context([&] { return describe_item(kind, items[i], i); }, [&] { (this->*read_item)(items[i]); });
    }
  }

  void read_symbols(const Json& symbols) {
    if (!symbols.is_object())
      bad_input(R"('symbols' takes an object, such as {{"T": {{"min": 1, "max": 4096}}}})");
    for (auto entry = symbols.begin(); entry != symbols.end(); ++entry) {
      with_context([&] { return "symbol " + quote_name(entry.key()); },
                   [&] {
                     const JsonFields fields(*entry);
                     fields.allow_only("min max");
                     builder_.symbol({entry.key(), fields.integer("min", 1), fields.integer("max")});
                   });
    }
  }

  // With no `symbols`, each name in an input's sizes is one. What is malformed is left to read_input().
  void imply_symbols(const Json& input) {
    for (const char* key : {"shape", "strides"}) {
      if (!input.is_object() || !input.contains(key) || !input[key].is_array()) continue;
      for (const Json& size : input[key]) {
        std::string word;
        for (const char letter : (size.is_string() ? size.get<std::string>() : "") + " ") {
          if (is_symbol_name(std::string{'_', letter})) {
            word += letter;
            continue;
          }
          if (is_symbol_name(word) && std::ranges::count(builder_.symbols(), word, &Symbol::name) == 0)
            builder_.symbol({word, 1, kDefaultSymbolMax});
          word.clear();
        }
      }
    }
  }

  Definition& define(const std::string& name) {
    if (name.size() > kMaxNameBytes)
      bad_input("the name is longer than the limit of {} bytes", kMaxNameBytes);
    const auto [entry, is_new] = index_.try_emplace(name, definitions_.size());
    if (!is_new) {
      bad_input("{} has the same name already", definitions_[entry->second].node ? "a node" : "an input");
    }
    return definitions_.emplace_back(Definition{.name = name});
  }

  void read_input(const Json& item) {
    const JsonFields fields(item, builder_.symbols());
    fields.allow_only("name dtype shape strides constant range");
    Definition& definition = define(fields.text("name"));
    InputOptions options{.constant = fields.flag("constant")};
    if (fields.has("strides")) options.strides = fields.sizes("strides");
    if (fields.has("range")) {
      const Json& range = fields.list("range");
      if (range.size() != 2 || !range[0].is_number() || !range[1].is_number()) {
        bad_input("'range' takes two numbers, [low, high]");
      }
      options.range = {range[0].get<double>(), range[1].get<double>()};
    }
    const DType dtype = fields.dtype("dtype");
    definition.value = builder_.input(fields.text("name"), dtype, fields.sizes("shape"), options);
  }

  void declare_node(const Json& item) {
    const JsonFields fields(item);
    // A key that is missing is most often one that is misspelt.
    for (const std::string_view required : {"name", "op"}) {
      if (fields.has(required)) continue;
      for (auto entry = item.begin(); entry != item.end(); ++entry) {
        const std::string hint = entry.key() == required ? "" : did_you_mean(entry.key(), {&required, 1});
        if (!hint.empty()) bad_input("unknown key {}{}", quote_name(entry.key()), hint);
      }
    }
    fields.text("op");
    Definition& definition = define(fields.text("name"));
    definition.node = &item;
    definition.args = fields.has("args") ? &fields.list("args") : &no_args_;
    // PyTorch's cat takes its tensors as one list.
    if (const Json& args = *definition.args; args.size() == 1 && args[0].is_array())
      definition.args = &args[0];
  }

  // Nodes come in any order. The walk keeps its own stack, since a chain may be as long as the file.
  void build_with_operands(std::size_t root) {
    if (definitions_[root].value) return;
    std::vector<std::pair<std::size_t, std::size_t>> path{{root, 0}};  // a definition, and its next operand
    while (!path.empty()) {
      auto& [index, next] = path.back();
      Definition& definition = definitions_[index];
      definition.in_progress = true;
      if (next == definition.args->size()) {
        with_context([&] { return describe_item("node", *definition.node, 0); },
                     [&] { build_node(definition); });
        path.pop_back();
        continue;
      }
      const auto* name = (*definition.args)[next++].get_ptr<const std::string*>();
      const auto found = name ? index_.find(*name) : index_.end();
      if (found == index_.end() || definitions_[found->second].value) continue;
      if (definitions_[found->second].in_progress) report_cycle(path, found->second);
      path.emplace_back(found->second, 0);
    }
  }

  [[noreturn]] void report_cycle(const std::vector<std::pair<std::size_t, std::size_t>>& path,
                                 std::size_t start) {
    constexpr int kMostShown = 8;
    auto step = std::ranges::find_if(path, [&](const auto& entry) { return entry.first == start; });
    std::string cycle;
    for (int shown = 0; step != path.end() && shown <= kMostShown; ++step, ++shown) {
      cycle += (shown < kMostShown ? quote_name(definitions_[step->first].name) : "...") + " -> ";
    }
    const std::string name = quote_name(definitions_[start].name);
    bad_input("node {}: it depends on itself, in the cycle {}{}", name, cycle, name);
  }

  void build_node(Definition& definition) {
    JsonOperands operands;
    for (const Json& arg : *definition.args) operands.push_back(read_operand(arg));
    const JsonFields fields(*definition.node, builder_.symbols());
    builder_.set_label(fields.text("name"));
    definition.value =
        build_json_op(builder_, fields.text("op"), operands, fields).named(fields.text("name"));
  }

  std::optional<Value> read_operand(const Json& arg) const {
    if (arg.is_null()) return std::nullopt;
    const auto* name = arg.get_ptr<const std::string*>();
    if (name && index_.contains(*name)) return named_value(*name);
    if (auto number = json_number(arg)) return number;
    if (!name) bad_input("an operand is a value's name, a number or a boolean, not {}", describe_json(arg));
    const auto symbol = std::ranges::find(builder_.symbols(), *name, &Symbol::name);
    return symbol != builder_.symbols().end() ? Size::of(*symbol) : named_value(*name);
  }

  const Value& named_value(const std::string& name) const {
    if (const auto found = index_.find(name); found != index_.end())
      return *definitions_[found->second].value;
    std::vector<std::string_view> names;
    for (const Definition& definition : definitions_) {
      if (definition.value || !definition.in_progress) names.push_back(definition.name);
    }
    const std::string hint = did_you_mean(name, names);
    bad_input("no input or node is named {}{}", quote_name(name),
              hint.empty() ? "; add it to 'inputs' or 'nodes'" : hint);
  }

  void read_output(const Json& item) {
    if (const auto* name = item.get_ptr<const std::string*>())
      return builder_.output(*name, named_value(*name));
    if (!item.is_object()) bad_input("an output is a name or an object, not {}", describe_json(item));
    const JsonFields fields(item, builder_.symbols());
    fields.allow_only("name strides into");
    OutputOptions options;
    if (fields.has("strides")) options.strides = fields.sizes("strides");
    if (fields.has("into")) options.into = fields.text("into");
    builder_.output(fields.text("name"), named_value(fields.text("name")), options);
  }

  const JsonFields& top_;
  const Json no_args_ = Json::array();
  GraphBuilder builder_;
  std::vector<Definition> definitions_;
  std::unordered_map<std::string_view, std::size_t> index_;
};

}  // namespace

Graph read_graph_document(const nlohmann::ordered_json& document, std::string_view source_name,
                          Expansions expansions) {
  return with_context([&] { return source_name; },
                      [&] {
                        if (!document.is_object())
                          bad_input("a graph is an object, not {}", describe_json(document));
                        const JsonFields top(document);
                        top.allow_only("name symbols inputs nodes outputs");
                        return GraphReader(top, expansions).read();
                      });
}

Graph read_graph_json(std::string_view text, std::string_view source_name) {
  return read_graph_document(parse_json_text(text, source_name), source_name);
}

}  // namespace autotune::codegen

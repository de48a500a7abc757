#include "codegen/graph/serialize.h"

#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/limits.h"
#include "runtime/base/hash.h"
#include "runtime/text/json.h"
#include "runtime/text/quoting.h"

namespace autotune::codegen {
namespace {

constexpr int kSerialVersion = 1;
constexpr std::string_view kSerialFormat = "autotune.primitives";

nlohmann::ordered_json write_size(const Size& size) {
  if (const auto value = size.constant()) return *value;
  return size.str();
}

nlohmann::ordered_json write_shape(const Shape& shape) {
  auto list = nlohmann::ordered_json::array();
  for (const Size& size : shape) list.push_back(write_size(size));
  return list;
}

// Reals are strings: JSON has no NaN, and another JSON library might round a number.
std::string write_real(double value) { return fmt::format("{}", value); }

double read_real(const std::string& text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

nlohmann::ordered_json write_spec(const TensorSpec& spec) {
  nlohmann::ordered_json object;
  object["name"] = spec.name;
  object["dtype"] = dtype_name(spec.dtype);
  object["shape"] = write_shape(spec.shape);
  object["strides"] = write_shape(spec.strides);
  if (spec.constant) object["constant"] = true;
  if (spec.into) object["into"] = *spec.into;
  return object;
}

TensorSpec read_spec(const JsonFields& fields) {
  TensorSpec spec{fields.text("name"), fields.dtype("dtype"), fields.sizes("shape"), fields.sizes("strides"),
                  fields.flag("constant")};
  if (fields.has("into")) spec.into = static_cast<int>(fields.integer("into"));
  return spec;
}

nlohmann::ordered_json write_node(const Node& node) {
  nlohmann::ordered_json object;
  object["op"] = primitive_name(node.op);
  object["dtype"] = dtype_name(node.dtype);
  object["shape"] = write_shape(node.shape);
  if (!node.args.empty()) object["args"] = node.args;
  if (node.op == Primitive::Input) object["input"] = node.input;
  if (node.op == Primitive::Constant && is_float(node.dtype)) object["real"] = write_real(node.real);
  if ((node.op == Primitive::Constant && !is_float(node.dtype)) || node.op == Primitive::Window)
    object["integer"] = std::to_string(node.integer);
  if (node.size != 0) object["size"] = write_size(node.size);
  if (node.step != 1) object["step"] = node.step;
  if (!node.dims.empty()) object["dims"] = node.dims;
  if (!node.label.empty()) object["label"] = node.label;
  return object;
}

Primitive read_primitive(const std::string& name) {
  for (int i = 0; i <= static_cast<int>(kLastPrimitive); ++i) {
    if (primitive_name(static_cast<Primitive>(i)) == name) return static_cast<Primitive>(i);
  }
  bad_input("it has a primitive that this release lacks");
}

Node read_node(const JsonFields& fields) {
  const auto small_integers = [&](std::string_view key) {
    const auto values = fields.has(key) ? fields.integers(key) : std::vector<std::int64_t>{};
    return std::vector<int>(values.begin(), values.end());
  };
  Node node{.op = read_primitive(fields.text("op")),
            .dtype = fields.dtype("dtype"),
            .shape = fields.sizes("shape"),
            .args = small_integers("args"),
            .input = static_cast<int>(fields.integer("input", 0)),
            .step = fields.integer("step", 1),
            .dims = small_integers("dims")};
  if (fields.has("real")) node.real = read_real(fields.text("real"));
  if (fields.has("integer")) {
    const std::string& text = fields.text("integer");
    std::from_chars(text.data(), text.data() + text.size(), node.integer);
  }
  if (fields.has("size")) node.size = fields.size("size");
  if (fields.has("label")) node.label = fields.text("label");
  return node;
}

void append_canonical(std::string& text, const nlohmann::ordered_json& value, int depth) {
  if (depth > kMaxNesting) bad_input("it is damaged");
  if (value.is_primitive()) {
    text += json_text(value) + ",";
  } else if (value.is_array()) {
    for (const auto& item : value) append_canonical(text, item, depth + 1);
  } else {
    std::map<std::string_view, const nlohmann::ordered_json*> sorted;
    for (auto entry = value.begin(); entry != value.end(); ++entry) sorted[entry.key()] = &*entry;
    for (const auto& [key, item] : sorted) append_canonical(text.append(key), *item, depth + 1);
  }
  text += ';';
}

// It ignores spacing and the order of keys, so that it survives being embedded in another document.
std::string checksum_of(const nlohmann::ordered_json& body) {
  std::string text;
  append_canonical(text, body, 0);
  return hash_text(text);
}

Graph read_body(const JsonFields& body, const std::vector<std::shared_ptr<const Tensor>>& values) {
  Graph graph{.name = body.text("name")};
  Signature& signature = graph.signature;
  for (const auto& item : body.list("symbols")) {
    const JsonFields fields(item);
    signature.symbols.push_back({fields.text("name"), fields.integer("min"), fields.integer("max")});
  }
  std::size_t used_values = 0;
  for (const auto& item : body.list("inputs")) {
    const JsonFields fields(item, signature.symbols);
    const TensorSpec& spec = signature.inputs.emplace_back(read_spec(fields));
    InputData& data = graph.input_data.emplace_back();
    if (fields.has("low")) data.range = {read_real(fields.text("low")), read_real(fields.text("high"))};
    if (!fields.flag("embedded")) continue;
    if (used_values < values.size()) data.value = values[used_values++];
    if (!data.value || data.value->dtype != spec.dtype || element_count(spec.shape) != data.value->count()) {
      bad_input("the contents of input {} did not come with it", signature.inputs.size());
    }
  }
  if (used_values != values.size()) bad_input("it came with more contents than it has embedded inputs");
  for (const auto& item : body.list("nodes"))
    graph.nodes.push_back(read_node(JsonFields(item, signature.symbols)));
  for (const auto& item : body.list("outputs")) {
    const JsonFields fields(item, signature.symbols);
    signature.outputs.push_back(read_spec(fields));
    graph.results.push_back(static_cast<NodeId>(fields.integer("node")));
  }
  return graph;
}

}  // namespace

std::string serialize_graph(const Graph& graph) {
  const Signature& signature = graph.signature;
  nlohmann::ordered_json body;
  body["name"] = graph.name;
  for (const char* key : {"symbols", "inputs", "outputs", "nodes"})
    body[key] = nlohmann::ordered_json::array();
  for (const Symbol& symbol : signature.symbols) {
    body["symbols"].push_back({{"name", symbol.name}, {"min", symbol.min}, {"max", symbol.max}});
  }
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    auto& input = body["inputs"].emplace_back(write_spec(signature.inputs[i]));
    if (const auto& range = graph.input_data[i].range) {
      input["low"] = write_real(range->low);
      input["high"] = write_real(range->high);
    }
    if (graph.input_data[i].value) input["embedded"] = true;
  }
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    body["outputs"].emplace_back(write_spec(signature.outputs[i]))["node"] = graph.results[i];
  }
  for (const Node& node : graph.nodes) body["nodes"].push_back(write_node(node));

  nlohmann::ordered_json document;
  document["format"] = kSerialFormat;
  document["version"] = kSerialVersion;
  document["checksum"] = checksum_of(body);
  document["graph"] = std::move(body);
  return json_text(document);
}

std::vector<std::shared_ptr<const Tensor>> embedded_values(const Graph& graph) {
  std::vector<std::shared_ptr<const Tensor>> values;
  for (const InputData& data : graph.input_data) {
    if (data.value) values.push_back(data.value);
  }
  return values;
}

Graph deserialize_graph(std::string_view text, const std::vector<std::shared_ptr<const Tensor>>& values) {
  return with_context([] { return "a stored graph cannot be read"; },
                      [&] {
                        const auto document = nlohmann::ordered_json::parse(text, nullptr, false);
                        if (!document.is_object()) bad_input("it is damaged");
                        const JsonFields top(document);
                        if (top.text("format") != kSerialFormat) bad_input("it is something else");
                        if (top.integer("version") > kSerialVersion) bad_input("a later release wrote it");
                        if (top.text("checksum") != checksum_of(top.at("graph"))) bad_input("it is damaged");
                        return read_body(JsonFields(top.at("graph")), values);
                      });
}

}  // namespace autotune::codegen

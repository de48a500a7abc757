// Nodes go through the JSON form's table of ops, so the two forms cannot drift apart.
#include <atomic>
#include <nlohmann/json.hpp>

#include "codegen/graph/json_ops.h"
#include "driver/api/boundary.h"
#include "runtime/text/words.h"

namespace autotune::api {
namespace {

using Json = nlohmann::ordered_json;

template <typename... Kinds>
Json json_of(const std::variant<Kinds...>& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Json json_of(const Key& key) {
  if (const auto* scalar = std::get_if<Scalar>(&key.value)) return json_of(*scalar);
  if (const auto* dtype = std::get_if<DType>(&key.value)) return dtype_name(imported(*dtype));
  Json list = Json::array();
  for (const Size& size : std::get<Shape>(key.value)) list.push_back(json_of(size));
  return list;
}

template <typename Step>
decltype(auto) building(std::string_view kind, std::string_view name, const Step& step) {
  const auto context = [&] { return fmt::format("{} {}", kind, quote_name(name)); };
  return at_boundary([&] { return codegen::with_context(context, step); });
}

std::atomic<std::uint64_t> graphs_started = 0;

}  // namespace

struct Value::State {
  std::uint64_t graph;
  codegen::Value value;
};

DType Value::dtype() const { return exported(state_->value.dtype()); }

Shape Value::shape() const { return exported(state_->value.shape()); }

struct Graph::State {
  codegen::GraphBuilder builder;
  std::uint64_t number = graphs_started++;
  int nodes = 0;

  Value wrap(const codegen::Value& value, const std::string& name) const {
    return Value(std::make_shared<Value::State>(Value::State{number, value.named(name)}));
  }

  const codegen::Value& unwrap(const Value& value) const {
    if (!value.state_) bad_input("a value has been moved from");
    if (value.state_->graph != number) bad_input("{} is of another graph", value.state_->value.describe());
    return value.state_->value;
  }

  std::optional<codegen::Value> operand(const Operand& given) const {
    if (const auto* value = std::get_if<Value>(&given)) return unwrap(*value);
    if (const auto* integer = std::get_if<std::int64_t>(&given)) return *integer;
    if (const auto* real = std::get_if<double>(&given)) return *real;
    if (const auto* truth = std::get_if<bool>(&given)) return *truth;
    const auto* text = std::get_if<std::string>(&given);
    if (text == nullptr) return std::nullopt;
    if (const auto real = codegen::non_finite_number(*text)) return *real;
    return autotune::Size::parse(*text, builder.symbols());
  }

  autotune::Shape sizes(const Key& key) const {
    const Json object = {{key.name, json_of(key)}};
    return codegen::JsonFields(object, builder.symbols()).sizes(key.name);
  }

  std::optional<autotune::Shape> strides(const std::optional<Shape>& given) const {
    return given ? std::optional(sizes({"strides", *given})) : std::nullopt;
  }
};

Graph::Graph(const std::string& name) : state_(std::make_unique<State>(State{codegen::GraphBuilder(name)})) {}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

Graph::State& Graph::state() {
  if (!state_) throw Error(ErrorKind::BadInput, "the graph is finished, or has been moved from");
  return *state_;
}

void Graph::symbol(const Symbol& symbol) {
  building("symbol", symbol.name, [&] { state().builder.symbol({symbol.name, symbol.min, symbol.max}); });
}

Value Graph::input(const std::string& name, DType dtype, const Shape& shape, const InputOptions& options) {
  State& graph = state();
  return building("input", name, [&] {
    codegen::InputOptions own{graph.strides(options.strides), options.constant};
    if (options.range) own.range = {options.range->first, options.range->second};
    return graph.wrap(graph.builder.input(name, imported(dtype), graph.sizes({"shape", shape}), own), name);
  });
}

Value Graph::embed(const std::string& name, Tensor tensor) {
  State& graph = state();
  return at_boundary([&] {
    auto own = std::make_shared<const autotune::Tensor>(imported(std::move(tensor), name));
    return graph.wrap(graph.builder.embed(name, std::move(own)), name);
  });
}

Value Graph::node(std::string_view op, const std::vector<Operand>& operands, const std::vector<Key>& keys) {
  State& graph = state();
  const std::string name = fmt::format("{}_{}", op, ++graph.nodes);
  return building("node", name, [&] {
    codegen::JsonOperands values;
    for (const Operand& operand : operands) values.push_back(graph.operand(operand));
    Json fields = Json::object();
    for (const Key& key : keys) {
      if (!fields.emplace(key.name, json_of(key)).second)
        bad_input("the key {} is given twice", quote_name(key.name));
    }
    graph.builder.set_label(name);
    const codegen::JsonFields checked(fields, graph.builder.symbols());
    return graph.wrap(codegen::build_json_op(graph.builder, op, values, checked), name);
  });
}

void Graph::output(const std::string& name, const Value& value, const OutputOptions& options) {
  State& graph = state();
  building("output", name, [&] {
    graph.builder.output(name, graph.unwrap(value), {graph.strides(options.strides), options.into});
  });
}

Op Graph::finish() {
  codegen::GraphBuilder builder = std::move(state().builder);
  state_.reset();
  return at_boundary([&] {
    return Access::wrap(std::make_unique<driver::Workload>(driver::make_graph_op(builder.finish())));
  });
}

}  // namespace autotune::api

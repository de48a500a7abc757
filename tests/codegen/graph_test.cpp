#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>

#include "codegen/graph/builder.h"
#include "codegen/graph/known_values.h"
#include "codegen/graph/names.h"
#include "codegen/graph/op_id.h"
#include "codegen/graph/read_json.h"
#include "codegen/graph/serialize.h"
#include "codegen/graph/size_facts.h"
#include "codegen/graph/specialize.h"
#include "runtime/base/error.h"
#include "runtime/system/files.h"
#include "runtime/text/words.h"

namespace autotune::codegen {
namespace {

// The texts here use ' for ", to stay readable.
Graph graph_of(std::string text) {
  std::ranges::replace(text, '\'', '"');
  return read_graph_json(text, "op.json");
}

std::string refusal_of(const std::string& text) {
  try {
    graph_of(text);
  } catch (const Error& error) {
    return error.kind() == ErrorKind::BadInput ? error.what() : "the wrong kind of error";
  }
  return "accepted";
}

std::string with_nodes(const std::string& nodes, const std::string& outputs = "'y'") {
  return R"({'symbols': {'T': {'max': 64}}, 'inputs': [
      {'name': 'x', 'dtype': 'f32', 'shape': [4, 6]}, {'name': 'v', 'dtype': 'f32', 'shape': [5]},
      {'name': 'h', 'dtype': 'f16', 'shape': [6, 6]}, {'name': 'b', 'dtype': 'bf16', 'shape': [6]},
      {'name': 'd', 'dtype': 'f64', 'shape': []}, {'name': 'i', 'dtype': 'i8', 'shape': [6]},
      {'name': 'u', 'dtype': 'u8', 'shape': [6]}, {'name': 'm', 'dtype': 'bool', 'shape': [6]},
      {'name': 'e', 'dtype': 'f32', 'shape': [0, 6]}, {'name': 't', 'dtype': 'f32', 'shape': ['T', 6]},
      {'name': 'wide', 'dtype': 'f32', 'shape': [4, 6], 'strides': [0, 1]}],
      'nodes': [)" +
         nodes + "], 'outputs': [" + outputs + "]}";
}

std::string with_op(const std::string& node) { return with_nodes("{'name': 'y', 'op': " + node + "}"); }

std::string result_of(const std::string& node) {
  const TensorSpec output = graph_of(with_op(node)).signature.outputs[0];
  return std::string(dtype_name(output.dtype)) + shape_text(output.shape);
}

std::int64_t count_of(const Graph& graph, Primitive op) {
  return std::ranges::count(graph.nodes, op, &Node::op);
}

Graph example_graph(const std::string& file) {
  return read_graph_json(try_read_file("configs/ops/" + file).value(), file);
}

std::shared_ptr<const Tensor> i64_tensor(const std::vector<std::int64_t>& values) {
  Tensor tensor{DType::I64, {std::ssize(values)}, std::vector<std::byte>(8 * values.size())};
  std::memcpy(tensor.bytes.data(), values.data(), tensor.bytes.size());
  return std::make_shared<const Tensor>(tensor);
}

using TextPairs = std::vector<std::pair<std::string, std::string>>;

}  // namespace

TEST_CASE("ops give PyTorch's dtypes and shapes") {
  for (const auto& [node, expected] : TextPairs{
           {"'add', 'args': ['h', 'b']", "f32[6, 6]"},
           {"'add', 'args': ['h', 'd']", "f16[6, 6]"},
           {"'add', 'args': ['i', 'd']", "f64[6]"},
           {"'add', 'args': ['i', 'u']", "i16[6]"},
           {"'add', 'args': ['i', 1000]", "i8[6]"},
           {"'add', 'args': ['i', 1.0]", "f32[6]"},
           {"'add', 'args': ['m', 1]", "i64[6]"},
           {"'add', 'args': ['m', true]", "bool[6]"},
           {"'div', 'args': ['i', 'i']", "f32[6]"},
           {"'div', 'args': ['t', 'T']", "f32[T, 6]"},
           {"'exp', 'args': ['u']", "f32[6]"},
           {"'where', 'args': ['m', 1, '-inf']", "f32[6]"},
           {"'clamp', 'args': ['i', null, 0.5]", "f32[6]"},
           {"'sum', 'args': ['m']", "i64[]"},
           {"'sum', 'args': ['e'], 'dim': 0", "f32[6]"},
           {"'sum', 'args': ['d'], 'dim': -1", "f64[]"},
           {"'any', 'args': ['u']", "u8[]"},
           {"'argmax', 'args': ['x'], 'keepdim': true", "i64[1, 1]"},
           {"'softmax', 'args': ['e'], 'dim': 0", "f32[0, 6]"},
           {"'layer_norm', 'args': ['h', null, 'b']", "f16[6, 6]"},
           {"'reshape', 'args': ['t'], 'shape': [2, -1]", "f32[2, 3*T]"},
           {"'expand', 'args': ['v'], 'shape': [2, -1]", "f32[2, 5]"},
           {"'slice', 'args': ['x'], 'dim': 1, 'start': -100, 'end': 9223372036854775807, 'step': 4",
            "f32[4, 2]"},
           {"'slice', 'args': ['x'], 'start': 3, 'end': 1", "f32[0, 6]"},
           {"'slice', 'args': ['t'], 'start': -1", "f32[1, 6]"},
           {"'cat', 'args': ['t', 'h']", "f32[T + 6, 6]"},
           {"'pad', 'args': ['x'], 'pad': [-2, 1, 0, 3]", "f32[7, 5]"},
           {"'index_select', 'args': ['x', 'u'], 'dim': 0", "f32[6, 6]"},
           {"'matmul', 'args': ['b', 'b']", "bf16[]"},
           {"'LayerNorm', 'args': ['x']", "f32[4, 6]"},
       }) {
    const std::string& text = node;
    CAPTURE(text);
    CHECK(result_of(node) == expected);
  }
}

TEST_CASE("16-bit values are rounded only by a cast or for a product") {
  const auto roundings = [](const std::string& first) {
    return count_of(graph_of(with_nodes("{'name': 'a', 'op': " + first +
                                        "}, {'name': 'y', 'op': 'matmul', 'args': ['a', 'h']}")),
                    Primitive::RoundToF16);
  };
  CHECK(roundings("'permute', 'args': ['h'], 'dims': [1, 0]") == 0);
  CHECK(roundings("'relu', 'args': ['h']") == 0);
  CHECK(roundings("'mul', 'args': ['h', 0.1]") == 1);
  CHECK(roundings("'cast', 'args': ['x'], 'dtype': 'f16'") == 1);
  CHECK(roundings("'cast', 'args': ['b'], 'dtype': 'f16'") == 1);
}

TEST_CASE("equal nodes are shared, and unused ones dropped") {
  const Graph graph = graph_of(with_nodes(R"({'name': 'y', 'op': 'add', 'args': ['p', 'q']},
      {'name': 'p', 'op': 'exp', 'args': ['x']}, {'name': 'q', 'op': 'exp', 'args': ['same']},
      {'name': 'same', 'op': 'slice', 'args': ['x'], 'end': 99}, {'name': 'unused', 'op': 'log', 'args': ['x']})"));
  CHECK(graph.nodes.size() == 3);
  CHECK(graph.signature.inputs.size() == 11);
}

TEST_CASE("a mistake is refused with its place and its cause") {
  for (const auto& [text, cause] : TextPairs{
           {" \n", "op.json: the file is empty"},
           {"{\n  'a': NaN, 'b': ]", "line 2, column 18"},
           {"{\r\n'a': [,]}", "line 2, column 7"},
           {"{'a': 1e999}", "line 1"},
           {"{'name': 'a',\n 'name': 'b'}", "line 2, column 2: the key 'name' is repeated"},
           {"{} /* open", "never closed"},
           {std::string(100000, '['), "nesting past the limit of 64"},
           {"[]", "a graph is an object, not a list"},
           {"{'ouputs': []}", "did you mean 'outputs'?"},
           {"{'inputs': [{'name': 'x', 'dtype': 'flaot32', 'shape': []}]}", "did you mean 'float32'?"},
           {"{'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [-1]}]}",
            "input 'x': -1 in [-1] is negative"},
           {"{'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [4294967296, 4294967296]}]}", "too large"},
           {"{'inputs': [{'name': 'x', 'dtype': 'u8', 'shape': [], 'range': [-5, -1]}]}",
            "holds no u8 value"},
           {"{'symbols': {'a);': {'max': 2}}}", "symbol 'a);'"},
           {with_op("'sofmax', 'args': ['x']"),
            "node 'y' (sofmax): unknown op 'sofmax'; did you mean 'softmax'?"},
           {with_op("'sum', 'args': ['x'], 'keepdims': true"), "did you mean 'keepdim'?"},
           {with_op("'neg', 'args': ['wid']"), "did you mean 'wide'?"},
           {with_op("'gt', 'args': ['x', 'v']"),
            "node 'y' (gt): 'x' (f32[4, 6]) and 'v' (f32[5]) do not broadcast"},
           {with_op("'add', 'args': ['x', 't']"), "are 4 and T"},
           {with_op("'matmul', 'args': ['x', 'h']"),
            "'x' (f32[4, 6]) and 'h' (f16[6, 6]) cannot be multiplied"},
           {with_op("'gather', 'args': ['x', 'h'], 'dim': 0"), "integer dtype"},
           {with_op("'amax', 'args': ['e'], 'dim': 0"), "is empty"},
           {with_op("'sum', 'args': ['x'], 'dim': [1, -1]"), "listed twice"},
           {with_op("'where', 'args': ['m', 'u', 300]"), "300 does not fit u8"},
           {with_op("'pow', 'args': ['i', -1]"), "negative power"},
           {with_op("'neg', 'args': ['x', 'x']"), "takes 1 operand in 'args', not 2"},
           {with_op("'neg', 'args': ['y']"), "cycle 'y' -> 'y'"},
           {with_nodes("{'name': 'x', 'op': 'neg', 'args': ['v']}"), "an input has the same name"},
           {with_nodes("", "{'name': 'x', 'strides': [5, 1]}"), "overlap"},
           {with_nodes("", "{'name': 'x', 'into': 'wide'}"), "overlap"},
           {with_nodes("", "{'name': 'x', 'into': 'v'}"), "shapes differ"},
           {with_nodes("", "{'name': 'i', 'into': 'u'}"), "dtypes differ"},
           {with_nodes("", "{'name': 'x', 'into': 'x'}, {'name': 'wide', 'into': 'x'}"),
            "both 'x' and 'wide'"},
           {with_nodes("", ""), "no outputs"},
       }) {
    const std::string refusal = refusal_of(text), wanted = cause;
    CAPTURE(refusal);
    CAPTURE(wanted);
    CHECK(refusal.find(wanted) != std::string::npos);
  }
}

TEST_CASE("overlap is decided exactly") {
  for (std::int64_t a = 0; a < 14; ++a) {
    for (std::int64_t b = 0; b < 14; ++b) {
      std::set<std::int64_t> offsets;
      for (int i = 0; i < 24; ++i) offsets.insert(i / 12 * a + i / 4 % 3 * b + i % 4 * 3);
      CHECK(may_overlap_itself({2, 3, 4}, {a, b, 3}, {}) == (offsets.size() < 24));
    }
  }
}

TEST_CASE("the way a file was saved makes no difference") {
  const std::string plain = try_read_file("configs/ops/rope.json").value();
  const std::string id = op_id(read_graph_json(plain, ""));
  std::string little = "\xff\xfe", big, windows = "\xef\xbb\xbf// a remark\r\n";
  for (const char c : plain) {
    little += {c, '\0'};
    big += {'\0', c};
    windows += c == '\n' ? " /* \" */\r\n" : c == ']' ? "\t]" : std::string(1, c);
  }
  windows.insert(windows.rfind(']'), ",");
  windows.insert(windows.rfind('}'), ",");
  for (const std::string& text : {little, big, windows}) CHECK(op_id(read_graph_json(text, "")) == id);
  CHECK(graph_of("{'name': 'a//b,]', 'inputs': [{'name': 'x', 'dtype': 'Float32', 'shape': [2.0]}], "
                 "'outputs': ['x']}")
            .name == "a//b,]");
}

TEST_CASE("a long chain in reverse order needs no deep recursion") {
  std::string nodes = "{'name': 'n0', 'op': 'neg', 'args': ['x']}";
  constexpr int kLength = 20000;
  for (int i = kLength; i > 0; --i)
    nodes += fmt::format(",{{'name': 'n{}', 'op': 'sin', 'args': ['n{}']}}", i, i - 1);
  CHECK(graph_of(with_nodes(nodes, fmt::format("'n{}'", kLength))).nodes.size() == kLength + 2);
}

TEST_CASE("the op id covers what is computed, and nothing else") {
  const std::string base = R"({'symbols': {'B': {'max': 8}, 'T': {'max': 64}},
      'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': ['B', 'T']}],
      'nodes': [{'name': 'r', 'op': 'reshape', 'args': ['x'], 'shape': ['B*T']},
                {'name': 'y', 'op': 'mul', 'args': ['r', 0.0]}], 'outputs': ['y']})";
  const std::string id = op_id(graph_of(base));
  CHECK(id == "4170cd888dbb823f40ba918225f788c1");
  CHECK(id == op_id(graph_of(R"({'name': 'other', 'symbols': {'len': {'max': 64}, 'n': {'max': 8}},
      'inputs': [{'name': 'a', 'dtype': 'float32', 'shape': ['n', 'len'], 'strides': ['len', 1], 'range': [0, 1]}],
      'nodes': [{'name': 'c', 'op': 'MUL', 'args': ['b', 0]},
                {'name': 'b', 'op': 'reshape', 'args': ['a'], 'shape': [-1]}], 'outputs': ['c']})")));
  for (const auto& [from, to] : TextPairs{{"0.0", "-0.0"},
                                          {"f32", "f16"},
                                          {"64", "65"},
                                          {"mul", "div"},
                                          {"['B', 'T']", "['B', 'T'], 'strides': [64, 1]"},
                                          {"['B', 'T']", "['B', 'T'], 'constant': true"},
                                          {"['y']", "[{'name': 'y', 'strides': [2]}]"}}) {
    CHECK(op_id(graph_of(std::string(base).replace(base.find(from), from.size(), to))) != id);
  }
}

// Stores and bundles are found by these. If one changes, mend the code, not the value.
TEST_CASE("op ids are frozen") {
  for (const auto& [file, id] : TextPairs{{"softmax.json", "4846d6e0fe56affc2014bafc8f2b8ed7"},
                                          {"layer_norm.json", "3c3debac9c440548d0fa28fe1602d71a"},
                                          {"add_rms_norm.json", "3760664c13eb1397caf69ffc040545a9"},
                                          {"linear_gelu.json", "b797fcf12bb8c548030654601713cb0e"},
                                          {"cross_entropy.json", "1947f31d1fefca90e0527d644fba9143"},
                                          {"causal_softmax.json", "bf69c76c1c25d26f6f1f2291c11cfa7a"},
                                          {"rope.json", "b1c738afd6fa08fbed1c3a28d5e964c7"},
                                          {"swiglu_bf16.json", "3dd9467475a7df054850979af58378d5"}}) {
    CHECK(op_id(example_graph(file)) == id);
  }
}

TEST_CASE("a serialised graph comes back exactly") {
  std::vector<Graph> graphs{
      graph_of(with_op("'pad', 'args': ['t'], 'pad': [0, 1, -1, 'T'], 'value': 'nan'"))};
  for (const char* file :
       {"adamw.json", "causal_softmax.json", "cross_entropy.json", "linear_gelu.json", "rope.json"})
    graphs.push_back(example_graph(file));
  GraphBuilder builder("embedded");
  const Value table = builder.embed("table", i64_tensor({INT64_MIN, 7}));
  builder.output("y", builder.add(builder.add(table, builder.input("x", DType::I64, {2})), INT64_MAX));
  graphs.push_back(builder.finish());
  CHECK(graphs.back().signature.inputs.back().name == "table");

  for (const Graph& graph : graphs) {
    const std::string text = serialize_graph(graph);
    const Graph copy = deserialize_graph(text, embedded_values(graph));
    CHECK(serialize_graph(copy) == text);
    CHECK(op_id(copy) == op_id(graph));
  }
  std::string text = serialize_graph(graphs[0]);
  CHECK_THROWS_AS(deserialize_graph(text.replace(text.rfind("f32"), 3, "f64")), Error);
  CHECK_THROWS_AS(deserialize_graph(serialize_graph(graphs.back())), Error);
}

TEST_CASE("a specialised graph is the graph written with numbers") {
  const auto build = [](std::optional<std::int64_t> fixed, const Size& start, std::int64_t step) {
    GraphBuilder builder;
    const Size t = fixed ? *fixed : builder.symbol({"T", 0, 9});
    const Value x = builder.input("x", DType::F32, {3, t});
    builder.output("y", builder.mean(builder.slice(x, 1, start, floor_div(t, 2) - 3, step),
                                     std::vector<std::int64_t>{1}));
    return builder.finish();
  };
  for (const std::int64_t step : {1, 3, -1, -2}) {
    for (const std::int64_t start : {-20, -4, 0, 2, 20}) {
      const Graph symbolic = build({}, start, step);
      for (std::int64_t t = 1; t <= 9; ++t)
        CHECK(op_id(specialize(symbolic, {{"T", t}})) == op_id(build(t, start, step)));
    }
  }
  CHECK_THROWS_AS(specialize(build({}, 0, 1), {{"T", 10}}), Error);
}

TEST_CASE("halves of a symbolic size join again") {
  GraphBuilder builder;
  const Size d = builder.symbol({"D", 2, 256});
  const Value x = builder.input("x", DType::F32, {d});
  CHECK(builder.cat({builder.slice(x, 0, floor_div(d, 2), d), builder.slice(x, 0, 0, floor_div(d, 2))})
            .shape() == Shape{d});
}

TEST_CASE("shape arithmetic is known before a call") {
  GraphBuilder builder;
  const Size t = builder.symbol({"T", 1, 100});
  const Value sizes = builder.cat({builder.full({1}, 4 * t), builder.embed("c", i64_tensor({-7, 8}))});
  KnownValues known(builder);
  const auto halves = known.find(builder.trunc_divide(sizes, 2)).value();
  CHECK(halves[0].integer == 2 * t);
  CHECK(halves[1].integer == -3);
  CHECK(known.find(builder.reduce(Primitive::Prod, sizes)).value()[0].integer == -224 * t);
  CHECK_FALSE(known.find(builder.lt(sizes, 50)));
  CHECK_FALSE(known.find(builder.input("x", DType::I64, {2})));
}

TEST_CASE("any name gives an identifier") {
  for (const auto& [name, identifier] :
       TextPairs{{"model.layers.0/AddRMSNorm", "model_layers_0_add_rms_norm"},
                 {"3d", "t_3d"},
                 {"", "op"},
                 {"class", "t_class"},
                 {"../../etc", "etc"},
                 {"__Conv2D__", "conv2d"},
                 {"L2Norm", "l2_norm"}}) {
    CHECK(snake_case_identifier(name) == identifier);
  }
  CHECK(snake_case_identifier(std::string(300, 'a')).size() == 64);
  CHECK(snake_case_identifier(std::string(300, 'a')) != snake_case_identifier(std::string(301, 'a')));
  CHECK(snake_case_identifier("层归一化") != snake_case_identifier("注意力"));
  CHECK(is_symbol_name(snake_case_identifier("层归一化")));
  CHECK(quote_name("a\x1b[31m\n") == "'a\\x1b[31m\\x0a'");
}

}  // namespace autotune::codegen

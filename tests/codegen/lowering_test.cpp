// The structure that speed depends on. Results are checked by the property tests.
#include <doctest/doctest.h>

#include <fstream>
#include <sstream>

#include "codegen/cpu/cpu_generator.h"
#include "codegen/graph/read_json.h"
#include "codegen/lower/lower.h"

namespace autotune::codegen {
namespace {

Graph example_op(const std::string& name) {
  std::stringstream text;
  text << std::ifstream("configs/" + name + ".json").rdbuf();
  return read_graph_json(text.str(), name);
}

Graph op_on_x(const std::string& shape, const std::string& nodes, const std::string& output = R"("y")") {
  return read_graph_json(R"({"name": "t", "inputs": [{"name": "x", "dtype": "f32", "shape": )" + shape +
                             R"(}], "nodes": [)" + nodes + R"(], "outputs": [)" + output + "]}",
                         "test");
}

Sources default_sources(const Graph& graph, const Config& changes = {},
                        TilingMode mode = TilingMode::Frozen) {
  const auto generator = make_cpu_generator(graph, {.vector_bytes = 64}, {.name = "t", .threads = 2});
  Config config = changes;
  for (const Knob& knob : generator->knobs({})) config.emplace(knob.name, knob.initial);
  return generator->generate(config, mode);
}

bool mentions(const Sources& sources, std::string_view text) {
  return sources.device.find(text) != std::string::npos;
}

TEST_CASE("attention goes head by head, unless heads depend on one another") {
  const auto attention = [](const std::string& shape, int dim) {
    return op_on_x(shape, R"({"name": "s", "op": "matmul", "args": ["x", "x"]},
                             {"name": "p", "op": "softmax", "args": ["s"], "dim": )" +
                              std::to_string(dim) + R"(},
                             {"name": "y", "op": "matmul", "args": ["p", "x"]})");
  };
  CHECK(lower(attention("[12, 64, 64]", -1), {}).stages.size() == 3);
  CHECK(mentions(default_sources(attention("[12, 64, 64]", -1)), "share_begin(12, owner"));
  CHECK(mentions(default_sources(attention("[512, 512]", -1)), "owner"));
  CHECK_FALSE(mentions(default_sources(attention("[12, 64, 64]", 0)), "owner"));
}

TEST_CASE("a reshape of contiguous data leaves a plain index") {
  Ir ir;
  const Index linear = Index::of(ir.new_var(7 * 5 * 3));
  const Shape shape{7, 5, 3};
  CHECK(ir.ravel(ir.unravel(linear, shape), row_major_strides(shape)) == linear);
}

TEST_CASE("symbolic ranges resolve divisions and conditions") {
  Ir ir;
  const Size length = Size::of({"T", 1, 4096});
  const Index row = Index::of(ir.new_var(8));
  const Index column = Index::of(ir.new_var(length));
  CHECK(ir.div(row * length + column, length) == row);
  CHECK(ir.mod(row * length + column, length) == column);
  CHECK(ir.known_truth(ir.is_negative(column - length)) == true);
  CHECK_FALSE(ir.known_truth(ir.is_negative(column - Index(1))).has_value());
}

TEST_CASE("dependent reductions and several outputs share one stage") {
  for (const char* name : {"ops/softmax", "ops/add_rms_norm", "ops/cross_entropy", "ops/group_norm_silu",
                           "ops/adamw", "held_out/quantize_rows"}) {
    CAPTURE(name);
    CHECK(lower(example_op(name), {.splits = 2, .fewest_unsplit_rows = 4}).stages.size() == 1);
  }
}

TEST_CASE("a long reduction of one row is split only for several threads") {
  const Graph graph = example_op("ops/sum_of_squares");
  CHECK(lower(graph, {}).stages.size() == 1);
  const Program split = lower(graph, {.splits = 4, .fewest_unsplit_rows = 8});
  REQUIRE(split.stages.size() == 2);
  CHECK(split.stages[0].ir.count(split.stages[0].outer) == 4);
}

TEST_CASE("an output over its input takes a temporary only if other elements are read") {
  const std::string into = R"({"name": "y", "into": "x"})";
  CHECK(lower(op_on_x("[40, 40]", R"({"name": "y", "op": "softmax", "args": ["x"], "dim": 1})", into), {})
            .stages.size() == 1);
  CHECK(
      lower(op_on_x("[40, 40]", R"({"name": "y", "op": "permute", "args": ["x"], "dims": [1, 0]})", into), {})
          .stages.size() == 2);
}

TEST_CASE("common layouts need no gather, scatter or conditional load") {
  for (const char* name : {"ops/rope", "ops/transpose_scale", "ops/permute_add", "ops/column_sum",
                           "ops/group_norm_silu", "held_out/rope_interleaved", "held_out/image_normalize"}) {
    CAPTURE(name);
    const Sources sources = default_sources(example_op(name));
    for (const char* slow : {"gather(", "scatter(", "_strided", "load_if"})
      CHECK_FALSE(mentions(sources, slow));
  }
  const std::string sparse = R"({"name": "y", "op": "slice", "args": ["x"], "dim": 0, "step": 37})";
  CHECK(mentions(default_sources(op_on_x("[40000]", sparse)), "_strided"));
}

TEST_CASE("only a matmul's products are fused into its sum") {
  const std::string scaled = R"({"name": "s", "op": "mul", "args": ["x", 3]},)";
  for (const char* user :
       {R"({"name": "y", "op": "add", "args": ["s", 1]})", R"({"name": "y", "op": "sum", "args": ["s"]})"})
    CHECK_FALSE(mentions(default_sources(op_on_x("[64]", scaled + user)), "at::fma"));
  CHECK(mentions(default_sources(op_on_x("[64]", R"({"name": "y", "op": "matmul", "args": ["x", "x"]})")),
                 "at::fma"));
}

TEST_CASE("an op has its knobs at sizes that leave it empty") {
  const Graph graph = read_graph_json(R"({"name": "t", "symbols": {"B": {"min": 0, "max": 4}},
      "inputs": [{"name": "x", "dtype": "f32", "shape": ["B", 50, 64]}],
      "nodes": [{"name": "y", "op": "sum", "args": ["x"], "dim": 1}], "outputs": ["y"]})",
                                      "test");
  const auto generator = make_cpu_generator(graph, {}, {.name = "t"});
  CHECK(generator->knobs({{"B", 0}}).size() == generator->knobs({{"B", 4}}).size());
}

TEST_CASE("tiling knobs cost no compile until they are frozen") {
  const Graph graph = example_op("ops/softmax");
  const Sources plain = default_sources(graph, {{"PREFETCH", 0}}, TilingMode::Runtime);
  const Sources ahead = default_sources(graph, {{"PREFETCH", 512}}, TilingMode::Runtime);
  CHECK(plain.device + plain.host + plain.tiling_header == ahead.device + ahead.host + ahead.tiling_header);
  CHECK(default_sources(graph, {{"PREFETCH", 512}}).tiling_header.find("prefetch = 512") !=
        std::string::npos);
}

}  // namespace
}  // namespace autotune::codegen

// The structure that speed depends on. Results are checked by the property tests.
#include <doctest/doctest.h>

#include <fmt/core.h>
#include <fstream>
#include <sstream>

#include "codegen/cpu/cpu_generator.h"
#include "codegen/graph/read_json.h"
#include "codegen/lower/lower.h"
#include "codegen/lower/rewrite.h"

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

TEST_CASE("attention that stores its scores goes head by head, unless heads depend on one another") {
  const Config stored{{"ATTENTION", 0}, {"TILE", 1}};
  const auto attention = [](const std::string& shape, int dim) {
    return op_on_x(shape, R"({"name": "s", "op": "matmul", "args": ["x", "x"]},
                             {"name": "p", "op": "softmax", "args": ["s"], "dim": )" +
                              std::to_string(dim) + R"(},
                             {"name": "y", "op": "matmul", "args": ["p", "x"]})");
  };
  CHECK(lower(attention("[12, 64, 64]", -1), {}).stages.size() == 3);
  CHECK(mentions(default_sources(attention("[12, 64, 64]", -1), stored), "share_begin(12, owner"));
  CHECK(mentions(default_sources(attention("[512, 512]", -1), stored), "owner"));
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

TEST_CASE("simplified divisions and conditions keep their value at every point") {
  Ir ir;
  for (int trial = 0; trial < 6 * 4 * 12; ++trial) {
    const int scale = 1 + trial % 6, divisor = 2 * (1 + trial / 6 % 4), offset = trial / 24 - 6;
    const VarId row = ir.new_var(3), column = ir.new_var(4, 7);
    const Index index = Index::of(row) * scale + Index::of(column) + Index(offset);
    const Index quotient = ir.div(index, divisor), remainder = ir.mod(index, divisor);
    const ValueId is_first = ir.is_negative(Index::of(column) + Index(offset));
    for (int point = 0; point < 9; ++point) {
      Rewriter at(ir);
      at.replace_var(row, Index(point / 3)).replace_var(column, Index(4 + point % 3));
      const Size value = point / 3 * scale + 4 + point % 3 + offset, whole = floor_div(value, divisor);
      REQUIRE(at.index(quotient) == Index(whole));
      REQUIRE(at.index(remainder) == Index(value - whole * divisor));
      REQUIRE(ir.known_truth(at.value(is_first)) == (4 + point % 3 + offset < 0));
    }
  }
  CHECK(ir.div(Index::of(ir.new_var(9, 12)), 4) == Index(2));
}

TEST_CASE("axes that are walked as one become one loop") {
  CHECK(lower(op_on_x("[20, 30, 40]", R"({"name": "y", "op": "exp", "args": ["x"]})"), {})
            .stages[0]
            .outer.size() == 1);
}

TEST_CASE("what would be computed again and again is stored") {
  const auto stages = [](const std::string& shape, const std::string& nodes) {
    return lower(op_on_x(shape, nodes), {}).stages.size();
  };
  CHECK(stages("[64]", R"({"name": "e", "op": "exp", "args": ["x"]},
                          {"name": "y", "op": "expand", "args": ["e"], "shape": [50, 64]})") == 2);
  CHECK(stages("[1, 16, 9, 9]", R"({"name": "e", "op": "exp", "args": ["x"]},
                                   {"name": "y", "op": "max_pool2d", "args": ["e"], "kernel_size": 3, "stride": 1})") ==
        2);
  std::string stencils = R"({"name": "s0", "op": "neg", "args": ["x"]})";
  for (int step = 0; step < 12; ++step) {
    stencils += fmt::format(R"(, {{"name": "a{0}", "op": "slice", "args": ["s{0}"], "start": 1}},
                                 {{"name": "b{0}", "op": "slice", "args": ["s{0}"], "end": -1}},
                                 {{"name": "s{1}", "op": "add", "args": ["a{0}", "b{0}"]}})",
                            step, step + 1);
  }
  CHECK(stages("[100]", stencils + R"(, {"name": "y", "op": "neg", "args": ["s12"]})") > 1);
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

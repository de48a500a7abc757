// The reference must accept each graph's compiled kernel, and reject its wrong twins.
// AUTOTUNE_TEST_EXHAUSTIVE=1 takes every workload, and every chain at full size:
// see docs/design/verification.md.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "chains.h"
#include "codegen/graph/elements.h"
#include "codegen/graph/read_json.h"
#include "codegen/reference/compare.h"
#include "codegen/reference/index_map.h"
#include "codegen/reference/samples.h"
#include "driver/measure/testbed.h"
#include "mutants.h"
#include "runtime/system/files.h"

namespace autotune::testing {
namespace {

using codegen::Expected;
using codegen::Graph;

bool exhaustive() { return std::getenv("AUTOTUNE_TEST_EXHAUSTIVE") != nullptr; }

// The wrong scale, as a share. A twin that changes no element by as much is too faint to count if it passes.
double fault_size(DType dtype) { return dtype == DType::BF16 ? 0.05 : 0.01; }

bool rejects(std::span<const Expected> expected, std::span<const Tensor> outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto strides = codegen::reference::dense_strides(outputs[i].shape);
    if (codegen::compare(codegen::accepted(expected[i]), outputs[i].bytes.data(), strides).mismatches > 0)
      return true;
  }
  return false;
}

// The largest change of an element, over its size or the output's root mean square, whichever is more.
double largest_change(std::span<const Tensor> right, std::span<const Tensor> wrong) {
  double largest = 0;
  for (std::size_t i = 0; i < right.size(); ++i) {
    double squares = 0;
    for (std::int64_t j = 0; j < right[i].count(); ++j) squares += std::pow(codegen::real_at(right[i], j), 2);
    const double typical = std::sqrt(squares / static_cast<double>(right[i].count()));
    for (std::int64_t j = 0; j < right[i].count(); ++j) {
      const double x = codegen::real_at(right[i], j);
      largest =
          std::max(largest, std::fabs(codegen::real_at(wrong[i], j) - x) / std::max(std::fabs(x), typical));
    }
  }
  return largest;
}

// Prints its counts at the end.
class Census {
 public:
  ~Census() {
    fmt::print("{} graphs, {} twins: {} rejected, {} too faint. Intervals on the usual samples reject {}.\n",
               graphs_, twins_, rejected_, faint_, rejected_by_intervals_);
  }

  void judge(const Graph& graph) {
    INFO(graph.name);
    const double size = fault_size(graph.signature.inputs[0].dtype);
    std::vector<Mutant> alive = mutants_of(graph, 1 + size);
    REQUIRE(!alive.empty());
    ++graphs_;
    twins_ += std::ssize(alive);

    const auto op = driver::make_graph_op(graph);
    driver::Builder builder(*op, {.threads = 1});
    const tuner::Space space = builder.space({});
    const std::vector configs{space.config(space.default_point())};
    const driver::Library library = builder.build(configs, codegen::TilingMode::Runtime)[0];
    REQUIRE(library.verdict.message == "");

    for (const codegen::SampleKind kind : codegen::kSampleKinds) {
      INFO("kind ", static_cast<int>(kind));
      std::vector<Tensor> inputs = codegen::sample_inputs(graph, {}, 1, kind);
      std::vector<Expected> expected = codegen::interpret(graph, {}, inputs), intervals;
      if (kind == codegen::SampleKind::Usual)
        intervals = codegen::interpret(graph, {}, inputs, {.narrowing = codegen::Narrowing::Never});
      std::erase_if(alive, [&](const Mutant& mutant) {
        const std::vector<Tensor> outputs = codegen::compute_in_f64(mutant.graph, {}, inputs);
        rejected_by_intervals_ += !intervals.empty() && rejects(intervals, outputs);
        const bool rejected = rejects(expected, outputs);
        rejected_ += rejected;
        return rejected;
      });
      driver::Testbed testbed(builder, {}, {std::move(inputs), std::move(expected)});
      CHECK(testbed.verify({library.path, configs[0]}, driver::Testbed::Rigour::Quick).message == "");
    }
    for (const Mutant& mutant : alive) excuse(graph, mutant, size);
  }

 private:
  void excuse(const Graph& graph, const Mutant& mutant, double fault_size) {
    const std::vector<Tensor> inputs = codegen::sample_inputs(graph, {}, 1);
    const double change = largest_change(codegen::compute_in_f64(graph, {}, inputs),
                                         codegen::compute_in_f64(mutant.graph, {}, inputs));
    fmt::print("{}: {} passes, with a change of {:.2g}\n", graph.name, mutant.description, change);
    const bool is_faint = change < fault_size / 2;
    CHECK(is_faint);
    faint_ += is_faint;
  }

  std::int64_t graphs_ = 0, twins_ = 0, rejected_ = 0, faint_ = 0, rejected_by_intervals_ = 0;
};

void judge(const Graph& graph) {
  static Census census;
  SUBCASE(graph.name.c_str()) { census.judge(graph); }
}

TEST_CASE("workloads") {
  constexpr std::int64_t kMostQuickElements = 2'000'000;
  std::set<std::string> paths;
  for (const char* folder : {"configs/ops", "configs/held_out", "configs/products", "configs/quantised"}) {
    for (const auto& entry : std::filesystem::directory_iterator(folder)) paths.insert(entry.path());
  }
  for (const std::string& path : paths) {
    const Graph graph = codegen::read_graph_json(try_read_file(path).value_or(""), path);
    std::int64_t elements = 0;
    for (const auto* specs : {&graph.signature.inputs, &graph.signature.outputs}) {
      for (const TensorSpec& spec : *specs) elements += element_count(spec.shape).evaluate({});
    }
    if (exhaustive() || elements < kMostQuickElements) judge(graph);
  }
}

TEST_CASE("chains of products") {
  const auto chain = [](DType dtype, int products, Between between) {
    judge(product_chain(dtype, products, 16, 768, between));
  };
  if (!exhaustive()) {
    chain(DType::F32, 12, Between::Nothing);
    chain(DType::F16, 4, Between::NormAndGelu);
    chain(DType::BF16, 12, Between::Relu);
    return;
  }
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
    for (int products = 1; products <= 12; ++products) chain(dtype, products, Between::Nothing);
    for (const int products : {2, 4, 8, 12}) {
      chain(dtype, products, Between::Relu);
      chain(dtype, products, Between::NormAndGelu);
    }
  }
}

TEST_CASE("windows and lines") {
  const auto judge_op = [](const std::string& op, const std::string& inputs, const std::string& keys) {
    judge(codegen::read_graph_json(
        fmt::format(
            R"({{"name": "{0}", "inputs": [{1}], "nodes": [{{"name": "y", "op": "{0}", {2}}}], "outputs": ["y"]}})",
            op, inputs, keys),
        op));
  };
  const auto with_image = [](std::string_view other) {
    return fmt::format(R"({{"name": "x", "dtype": "f32", "shape": [1, 32, 14, 14]}}, {{"name": "w", {}}})",
                       other);
  };
  const std::string weight = with_image(R"("dtype": "f32", "shape": [32, 32, 3, 3])");
  judge_op("conv2d", weight, R"("args": ["x", "w"], "padding": 1)");
  judge_op("conv_transpose2d", weight, R"("args": ["x", "w"], "stride": 2)");
  judge_op(
      "conv1d",
      R"({"name": "x", "dtype": "f32", "shape": [8, 64]}, {"name": "w", "dtype": "f32", "shape": [8, 1, 7]})",
      R"("args": ["x", "w"], "groups": 8)");
  for (const char* pool : {"max_pool2d", "avg_pool2d"})
    judge_op(pool, weight, R"("args": ["x"], "kernel_size": 3, "padding": 1)");
  judge_op("interpolate", weight, R"("args": ["x"], "size": 20, "mode": "bilinear")");
  judge_op("cumsum", weight, R"("args": ["x"], "dim": 1)");
  judge_op("topk", weight, R"("args": ["x"], "dim": 1, "k": 5)");
  judge_op("scatter_add", with_image(R"("dtype": "i64", "shape": [1, 32, 14, 14])"),
           R"("args": ["x", "w", "x"], "dim": 1)");
}

TEST_CASE("other chains") {
  const std::int64_t width = exhaustive() ? 768 : 128;
  judge(product_chain(DType::F64, 12, 16, width, Between::Relu));
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16})
    judge(transformer(dtype, exhaustive() ? 2 : 1, 32, width));
  for (const DType dtype : {DType::F64, DType::F32}) judge(pointwise_chain(dtype, 40));
}

}  // namespace
}  // namespace autotune::testing

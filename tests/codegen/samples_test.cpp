// Each kind of sample data differs from the usual, and stays valid.
#include "codegen/reference/samples.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "codegen/graph/builder.h"
#include "codegen/reference/compare.h"

namespace autotune::codegen {
namespace {

std::vector<double> sorted_magnitudes(const Tensor& tensor) {
  std::vector<double> magnitudes(tensor.count());
  for (std::int64_t i = 0; i < tensor.count(); ++i)
    magnitudes[i] = std::fabs(element_value(tensor.dtype, tensor.bytes.data(), i));
  std::ranges::sort(magnitudes);
  return magnitudes;
}

TEST_CASE("the kinds of samples are large, small, heavy-tailed and sparse") {
  for (const DType dtype : {DType::F64, DType::F32, DType::F16, DType::BF16}) {
    GraphBuilder builder;
    builder.output("y", builder.unary(Primitive::Tanh, builder.input("x", dtype, {4000})));
    const Graph graph = builder.finish();
    const auto drawn = [&](SampleKind kind) {
      return sorted_magnitudes(sample_inputs(graph, {}, 3, kind)[0]);
    };
    CHECK(drawn(SampleKind::Usual).back() <= 3);
    CHECK(drawn(SampleKind::Large)[2000] > 30);
    CHECK(drawn(SampleKind::Small).back() < 0.05);
    CHECK(drawn(SampleKind::Small)[100] > 0);
    CHECK(drawn(SampleKind::Outliers)[3900] <= 3);
    CHECK(drawn(SampleKind::Outliers).back() > 30);
    CHECK(drawn(SampleKind::Sparse)[3000] == 0);
    CHECK(drawn(SampleKind::Sparse)[3900] > 0.5);
  }
}

TEST_CASE("every kind of samples keeps ranges, domains, indices and divisors") {
  GraphBuilder b;
  const auto real = [&](const char* name) { return b.input(name, DType::F32, {500}); };
  const auto whole = [&](const char* name) { return b.input(name, DType::I32, {500}); };
  b.output("ranged", b.input("r", DType::F32, {500}, {.range = SampleRange{0.5, 2}}));
  b.output("logarithm", b.unary(Primitive::Log, real("l")));
  b.output("near_one", b.unary(Primitive::Log1p, real("p")));
  b.output("quotient", b.div(1, b.unary(Primitive::Abs, real("d"))));
  b.output("product", b.reduce(Primitive::Prod, real("f")));
  b.output("rest", b.binary(Primitive::Remainder, 1000, whole("m")));
  b.output("picked", b.gather(b.arange(100), 0, b.add(b.mul(whole("i"), 3), 10)));
  const Graph graph = b.finish();
  for (const SampleKind kind : kSampleKinds) {
    const std::vector<Expected> outputs = interpret(graph, {}, sample_inputs(graph, {}, 5, kind));
    CHECK(sorted_magnitudes(outputs[0].low).front() >= 0.5);
    CHECK(sorted_magnitudes(outputs[0].low).back() <= 2);
    for (const Expected& output : outputs) {
      CHECK(std::ranges::all_of(sorted_magnitudes(output.low), [](double x) { return std::isfinite(x); }));
      CHECK(count_vague(accepted(output)) == 0);
    }
  }
}

TEST_CASE("a bound is vague beside the typical element, whatever the largest ones are") {
  std::vector<float> low(100, 0.99F), high(100, 1.01F);
  const std::vector<std::int64_t> shape{100};
  const auto vague_with = [&](int position, float from, float to) {
    low[position] = from;
    high[position] = to;
    return count_vague({DType::F32, shape, low.data(), high.data()});
  };
  CHECK(vague_with(0, -0.01F, 0.01F) == 0);
  CHECK(vague_with(1, 0.89F, 1.11F) == 1);
  CHECK(vague_with(2, 0, 2) == 2);
  CHECK(vague_with(3, 1e9F, 1e9F) == 2);
  CHECK(vague_with(4, 0, 1e12F) == 3);
  CHECK(vague_with(5, NAN, INFINITY) == 4);
  CHECK(vague_with(6, NAN, NAN) == 4);
}

}  // namespace
}  // namespace autotune::codegen

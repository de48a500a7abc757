// Where intervals say nothing, the reference's bounds are narrow, and still hold errors that line up.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "codegen/graph/builder.h"
#include "codegen/graph/elements.h"
#include "codegen/reference/compare.h"
#include "codegen/reference/index_map.h"
#include "codegen/reference/samples.h"

namespace autotune::codegen {
namespace {

using Row = std::vector<float>;

Row floats_of(const Tensor& tensor) {
  Row values(tensor.count());
  for (std::int64_t i = 0; i < tensor.count(); ++i) values[i] = static_cast<float>(real_at(tensor, i));
  return values;
}

float to_bf16(float x) { return bf16_to_float(float_to_bf16(x)); }

// One chain of f32 additions for each element, which is the least accurate order.
Row times(const Row& a, const Row& b, std::size_t depth) {
  const std::size_t columns = b.size() / depth;
  Row c(a.size() / depth * columns);
  for (std::size_t i = 0; i < c.size(); ++i) {
    for (std::size_t k = 0; k < depth; ++k) c[i] += a[i / columns * depth + k] * b[k * columns + i % columns];
  }
  return c;
}

// A graph with one f32 output, and its narrowed bounds on one kind of samples.
struct Narrowed {
  template <typename Body>
  explicit Narrowed(Body body, SampleKind kind = SampleKind::Usual) {
    GraphBuilder builder;
    builder.output("y", builder.promote(body(builder), DType::F32));
    const Graph graph = builder.finish();
    const std::vector<Tensor> tensors = sample_inputs(graph, {}, 1, kind);
    for (const Tensor& tensor : tensors) inputs.push_back(floats_of(tensor));
    expected = interpret(graph, {}, tensors, {.narrowing = Narrowing::Always})[0];
  }

  std::int64_t mismatches(Row answer, float scale = 1) const {
    REQUIRE(answer.size() == expected.low.count());
    for (float& x : answer) x *= scale;
    return compare(accepted(expected), answer.data(), reference::dense_strides(expected.low.shape))
        .mismatches;
  }

  std::vector<Row> inputs;
  Expected expected;
};

TEST_CASE("four products of depth 768 accept neither zeros nor a scale of 1.01") {
  GraphBuilder b;
  Value x = b.input("x", DType::F32, {1, 768});
  for (const char* name : {"a", "b", "c", "d"}) x = b.matmul(x, b.input(name, DType::F32, {768, 768}));
  b.output("y", x);
  const Graph graph = b.finish();
  const std::vector<Tensor> inputs = sample_inputs(graph, {}, 1);
  const Expected expected = interpret(graph, {}, inputs)[0];
  Row y = floats_of(inputs[0]);
  for (int i = 1; i <= 4; ++i) y = times(y, floats_of(inputs[i]), 768);
  const auto rejected = [&](float scale) {
    Row scaled = y;
    for (float& value : scaled) value *= scale;
    return compare(accepted(expected), scaled.data(), std::vector<std::int64_t>{768, 1}).mismatches;
  };
  CHECK(rejected(1) == 0);
  CHECK(rejected(1.01F) > 600);
  CHECK(rejected(0) > 760);
  CHECK(count_vague(accepted(expected)) == 0);
}

TEST_CASE("errors that line up through products of nearly equal values are accepted") {
  constexpr int kDepth = 256, kProducts = 6;
  for (const DType dtype : {DType::F32, DType::BF16}) {
    for (const double width : {0.0, 1e-3, 1e-2, 1.0}) {
      const Narrowed chain([&](GraphBuilder& b) {
        Value x = b.input("x", dtype, {2, kDepth}, {.range = SampleRange{0.75, 0.75 + width}});
        const SampleRange weights{0.005126953125, 0.005126953125 * (1 + width)};
        const Value w = b.input("w", dtype, {kDepth, kDepth}, {.range = weights});
        for (int i = 0; i < kProducts; ++i) x = b.matmul(b.mul(x, 0.7), w);
        return x;
      });
      Row y = chain.inputs[0];
      for (int i = 0; i < kProducts; ++i) {
        for (float& x : y) x = dtype == DType::BF16 ? to_bf16(x * 0.7F) : x * 0.7F;
        y = times(y, chain.inputs[1], kDepth);
      }
      CHECK(chain.mismatches(y) == 0);
      CHECK(chain.mismatches(y, 1.1F) == 2 * kDepth);
    }
  }
}

TEST_CASE("blocked attention in bf16 is accepted, unless it drops a key") {
  constexpr int kRows = 32, kKeys = 96, kWidth = 16, kBlock = 32;
  const Narrowed attention([&](GraphBuilder& b) {
    const Value q = b.input("q", DType::BF16, {kRows, kWidth}),
                k = b.input("k", DType::BF16, {kWidth, kKeys});
    const Value v = b.input("v", DType::BF16, {kKeys, kWidth});
    return b.matmul(b.softmax(b.matmul(q, k), -1), v);
  });
  const Row scores = times(attention.inputs[0], attention.inputs[1], kWidth);
  // Weights are rounded before they are normalised, as on tensor cores.
  const auto blocked = [&](int dropped) {
    Row y;
    for (int row = 0; row < kRows; ++row) {
      const float* const score = &scores[std::size_t{kKeys} * row];
      float peak = -INFINITY, total = 0;
      Row sums(kWidth);
      for (int first = 0; first < kKeys; first += kBlock) {
        const float raised = std::max(peak, *std::max_element(score + first, score + first + kBlock));
        const float shrink = std::exp(peak - raised);
        peak = raised, total *= shrink;
        for (float& sum : sums) sum *= shrink;
        for (int key = first; key < first + kBlock; ++key) {
          const float weight = key == dropped ? 0 : std::exp(score[key] - peak);
          total += weight;
          for (int c = 0; c < kWidth; ++c) sums[c] += to_bf16(weight) * attention.inputs[2][key * kWidth + c];
        }
      }
      for (const float sum : sums) y.push_back(sum / total);
    }
    return y;
  };
  CHECK(attention.mismatches(blocked(-1)) == 0);
  for (const int dropped : {0, kBlock, kKeys - 1}) CHECK(attention.mismatches(blocked(dropped)) > 0);
}

TEST_CASE("a long sum of what only rounding leaves is accepted") {
  for (const Primitive op : {Primitive::Abs, Primitive::Mul, Primitive::Maximum, Primitive::Sign}) {
    const Narrowed sum([&](GraphBuilder& b) {
      const Value x = b.input("x", DType::F32, {50'000});
      const Value rest = b.sub(b.sub(b.add(b.mul(x, 0.7), 100), 100), b.mul(x, 0.7));
      const Value term = op == Primitive::Mul       ? b.mul(rest, rest)
                         : op == Primitive::Maximum ? b.relu(rest)
                                                    : b.unary(op, rest);
      return b.reduce(Primitive::Sum, term);
    });
    double total = 0;
    for (const float x : sum.inputs[0]) {
      const float scaled = x * 0.7F, rest = scaled + 100 - 100 - scaled;
      total += op == Primitive::Abs    ? std::fabs(rest)
               : op == Primitive::Mul  ? rest * rest
               : op == Primitive::Sign ? (rest > 0) - (rest < 0)
                                       : std::max(rest, 0.0F);
    }
    CHECK(sum.mismatches({static_cast<float>(total)}) == 0);
  }
}

TEST_CASE("a 16-bit softmax may be rounded before or after its division") {
  constexpr int kRows = 64, kKeys = 24;
  for (const SampleKind kind : kSampleKinds) {
    const Narrowed attention(
        [](GraphBuilder& b) {
          const Value weights = b.softmax(b.input("scores", DType::BF16, {kRows, kKeys}), -1);
          return b.matmul(weights, b.input("values", DType::BF16, {kKeys, 8}));
        },
        kind);
    Row early = attention.inputs[0], late = early;
    for (int r = 0; r < kRows; ++r) {
      const std::span row = std::span(early).subspan(r * kKeys, kKeys);
      const float largest = std::ranges::max(row);
      for (float& x : row) x = std::exp(x - largest);
      const float total = std::accumulate(row.begin(), row.end(), 0.0F);
      for (int k = 0; k < kKeys; ++k) {
        late[r * kKeys + k] = to_bf16(row[k] / total);
        row[k] = to_bf16(row[k]) / total;
      }
    }
    CHECK(attention.mismatches(times(early, attention.inputs[1], kKeys)) == 0);
    CHECK(attention.mismatches(times(late, attention.inputs[1], kKeys)) == 0);
    CHECK(attention.mismatches(times(late, attention.inputs[1], kKeys), 1.05F) > kRows);
  }
}

TEST_CASE("on small samples, any one of a million terms is missed") {
  const Narrowed sum(
      [](GraphBuilder& b) {
        const Value x = b.input("x", DType::F32, {1'000'003});
        return b.reduce(Primitive::Sum, b.mul(x, x));
      },
      SampleKind::Small);
  float total = 0, least = INFINITY;
  for (const float x : sum.inputs[0]) {
    total += x * x;
    least = std::min(least, x * x);
  }
  CHECK(sum.mismatches({total}) == 0);
  CHECK(sum.mismatches({total - least}) == 1);
}

TEST_CASE("dividing by a given zero gives the infinity of its sign") {
  GraphBuilder b;
  b.output("y", b.div(3, b.input("x", DType::F32, {2})));
  Tensor zeros{DType::F32, {2}, std::vector<std::byte>(8)};
  std::memcpy(zeros.bytes.data(), Row{0.0F, -0.0F}.data(), 8);
  const Expected expected = interpret(b.finish(), {}, std::vector{zeros})[0];
  CHECK(floats_of(expected.low) == Row{INFINITY, -INFINITY});
  CHECK(floats_of(expected.high) == Row{INFINITY, -INFINITY});
}

}  // namespace
}  // namespace autotune::codegen

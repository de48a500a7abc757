// The reference must accept every correct way to compute a graph, and reject the usual faults.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "codegen/graph/builder.h"
#include "codegen/reference/compare.h"
#include "codegen/reference/elements.h"
#include "codegen/reference/samples.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

using Floats = std::vector<float>;

template <typename T>
std::vector<T> values_of(const Tensor& tensor) {
  const auto* first = reinterpret_cast<const T*>(tensor.bytes.data());
  return {first, first + tensor.count()};
}

template <typename T>
Tensor tensor_holding(DType dtype, const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {dtype, {static_cast<std::int64_t>(values.size())}, {bytes.begin(), bytes.end()}};
}

// A graph of one output, with its inputs and what the reference expects.
struct Judged {
  template <typename Body>
  explicit Judged(Body body, std::vector<Tensor> given = {}) {
    GraphBuilder builder;
    builder.output("result", body(builder));
    const Graph graph = builder.finish();
    inputs = given.empty() ? sample_inputs(graph, {}, 1) : std::move(given);
    expected = interpret(graph, {}, inputs)[0];
  }

  template <typename T>
  std::int64_t mismatches(const std::vector<T>& answer) const {
    REQUIRE(answer.size() == expected.low.count());
    return compare(accepted(expected), answer.data(), reference::dense_strides(expected.low.shape))
        .mismatches;
  }
  bool takes(float answer) const { return mismatches(Floats{answer}) == 0; }

  std::vector<Tensor> inputs;
  Expected expected;
};

float chained_sum(std::span<const float> terms) {
  float total = 0;
  for (std::size_t first = 0; first < terms.size(); first += 1024) {
    const auto block = terms.subspan(first, std::min<std::size_t>(1024, terms.size() - first));
    total += std::accumulate(block.begin(), block.end(), 0.0F);
  }
  return total;
}

Judged judged_sum(const Floats& terms) {
  return Judged(
      [&](GraphBuilder& b) {
        return b.reduce(Primitive::Sum, b.input("x", DType::F32, {Size(terms.size())}));
      },
      {tensor_holding(DType::F32, terms)});
}

TEST_CASE("a sum is accepted in any order, but not with a term dropped or doubled") {
  const Judged sum(
      [](GraphBuilder& b) { return b.reduce(Primitive::Sum, b.input("x", DType::F32, {4099})); });
  Floats terms = values_of<float>(sum.inputs[0]);
  const float total = chained_sum(terms);
  CHECK(sum.takes(total));
  const auto hidden =
      std::ranges::count_if(terms, [&](float x) { return sum.takes(total - x) || sum.takes(total + x); });
  CHECK(hidden < terms.size() / 50);
  std::ranges::sort(terms);
  CHECK(sum.takes(chained_sum(terms)));
}

TEST_CASE("a sum of a million squares is rejected without its first or its last") {
  const Judged sum([](GraphBuilder& b) {
    const Value x = b.input("x", DType::F32, {1'000'003});
    return b.reduce(Primitive::Sum, b.mul(x, x));
  });
  Floats terms = values_of<float>(sum.inputs[0]);
  for (float& term : terms) term *= term;
  CHECK(sum.takes(chained_sum(terms)));
  CHECK_FALSE(sum.takes(chained_sum(terms) - terms.front()));
  CHECK_FALSE(sum.takes(chained_sum(terms) - terms.back()));
}

TEST_CASE("roundings that line up over equal terms are allowed for") {
  for (const float term : {0.1F, 0.7F, 1.0F / 3, 123.456F}) {
    Floats terms(3000, term);
    CHECK(judged_sum(terms).takes(chained_sum(terms)));
    CHECK_FALSE(judged_sum(terms).takes(chained_sum(terms) - term));
    terms.resize(4000, -3 * term);
    CHECK(judged_sum(terms).takes(chained_sum(terms)));
  }
}

TEST_CASE("a softmax is rejected when it is zeros, or its sum skips a tail") {
  constexpr int kRows = 8, kWidth = 4099;
  const Judged softmax(
      [](GraphBuilder& b) { return b.softmax(b.input("x", DType::F32, {kRows, kWidth}), -1); });
  const auto compute = [&](int summed) {
    Floats y = values_of<float>(softmax.inputs[0]);
    for (int r = 0; r < kRows; ++r) {
      const std::span row = std::span(y).subspan(r * kWidth, kWidth);
      const float largest = std::ranges::max(row);
      for (float& x : row) x = std::exp(x - largest);
      const float scale = 1 / chained_sum(row.first(summed));
      for (float& x : row) x *= scale;
    }
    return y;
  };
  CHECK(softmax.mismatches(compute(kWidth)) == 0);
  CHECK(softmax.mismatches(compute(kWidth - 3)) == kRows * kWidth);
  CHECK(softmax.mismatches(compute(kWidth - 1)) >= kRows * kWidth / 2);
  CHECK(softmax.mismatches(Floats(kRows * kWidth)) == kRows * kWidth);
}

TEST_CASE("a product is accepted as one chain, but not without its last step") {
  constexpr int kRows = 5, kDepth = 4099, kColumns = 19;
  const Judged product([](GraphBuilder& b) {
    const Value left = b.input("a", DType::F32, {kRows, kDepth});
    return b.matmul(left, b.input("b", DType::F32, {kDepth, kColumns}));
  });
  const Floats a = values_of<float>(product.inputs[0]), b = values_of<float>(product.inputs[1]);
  const auto compute = [&](int depth) {
    Floats y(kRows * kColumns);
    for (int i = 0; i < y.size(); ++i) {
      for (int k = 0; k < depth; ++k) y[i] += a[i / kColumns * kDepth + k] * b[k * kColumns + i % kColumns];
    }
    return y;
  };
  CHECK(product.mismatches(compute(kDepth)) == 0);
  CHECK(product.mismatches(compute(kDepth - 1)) > kRows * kColumns / 2);
}

TEST_CASE("a step accepts either side only when it is within the error") {
  const Judged quantised(
      [](GraphBuilder& b) {
        return b.cast(b.unary(Primitive::Round, b.div(b.input("x", DType::F32, {3}), 0.1)), DType::I8);
      },
      {tensor_holding(DType::F32, Floats{0.25F, 0.26F, 100})});
  CHECK(values_of<std::int8_t>(quantised.expected.low) == std::vector<std::int8_t>{2, 3, -128});
  CHECK(values_of<std::int8_t>(quantised.expected.high) == std::vector<std::int8_t>{3, 3, 127});
}

TEST_CASE("argmax takes the first of an exact tie, and any of a near one") {
  const std::vector<Tensor> x{tensor_holding(DType::F32, Floats{1, 3, 3, 2})};
  const auto best = [&](bool inexact) {
    const Judged judged(
        [&](GraphBuilder& b) {
          const Value input = b.input("x", DType::F32, {4});
          return b.arg_reduce(Primitive::Argmax, inexact ? b.unary(Primitive::Exp, input) : input);
        },
        x);
    return std::pair(values_of<std::int64_t>(judged.expected.low)[0],
                     values_of<std::int64_t>(judged.expected.high)[0]);
  };
  CHECK((best(false) == std::pair<std::int64_t, std::int64_t>(1, 1)));
  CHECK((best(true) == std::pair<std::int64_t, std::int64_t>(1, 2)));
}

TEST_CASE("overflow, underflow and NaN follow f32") {
  const Judged exp([](GraphBuilder& b) { return b.unary(Primitive::Exp, b.input("x", DType::F32, {4})); },
                   {tensor_holding(DType::F32, Floats{100, -95, NAN, 0})});
  CHECK(exp.mismatches(Floats{INFINITY, 0, NAN, 1}) == 0);
  CHECK(exp.mismatches(Floats{INFINITY, std::exp(-95.0F), NAN, 1}) == 0);
  CHECK(exp.mismatches(Floats{3e38F, 1e-37F, 0, NAN}) == 4);
}

TEST_CASE("poison is rejected in every dtype, and a mismatch says where it is") {
  for (int type = 0; type <= static_cast<int>(DType::Bool); ++type) {
    const Judged copy([&](GraphBuilder& b) { return b.input("x", static_cast<DType>(type), {3, 5}); });
    const std::vector<std::int64_t> strides{1, 4};
    std::vector<std::int64_t> memory(20);
    poison(accepted(copy.expected), memory.data(), strides);
    const Comparison poisoned = compare(accepted(copy.expected), memory.data(), strides);
    CHECK(poisoned.mismatches == 15);
    CHECK(poisoned.first.starts_with("[0, 0] is "));
    CHECK(compare(accepted(copy.expected), copy.inputs[0].bytes.data(), std::vector<std::int64_t>{5, 1})
              .mismatches == 0);
  }
}

TEST_CASE("a bad index or divisor is an error") {
  const std::vector<Tensor> zero{tensor_holding(DType::I64, std::vector<std::int64_t>{0})};
  const auto divide = [](GraphBuilder& b) {
    return b.binary(Primitive::FloorDiv, 1, b.input("i", DType::I64, {1}));
  };
  const auto pick = [](GraphBuilder& b) {
    return b.gather(b.arange(4), 0, b.sub(b.input("i", DType::I64, {1}), 1));
  };
  CHECK_THROWS_AS(Judged(divide, zero), Error);
  CHECK_THROWS_AS(Judged(pick, zero), Error);
}

TEST_CASE("sample indices are valid through arithmetic, and spread out") {
  const Judged picked([](GraphBuilder& b) {
    const Value index = b.add(b.mul(b.cast(b.input("i", DType::I16, {500}), DType::I64), 3), 10);
    return b.gather(b.arange(100), 0, index);
  });
  const auto indices = values_of<std::int64_t>(picked.expected.low);
  CHECK(std::ranges::min(indices) < 5);
  CHECK(std::ranges::max(indices) > 95);
  CHECK_NOTHROW(Judged([](GraphBuilder& b) {
    const Value i = b.input("i", DType::I32, {500}), j = b.input("j", DType::I32, {500});
    return b.binary(Primitive::Remainder, 1000, b.sub(i, j));
  }));
}

TEST_CASE("samples keep results finite, and are signed where they may be") {
  const Judged judged([](GraphBuilder& b) {
    const Value x = b.input("x", DType::F32, {4, 3000}), variance = b.input("variance", DType::BF16, {4});
    return b.mul(b.reduce(Primitive::Prod, x, ReducedAxes({1})),
                 b.unary(Primitive::Rsqrt, b.add(variance, 1e-5)));
  });
  CHECK(std::ranges::min(values_of<float>(judged.inputs[0])) < 0);
  for (int i = 0; i < 4; ++i) {
    const float low = values_of<float>(judged.expected.low)[i],
                high = values_of<float>(judged.expected.high)[i];
    CHECK(high - low < 1e-3 * std::fabs(low));
  }
}

TEST_CASE("samples honour a range, and elements that share an address are equal") {
  const Judged judged([](GraphBuilder& b) {
    return b.input("x", DType::F32, {2, 3, 4}, {.strides = Shape{0, 1, 1}, .range = SampleRange{5, 6}});
  });
  const Floats x = values_of<float>(judged.inputs[0]);
  CHECK(std::ranges::min(x) >= 5);
  CHECK(std::ranges::max(x) <= 6);
  CHECK(x[0] == x[12]);
  CHECK(x[1] == x[4]);
  CHECK(x[0] != x[1]);
}

TEST_CASE("shared values under many layout changes are not evaluated exponentially often") {
  const Judged judged([](GraphBuilder& b) {
    Value x = b.input("x", DType::I64, {3, 3}, {.range = SampleRange{1, 1}});
    for (int i = 0; i < 60; ++i) x = b.add(x, b.transpose(x, 0, 1));
    return x;
  });
  CHECK(judged.mismatches(std::vector<std::int64_t>(9, std::int64_t{1} << 60)) == 0);
}

}  // namespace
}  // namespace autotune::codegen

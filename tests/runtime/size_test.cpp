#include "runtime/base/size.h"

#include <doctest/doctest.h>

#include <cmath>
#include <random>

#include "runtime/base/dtype.h"
#include "runtime/base/error.h"
#include "runtime/execute/size_formula.h"

namespace autotune {
namespace {

const std::vector<Symbol> kSizeSymbols = {{"B", 1, 6}, {"T", 0, 9}};

Size size_of(std::string_view text) { return Size::parse(text, kSizeSymbols); }

struct RandomSize {
  std::string text;
  std::function<std::int64_t(std::int64_t b, std::int64_t t)> value;
};

RandomSize random_size(std::mt19937& random, int depth) {
  using I = std::int64_t;
  const I number = static_cast<I>(random() % 9) - 2;
  const unsigned kind = random() % (depth == 0 ? 3 : 11);
  if (kind == 0) return {fmt::format("({})", number), [=](I, I) { return number; }};
  if (kind == 1) return {"B", [](I b, I) { return b; }};
  if (kind == 2) return {"T", [](I, I t) { return t; }};
  const RandomSize x = random_size(random, depth - 1);
  const RandomSize divisors[] = {{"B", [](I b, I) { return b; }},
                                 {"(-3)", [](I, I) { return -3; }},
                                 {"2", [](I, I) { return 2; }},
                                 {"4", [](I, I) { return 4; }}};
  const RandomSize y = kind >= 8 ? divisors[random() % 4] : random_size(random, depth - 1);
  constexpr const char* kForms[] = {"({} + {})",   "({} - {})",  "({} * {})",  "min({}, {})",
                                    "max({}, {})", "({} // {})", "({} // {})", "({} % {})"};
  return {fmt::format(fmt::runtime(kForms[kind - 3]), x.text, y.text), [=](I b, I t) {
            const I p = x.value(b, t), q = y.value(b, t);
            const I quotient = kind >= 8 ? std::llround(std::floor(static_cast<double>(p) / q)) : 0;
            const I results[] = {p + q,          p - q,    p * q,    std::min(p, q),
                                 std::max(p, q), quotient, quotient, p - quotient * q};
            return results[kind - 3];
          }};
}

TEST_CASE("equal sizes compare equal however they are spelt") {
  CHECK(size_of("(T + 1) * (B - 1)") == size_of("B*T + B - T - 1"));
  CHECK(size_of("(2*T + 5) // 2") == size_of("T + 2"));
  CHECK(size_of("4*B*T // (2*B)") == size_of("2*T"));
  CHECK(size_of("min(T // 2, T)") == size_of("T // 2"));
  CHECK(size_of("max(B*T, T)") == size_of("B*T"));
  CHECK(size_of("min(T, 100)") == size_of("T"));
  CHECK(size_of("-7 // 2").constant() == -4);
  CHECK(size_of("T*T - B*B").divide_exactly(size_of("T + B")) == size_of("T - B"));
  CHECK_FALSE(size_of("T + 1").divide_exactly(2));
  CHECK(shape_text({size_of("1 + T*2"), 7}) == "[2*T + 1, 7]");
}

TEST_CASE("a malformed size is refused") {
  for (const char* text :
       {"", "T +", "T / 2", "U", "(T", "1.5", "T // 0", "99999999999999999999", "4611686018427387904 * 2"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(size_of(text), Error);
  }
  CHECK_THROWS_AS(size_of(std::string(10000, '(')), Error);
}

TEST_CASE("random sizes evaluate, print, bound and move as their expressions do") {
  std::mt19937 random(1);
  for (int round = 0; round < 600; ++round) {
    const RandomSize expression = random_size(random, 3);
    CAPTURE(expression.text);
    const Size size = size_of(expression.text);
    REQUIRE(size_of(size.str()) == size);
    const SizeFormula formula(size, kSizeSymbols);
    const std::int64_t lower = size.lower(), upper = size.upper();
    for (std::int64_t b = 1; b <= 6; ++b) {
      for (std::int64_t t = 0; t <= 9; ++t) {
        const std::int64_t expected = expression.value(b, t), symbols[] = {b, t};
        REQUIRE(formula(symbols) == expected);
        REQUIRE((lower <= expected && expected <= upper));
        if (t > 0) REQUIRE((expected - expression.value(b, t - 1)) * formula.direction(1) >= 0);
      }
    }
    REQUIRE(size.evaluate({{"B", 5}, {"T", 7}}) == expression.value(5, 7));
  }
}

TEST_CASE("16-bit floats round to nearest even") {
  for (const auto& [widen, narrow] :
       {std::pair(&f16_to_float, &float_to_f16), {&bf16_to_float, &float_to_bf16}}) {
    int wrong = 0;
    for (std::uint16_t bits = 0; std::isfinite(widen(bits + 1)); ++bits) {
      const float low = widen(bits), middle = low + (widen(bits + 1) - low) / 2;
      wrong += narrow(low) != bits || narrow(-low) != (bits | 0x8000) ||
               narrow(middle) != bits + (bits & 1) || narrow(std::nextafter(middle, 0.0F)) != bits ||
               narrow(std::nextafter(middle, INFINITY)) != bits + 1;
    }
    CHECK(wrong == 0);
    CHECK(std::isnan(widen(narrow(NAN))));
    CHECK(widen(narrow(-INFINITY)) == -INFINITY);
  }
  CHECK(f16_to_float(float_to_f16(65519.0F)) == 65504);
  CHECK(f16_to_float(float_to_f16(65520.0F)) == INFINITY);
  CHECK(f16_to_float(1) == 0x1p-24F);
  CHECK(parse_dtype("BFloat16") == DType::BF16);
  CHECK_FALSE(parse_dtype("f8"));
}

}  // namespace
}  // namespace autotune

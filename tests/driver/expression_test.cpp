#include "driver/expression/expression.h"

#include <doctest/doctest.h>

namespace autotune::driver::python {
namespace {

std::string shown(const Value& value) {
  if (!is_list(value)) return describe(value);
  std::string text;
  for (const Value& item : items_of(value)) text += (text.empty() ? "" : ", ") + shown(item);
  return "[" + text + "]";
}

std::string outcome(const std::string& text) {
  try {
    return shown(Expression(text).evaluate(Scope{{"n", std::int64_t{10}}}));
  } catch (const Error& error) {
    return error.what();
  }
}

TEST_CASE("an expression means what it does in Python") {
  const std::pair<const char*, const char*> cases[] = {
      {"1 + 2 * 3 - 4", "3"},
      {"-7 // 2, -7 % 2, 7 % -2, 7 / 2, -7.5 // 2", "[-4, 1, -1, 3.5, -4]"},
      {"-2 ** 2, 2 ** 3 ** 2, 2 ** -1", "[-4, 512, 0.5]"},
      {"1 << 4 | 6 & 3 ^ 1, ~5, -9 >> 1", "[19, -6, -5]"},
      {"1 < n <= 10 != 3, 3 > 2 > 2, not n == 3", "[True, False, True]"},
      {"0 and 1 // 0, n or 1 // 0, 1 if n > 20 else 2 if n else 3", "[0, 10, 2]"},
      {"n in (1, 10), n not in [10], 'b' in 'abc', 'a' == 1, 2 in {1, 2}",
       "[True, False, True, False, True]"},
      {"[1, 2] + list(range(32, 96 + 1, 32)) + [0] * 2", "[1, 2, 32, 64, 96, 0, 0]"},
      {"[a * n for a in range(4) if a % 2 for n in (a, 5)] + [n]", "[1, 5, 9, 15, 10]"},
      {"[[n for n in range(n)] for n in range(n // 4)]", "[[], [0]]"},
      {"sum(i for i in range(n)), max([3, 9]), min(4, 2, 8), abs(-3), [5, 6][-1]", "[45, 9, 2, 3, 6]"},
      {"math.ceil(n / 4), int(-2.7), round(2.5), log2(8), gcd(12, -18)", "[3, -2, 2, 3, 6]"},
      {"sorted(set([3, 1, 3])), list(reversed(range(5, 0, -2)))", "[[1, 3], [1, 3, 5]]"},
      {"0x10 + 1_000 + 1e1 + True", "1027"},
  };
  for (const auto& [text, expected] : cases) CHECK(outcome(text) == expected);
}

TEST_CASE("an expression cannot run away") {
  std::string chain = "1";
  for (int i = 0; i < 1000; ++i) chain += "+1";
  const std::pair<std::string, const char*> cases[] = {
      {"9 ** 9 ** 9", "64 bits"},
      {"1 << 64", "64 bits"},
      {"(-9223372036854775807 - 1) // -1", "64 bits"},
      {"n % 0", "division by zero"},
      {"[0] * 10 ** 12", "too many steps"},
      {"[] * 10 ** 18", "too many steps"},
      {"[1 for a in range(999) for b in range(999) for c in range(999)]", "too many steps"},
      {"[c == c for a in [[0] * 999] for b in [[a] * 999] for c in [[b] * 999]]", "too many steps"},
      {std::string(9999, '('), "too deeply"},
      {std::string(9999, '-') + "1", "too deeply"},
      {chain, "too deeply"},
      {"().__class__", "not expected"},
      {"open('f')", "no function 'open'"},
      {"n && n", "`and`"},
      {"'a' < 1", "no order"},
      {"1 +", "ends too early"},
  };
  for (const auto& [text, expected] : cases)
    CHECK_MESSAGE(outcome(text).find(expected) != std::string::npos, outcome(text));
}

}  // namespace
}  // namespace autotune::driver::python

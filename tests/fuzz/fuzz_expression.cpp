// Any text is either an expression with a value, or is refused as bad input, in bounded time and memory.
#include "driver/expression/expression.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace autotune;
  using namespace autotune::driver::python;
  constexpr std::int64_t kSteps = 20'000;
  try {
    const Expression expression({data, size});
    const Scope scope = {{"n", std::int64_t{12}},
                         {"x", -2.5},
                         {"s", std::string("text")},
                         {"v", make_list({std::int64_t{3}, true})}};
    describe(expression.evaluate(expression.look_up(scope), kSteps));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
  }
  return 0;
}

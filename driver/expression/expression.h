// Python's expressions, without its attributes, lambdas or imports: nothing here can reach outside, and each
// evaluation has a fixed number of steps.
#pragma once

#include <map>
#include <span>

#include "driver/expression/value.h"
#include "runtime/base/size.h"

namespace autotune::driver::python {

struct Tree;
using Scope = std::map<std::string, Value>;

inline constexpr std::int64_t kUsualSteps = 1'000'000;

// Errors are BadInput, and quote the text. Copies are cheap, and threads may share one.
class Expression {
 public:
  Expression() : Expression("0") {}
  explicit Expression(std::string_view text);

  const std::string& text() const;
  const std::vector<std::string>& names() const;  // its free variables

  // `values` follows names().
  Value evaluate(std::span<const Value> values, std::int64_t steps = kUsualSteps) const;
  Value evaluate(const Scope& scope) const;
  // The values of names(), for the other evaluate().
  std::vector<Value> look_up(const Scope& scope) const;
  // As a formula of the names in `open`, which hide those of the scope. It must be whole-number arithmetic.
  Size to_size(const Scope& scope, const std::map<std::string, Size>& open) const;

 private:
  std::shared_ptr<const Tree> tree_;
};

}  // namespace autotune::driver::python

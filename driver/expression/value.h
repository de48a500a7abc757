// The values of Python expressions, and the operators on them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/base/error.h"

namespace autotune::driver::python {

struct List;
// Integers have 64 bits, and overflow is an error. Tuples and ranges are lists.
using Value = std::variant<std::int64_t, double, bool, std::string, std::shared_ptr<const List>>;

struct List {
  std::vector<Value> items;
  int depth = 1;
};

// A division by zero, an overflow, a root of a negative number: the values' fault, and not the text's.
class ArithmeticError : public Error {
 public:
  explicit ArithmeticError(const std::string& message) : Error(ErrorKind::BadInput, message) {}
};

// Every operation, and every element that is made or looked at, costs a step. That bounds time and memory.
class Fuel {
 public:
  explicit Fuel(std::int64_t steps) : left_(steps) {}
  void spend(std::uint64_t steps) {
    if (steps > static_cast<std::uint64_t>(left_)) bad_input("it takes too many steps to evaluate");
    left_ -= static_cast<std::int64_t>(steps);
  }
  Value copy(const Value& value);

 private:
  std::int64_t left_;
};

// Everything here throws BadInput for a value of the wrong type.
Value make_list(std::vector<Value> items);
const std::vector<Value>& items_of(const Value& value);
bool is_list(const Value& value);
bool is_integer(const Value& value);  // or a bool
bool is_true(const Value& value);
std::int64_t as_integer(const Value& value);
std::int64_t as_whole(const Value& value);  // also takes 4.0
double as_real(const Value& value);
std::string describe(const Value& value);

// clang-format off
enum class Operator {
  Add, Subtract, Multiply, Divide, FloorDivide, Modulo, Power, ShiftLeft, ShiftRight, BitAnd, BitOr, BitXor,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, In, NotIn, Index,
};
// clang-format on

Value apply(Operator op, const Value& a, const Value& b, Fuel& fuel);

using Function = Value (*)(const std::vector<Value>& arguments, Fuel& fuel);
struct Builtin {
  std::string_view name;
  std::size_t least_arguments;
  std::size_t most_arguments;
  Function call;
};
// "max", "ceil", "math.ceil", "np.arange". Throws BadInput.
const Builtin& find_builtin(std::string_view name);

}  // namespace autotune::driver::python

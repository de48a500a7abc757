// The words of an expression.
#pragma once

#include "driver/expression/value.h"

namespace autotune::driver::python {

struct Token {
  enum class Kind { Literal, Name, Mark, End };  // a keyword is a Mark
  Kind kind = Kind::End;
  std::string_view text;
  Value value;
};

// The last is an End. Throws BadInput.
std::vector<Token> split_tokens(std::string_view text);

}  // namespace autotune::driver::python

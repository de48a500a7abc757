// A parsed expression.
#pragma once

#include "driver/expression/value.h"

namespace autotune::driver::python {

struct Node {
  enum class Kind {
    Constant,
    Name,        // `index` is its place among the tree's names
    Local,       // a comprehension's variable; `index` is its slot
    Binary,      // `ops` has one
    Comparison,  // a chain, with one of `ops` between each pair of children
    And,
    Or,
    Not,
    Conditional,  // value, condition, other value
    Call,
    List,
    Comprehension,  // the element, then For and If clauses
    For,            // binds `name`, in slot `index`, to each item of its child
    If,
  };

  Kind kind = Kind::Constant;
  std::vector<Node> children;
  std::vector<Operator> ops;
  Value constant;
  std::string name;
  const Builtin* builtin = nullptr;
  std::size_t index = 0;
  int depth = 1;  // of the recursion that evaluates it
};

struct Tree {
  std::string text;
  Node root;
  std::vector<std::string> names;
  std::size_t slots = 0;
};

// Throws BadInput.
Tree parse_tree(std::string_view text);

}  // namespace autotune::driver::python

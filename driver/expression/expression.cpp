#include "driver/expression/expression.h"

#include <algorithm>

#include "driver/expression/tree.h"
#include "runtime/text/words.h"

namespace autotune::driver::python {
namespace {

using Kind = Node::Kind;

class Evaluator {
 public:
  Evaluator(std::span<const Value> values, std::size_t slots, std::int64_t steps)
      : values_(values), locals_(slots), fuel_(steps) {}

  Value value_of(const Node& node) {
    const std::vector<Node>& children = node.children;
    fuel_.spend(1);
    switch (node.kind) {
      case Kind::Constant:
        return fuel_.copy(node.constant);
      case Kind::Name:
        return fuel_.copy(values_[node.index]);
      case Kind::Local:
        return fuel_.copy(locals_[node.index]);
      case Kind::Binary: {
        const Value left = value_of(children[0]);
        return apply(node.ops[0], left, value_of(children[1]), fuel_);
      }
      case Kind::Comparison:
        return chain_holds(node);
      case Kind::And:
      case Kind::Or:
        for (std::size_t i = 0;; ++i) {
          Value value = value_of(children[i]);
          if (i + 1 == children.size() || is_true(value) == (node.kind == Kind::Or)) return value;
        }
      case Kind::Not:
        return !is_true(value_of(children[0]));
      case Kind::Conditional:
        return value_of(children[is_true(value_of(children[1])) ? 0 : 2]);
      default:
        return of_items(node);
    }
  }

 private:
  Value of_items(const Node& node) {
    std::vector<Value> items;
    if (node.kind == Kind::Comprehension) {
      collect(node, 1, items);
    } else {
      for (const Node& child : node.children) items.push_back(value_of(child));
    }
    return node.kind == Kind::Call ? node.builtin->call(items, fuel_) : make_list(std::move(items));
  }

  bool chain_holds(const Node& node) {
    Value left = value_of(node.children[0]);
    for (std::size_t i = 0; i < node.ops.size(); ++i) {
      Value right = value_of(node.children[i + 1]);
      if (!is_true(apply(node.ops[i], left, right, fuel_))) return false;
      left = std::move(right);
    }
    return true;
  }

  void collect(const Node& comprehension, std::size_t position, std::vector<Value>& items) {
    if (position == comprehension.children.size())
      return items.push_back(value_of(comprehension.children[0]));
    const Node& clause = comprehension.children[position];
    const Value operand = value_of(clause.children[0]);
    if (clause.kind == Kind::If) {
      if (is_true(operand)) collect(comprehension, position + 1, items);
      return;
    }
    for (const Value& item : items_of(operand)) {
      locals_[clause.index] = fuel_.copy(item);
      collect(comprehension, position + 1, items);
    }
  }

  std::span<const Value> values_;
  std::vector<Value> locals_;
  Fuel fuel_;
};

class SizeMaker {
 public:
  // Both follow the tree's names. `open` is null for a name that has a value.
  SizeMaker(const Tree& tree, std::span<const Value> values, std::vector<const Size*> open)
      : evaluator_(values, tree.slots, kUsualSteps), open_(std::move(open)) {}

  Size size_of(const Node& node) {
    if (!is_open(node)) return as_whole(evaluator_.value_of(node));
    const std::vector<Node>& children = node.children;
    if (node.kind == Kind::Name) return *open_[node.index];
    if (node.kind == Kind::Conditional && !is_open(children[1]))
      return size_of(children[is_true(evaluator_.value_of(children[1])) ? 0 : 2]);
    if (node.kind == Kind::Call) return of_call(node.builtin->name, children);
    if (node.kind != Kind::Binary) refuse();
    const Size a = size_of(children[0]), b = size_of(children[1]);
    switch (node.ops[0]) {
      case Operator::Add:
        return a + b;
      case Operator::Subtract:
        return a - b;
      case Operator::Multiply:
        return a * b;
      case Operator::FloorDivide:
        return floor_div(a, b);
      case Operator::Modulo:
        return a - floor_div(a, b) * b;
      default:
        refuse();
    }
  }

 private:
  [[noreturn]] static void refuse() {
    bad_input("of a symbol it can take only + - * // %, min, max, ceil(a / b) and floor(a / b)");
  }

  bool is_open(const Node& node) const {
    if (node.kind == Kind::Name) return open_[node.index] != nullptr;
    return std::ranges::any_of(node.children, [&](const Node& child) { return is_open(child); });
  }

  Size of_call(std::string_view name, const std::vector<Node>& arguments) {
    const Node& first = arguments[0];
    if ((name == "ceil" || name == "floor") && first.kind == Kind::Binary &&
        first.ops[0] == Operator::Divide) {
      const Size a = size_of(first.children[0]), b = size_of(first.children[1]);
      return floor_div(name == "ceil" ? a + b - 1 : a, b);
    }
    if (name == "int" && arguments.size() == 1) return size_of(first);
    if ((name != "min" && name != "max") || arguments.size() < 2) refuse();
    Size size = size_of(first);
    for (const Node& next : std::span(arguments).subspan(1))
      size = name == "min" ? min(size, size_of(next)) : max(size, size_of(next));
    return size;
  }

  Evaluator evaluator_;
  std::vector<const Size*> open_;
};

template <typename Step>
auto quoting(std::string_view text, Step step) {
  const auto message = [&](const Error& error) {
    return fmt::format("in {}: {}", quote_name(text), error.what());
  };
  try {
    return step();
  } catch (const ArithmeticError& error) {
    throw ArithmeticError(message(error));
  } catch (const Error& error) {
    throw Error(error.kind(), message(error));
  }
}

}  // namespace

Expression::Expression(std::string_view text)
    : tree_(quoting(text, [&] { return std::make_shared<const Tree>(parse_tree(text)); })) {}

const std::string& Expression::text() const { return tree_->text; }
const std::vector<std::string>& Expression::names() const { return tree_->names; }

Value Expression::evaluate(std::span<const Value> values, std::int64_t steps) const {
  return quoting(text(), [&] { return Evaluator(values, tree_->slots, steps).value_of(tree_->root); });
}

Value Expression::evaluate(const Scope& scope) const { return evaluate(look_up(scope)); }

Size Expression::to_size(const Scope& scope, const std::map<std::string, Size>& open) const {
  Scope whole = scope;
  std::vector<const Size*> sizes;
  for (const std::string& name : names()) {
    sizes.push_back(open.contains(name) ? &open.at(name) : nullptr);
    if (sizes.back() != nullptr) whole.try_emplace(name);
  }
  const std::vector<Value> values = look_up(whole);
  return quoting(text(), [&] { return SizeMaker(*tree_, values, sizes).size_of(tree_->root); });
}

std::vector<Value> Expression::look_up(const Scope& scope) const {
  std::vector<Value> values;
  for (const std::string& name : names()) {
    if (const auto found = scope.find(name); found != scope.end()) {
      values.push_back(found->second);
      continue;
    }
    std::vector<std::string_view> known;
    known.reserve(scope.size());
    for (const auto& entry : scope) known.push_back(entry.first);
    bad_input("in {}: {} is not defined{}", quote_name(text()), quote_name(name), did_you_mean(name, known));
  }
  return values;
}

}  // namespace autotune::driver::python

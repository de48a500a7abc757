#include <algorithm>
#include <optional>

#include "driver/expression/tokens.h"
#include "driver/expression/tree.h"
#include "runtime/text/json.h"
#include "runtime/text/words.h"

namespace autotune::driver::python {
namespace {

using Kind = Node::Kind;

constexpr std::size_t kMaxTextBytes = 256 << 10;
constexpr std::size_t kMaxNames = 1024;
constexpr int kMaxNesting = 100;  // of the parser's own recursion
constexpr int kMaxDepth = 200;

struct Spelling {
  std::string_view text;
  Operator op;
  int level;  // 0 for a comparison; higher binds tighter
};
constexpr int kTightestLevel = 6;
// clang-format off
constexpr Spelling kSpellings[] = {
    {"==", Operator::Equal, 0}, {"!=", Operator::NotEqual, 0}, {"<", Operator::Less, 0},
    {"<=", Operator::LessEqual, 0}, {">", Operator::Greater, 0}, {">=", Operator::GreaterEqual, 0},
    {"in", Operator::In, 0},
    {"|", Operator::BitOr, 1}, {"^", Operator::BitXor, 2}, {"&", Operator::BitAnd, 3},
    {"<<", Operator::ShiftLeft, 4}, {">>", Operator::ShiftRight, 4},
    {"+", Operator::Add, 5}, {"-", Operator::Subtract, 5},
    {"*", Operator::Multiply, 6}, {"/", Operator::Divide, 6}, {"//", Operator::FloorDivide, 6},
    {"%", Operator::Modulo, 6},
};
// clang-format on

void adopt(Node& parent, Node child) {
  // Each clause of a comprehension runs inside the one before.
  parent.depth = std::max(parent.depth, child.depth + 1) + (parent.kind == Kind::Comprehension ? 1 : 0);
  if (parent.depth > kMaxDepth) bad_input("it is nested too deeply");
  parent.children.push_back(std::move(child));
}

template <typename... Children>
Node make_node(Kind kind, Children... children) {
  Node node{kind};
  (adopt(node, std::move(children)), ...);
  return node;
}

Node binary(Operator op, Node a, Node b) {
  Node node = make_node(Kind::Binary, std::move(a), std::move(b));
  node.ops = {op};
  return node;
}

Node integer(std::int64_t value) { return {.constant = value}; }

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(split_tokens(text)) {}

  Node whole() { return group("", false); }

 private:
  const Token& next() const { return tokens_[at_]; }
  bool sees(std::string_view mark) const {
    return next().kind == (mark.empty() ? Token::Kind::End : Token::Kind::Mark) && next().text == mark;
  }
  bool take(std::string_view mark) {
    if (!sees(mark)) return false;
    at_ += mark.empty() ? 0 : 1;
    return true;
  }
  void expect(std::string_view mark) {
    if (!take(mark)) refuse();
  }
  [[noreturn]] void refuse() const {
    if (sees("")) bad_input("it ends too early");
    bad_input("{} is not expected there", quote_name(next().text));
  }

  template <typename Parse>
  Node nested(Parse parse) {
    if (++nesting_ > kMaxNesting) bad_input("it is nested too deeply");
    Node node = parse();
    --nesting_;
    return node;
  }

  std::optional<Operator> take_operator(int level) {
    if (level == 0 && take("not")) {
      expect("in");
      return Operator::NotIn;
    }
    for (const Spelling& spelling : kSpellings) {
      if (spelling.level == level && take(spelling.text)) return spelling.op;
    }
    return std::nullopt;
  }

  Node conditional() {
    return nested([&] {
      Node value = logical(Kind::Or);
      if (!take("if")) return value;
      Node condition = logical(Kind::Or);
      expect("else");
      return make_node(Kind::Conditional, std::move(value), std::move(condition), conditional());
    });
  }

  Node logical(Kind kind) {
    Node node{kind};
    do {
      adopt(node, kind == Kind::Or ? logical(Kind::And) : negation());
    } while (take(kind == Kind::Or ? "or" : "and"));
    return node.children.size() == 1 ? std::move(node.children.front()) : std::move(node);
  }

  Node negation() {
    if (take("not")) return make_node(Kind::Not, nested([&] { return negation(); }));
    Node node = make_node(Kind::Comparison, arithmetic(1));
    while (const auto op = take_operator(0)) {
      node.ops.push_back(*op);
      adopt(node, arithmetic(1));
    }
    return node.ops.empty() ? std::move(node.children.front()) : std::move(node);
  }

  Node arithmetic(int level) {
    if (level > kTightestLevel) return unary();
    Node left = arithmetic(level + 1);
    while (const auto op = take_operator(level)) left = binary(*op, std::move(left), arithmetic(level + 1));
    return left;
  }

  Node unary() {
    const auto operand = [&] { return nested([&] { return unary(); }); };
    if (take("-")) return binary(Operator::Subtract, integer(0), operand());
    if (take("+")) return binary(Operator::Add, integer(0), operand());
    if (take("~")) return binary(Operator::BitXor, integer(-1), operand());
    Node base = atom();
    while (take("[")) base = binary(Operator::Index, std::move(base), group("]", false));
    return take("**") ? binary(Operator::Power, std::move(base), operand()) : std::move(base);
  }

  Node atom() {
    if (take("(")) return group(")", false);
    if (take("[")) return group("]", true);
    if (take("{")) return call("set", make_node(Kind::List, group("}", true)));
    if (next().kind == Token::Kind::Literal) return {.constant = tokens_[at_++].value};
    // C has parameters of these names, and where an operand is due they can be nothing else.
    if (next().kind != Token::Kind::Name && !sees("in") && !sees("is") && !sees("lambda")) refuse();
    const std::string name(tokens_[at_++].text);
    if (!take("(")) return {.kind = Kind::Name, .name = name};
    find_builtin(name);  // before its arguments can be blamed
    Node arguments = group(")", true);
    return call(name, arguments.kind == Kind::List ? std::move(arguments)
                                                   : make_node(Kind::List, std::move(arguments)));
  }

  static Node call(std::string_view name, Node arguments) {
    arguments.kind = Kind::Call;
    arguments.builtin = &find_builtin(name);
    const std::size_t count = arguments.children.size();
    if (count < arguments.builtin->least_arguments || count > arguments.builtin->most_arguments)
      bad_input("{}() does not take {} arguments", name, count);
    return arguments;
  }

  // Items or a comprehension, up to `closer`. One item with no comma is itself, unless `is_list`.
  Node group(std::string_view closer, bool is_list) {
    Node list{Kind::List};
    if (closer.empty() && sees(closer)) bad_input("it is empty");
    while (!sees(closer)) {
      Node item = conditional();
      if (list.children.empty() && sees("for") && !closer.empty())
        return comprehension(std::move(item), closer);
      if (list.children.empty() && !is_list && take(closer)) return item;
      adopt(list, std::move(item));
      if (!take(",")) break;
    }
    expect(closer);
    return list;
  }

  Node comprehension(Node element, std::string_view closer) {
    Node node = make_node(Kind::Comprehension, std::move(element));
    while (!take(closer)) {
      Node clause{take("if") ? Kind::If : Kind::For};
      if (clause.kind == Kind::For) {
        expect("for");
        if (next().kind != Token::Kind::Name) refuse();
        clause.name = tokens_[at_++].text;
        expect("in");
      }
      adopt(clause, nested([&] { return logical(Kind::Or); }));
      adopt(node, std::move(clause));
    }
    return node;
  }

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int nesting_ = 0;
};

// `locals` has the name in each slot, innermost last.
void resolve_names(Node& node, std::vector<std::string>& locals, Tree& tree) {
  if (node.kind == Kind::Name) {
    if (const auto local = std::find(locals.rbegin(), locals.rend(), node.name); local != locals.rend()) {
      node.kind = Kind::Local;
      node.index = locals.rend() - local - 1;
      return;
    }
    node.index = std::ranges::find(tree.names, node.name) - tree.names.begin();
    if (node.index == tree.names.size()) tree.names.push_back(node.name);
    if (tree.names.size() > kMaxNames) bad_input("it has more than {} names", kMaxNames);
    return;
  }
  const std::size_t outer = locals.size();
  const bool element_is_last = node.kind == Kind::Comprehension;
  for (std::size_t i = element_is_last ? 1 : 0; i < node.children.size(); ++i)
    resolve_names(node.children[i], locals, tree);
  if (node.kind == Kind::For) {
    node.index = locals.size();
    locals.push_back(node.name);
    tree.slots = std::max(tree.slots, locals.size());
  } else if (element_is_last) {
    resolve_names(node.children.front(), locals, tree);
    locals.resize(outer);
  }
}

}  // namespace

Tree parse_tree(std::string_view text) {
  if (text.size() > kMaxTextBytes) bad_input("it is longer than {} KiB", kMaxTextBytes >> 10);
  Tree tree{std::string(text), Parser(text).whole()};
  std::vector<std::string> locals;
  resolve_names(tree.root, locals, tree);
  return tree;
}

}  // namespace autotune::driver::python

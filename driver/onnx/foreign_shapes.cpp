#include "driver/onnx/foreign_shapes.h"

#include <algorithm>
#include <cmath>

#include "driver/onnx/ops.h"

namespace autotune::driver::onnx {
namespace {

using Types = std::vector<ValueType>;

Types recurrent_types(Call& c) {
  require_rank(c[0], 3, 3);
  require_rank(c[2], 3, 3);
  const Shape& x = c[0].shape();
  const Size &directions = c[2].shape()[0], &hidden = c[2].shape()[2];
  const bool batch_first = c.flag("layout");
  const ValueType state{c[0].dtype(),
                        batch_first ? Shape{x[0], directions, hidden} : Shape{directions, x[1], hidden}};
  const Shape steps =
      batch_first ? Shape{x[0], x[1], directions, hidden} : Shape{x[0], directions, x[1], hidden};
  return {{c[0].dtype(), steps}, state, state};
}

Types like_first_input(Call& c) { return {{c[0].dtype(), c[0].shape()}}; }

struct ShapeRule {
  std::string_view op;
  Types (*types)(Call&);
};

constexpr ShapeRule kRules[] = {
    {"LSTM", recurrent_types},
    {"GRU", recurrent_types},
    {"RNN", recurrent_types},
    {"Dropout", like_first_input},
};

}  // namespace

std::vector<ValueType> foreign_output_types(Translator& translator, const Node& node) {
  const auto* rule = std::ranges::find(kRules, full_op_name(node), &ShapeRule::op);
  if (rule == std::end(kRules)) return {};
  Call call(translator, node);
  return rule->types(call);
}

}  // namespace autotune::driver::onnx

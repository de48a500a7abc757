#include "codegen/cpu/lambda_printer.h"

#include <algorithm>

namespace autotune::codegen::cpu {

void LambdaPrinter::open_lambda(std::string_view name, std::string_view parameters, std::string_view result) {
  print_.open(fmt::format("const auto {} = [=, &tiling, &status](i64 batch, {}) AT_LAMBDA{}", name,
                          parameters, result));
}

bool LambdaPrinter::all_walk_as_one(const std::vector<ElementAccess>& stores, const Axis& axis) const {
  const auto walks = [&](const Index& index) { return walks_as_one(ir_, index, axis); };
  return std::ranges::all_of(stores, [&](const ElementAccess& store) {
    const std::vector<ValueId> cone = ir_.cone({&store.value, 1}, false);
    return walks(store.index) && std::ranges::all_of(cone, [&](ValueId id) { return walks(ir_[id].index); });
  });
}

void LambdaPrinter::bind(const Position& position, const std::vector<ElementAccess>& stores) {
  const Axis& axis = position.axis;
  const bool as_one = all_walk_as_one(stores, axis);
  for (std::size_t at = 0; at < axis.size(); ++at) {
    std::string digit(position.parameter);
    if (as_one) {
      print_.bind_var(axis[at], at + 1 == axis.size() ? digit : "i64(0)");
      continue;
    }
    // An empty tensor's addresses are still asked for, so no divisor may be 0.
    const auto divisor = [&](const Size& size) { return printer_.sizes(max(size, 1)); };
    digit = fmt::format("u64({})", digit);
    if (at + 1 < axis.size()) digit += " / " + divisor(ir_.count(std::span(axis).subspan(at + 1)));
    if (at > 0) digit += " % " + divisor(ir_.end(axis[at]));
    print_.bind_var(axis[at], printer_.sizes(printer_.define("i", digit)));
  }
}

void LambdaPrinter::bind_lanes(const Position& position, std::vector<ElementAccess>& stores,
                               bool starts_at_whole_vectors, int lanes) {
  const Axis& axis = position.axis;
  const bool never_wraps =
      starts_at_whole_vectors && ir_.end(axis.back()).constant().value_or(1) % lanes == 0;
  if (never_wraps || all_walk_as_one(stores, axis)) {
    bind(position, stores);
    print_.set_lanes({axis.back(), lanes, "count"});
    return;
  }
  const VarId whole = ir_.new_var(ir_.count(axis));
  Shape extents;
  for (const VarId var : axis) extents.push_back(ir_.end(var));
  const std::vector<Index> digits = ir_.unravel(Index::of(whole), extents);
  Rewriter rewriter(ir_);
  for (std::size_t at = 0; at < axis.size(); ++at) rewriter.replace_var(axis[at], digits[at]);
  rewriter.rewrite(stores);
  print_.bind_var(whole, std::string(position.parameter));
  print_.set_lanes({whole, lanes, "count"});
}

void LambdaPrinter::print_loader(std::string_view name, ValueId value, const Position& side,
                                 const Axis& depth_axis, bool along_depth, bool starts_at_whole_vectors,
                                 int lanes) {
  const Position depth{depth_axis, "k"};
  std::vector<ElementAccess> result{{.value = value}};
  open_lambda(name, fmt::format("i64 {}, i64 k, i64 count", side.parameter));
  bind({batch_, "batch"}, result);
  bind(along_depth ? side : depth, result);
  bind_lanes(along_depth ? depth : side, result, starts_at_whole_vectors, lanes);
  out_.line("return {};", print_.as_width(result[0].value, lanes));
  close_lambda();
}

void LambdaPrinter::print_address(std::string_view name, std::optional<ElementAccess> access,
                                  const std::vector<Position>& positions) {
  std::vector<std::string> parameters;
  parameters.reserve(positions.size());
  for (const Position& position : positions) parameters.push_back(fmt::format("i64 {}", position.parameter));
  open_lambda(name, joined(parameters), " -> const void*");
  if (access) {
    access->value = ir_.truth(true);
    // A variable that is not a parameter stands at its start.
    for (const VarId var : ir_.vars(access->index)) print_.bind_var(var, "i64(0)");
    bind({batch_, "batch"}, {*access});
    for (const Position& position : positions) bind(position, {*access});
  }
  out_.line("return {};", access ? print_.address(access->buffer, access->index) : "nullptr");
  close_lambda();
}

std::optional<ElementAccess> LambdaPrinter::main_access(const ProductOperand& operand) const {
  if (!operand.main_load) return std::nullopt;
  return ElementAccess{ir_[*operand.main_load].buffer, ir_[*operand.main_load].index};
}

}  // namespace autotune::codegen::cpu

#include "random_graph.h"

#include <fmt/core.h>

#include <numeric>

#include "graph_draft.h"

namespace autotune::testing {
namespace {

// Adds one op, with whatever inputs and helper nodes it needs. It may well try something invalid.
class RandomStep {
 public:
  RandomStep(GraphDraft& draft, bool structural, std::uint64_t seed)
      : draft_(draft), structural_(structural), dice_(seed), x_(subject()) {}

  void run() {
    struct Kind {
      void (RandomStep::*add)();
      int weights[2];  // in a general graph, and in a structural one
    };
    using Step = RandomStep;
    const Kind kinds[] = {{&Step::unary, {10, 0}},    {&Step::binary, {22, 16}}, {&Step::cast, {5, 0}},
                          {&Step::select, {6, 2}},    {&Step::source, {3, 3}},   {&Step::reduce, {16, 16}},
                          {&Step::reshape, {7, 12}},  {&Step::expand, {2, 4}},   {&Step::permute, {7, 12}},
                          {&Step::slice, {5, 8}},     {&Step::cat, {4, 8}},      {&Step::pad, {3, 5}},
                          {&Step::index, {5, 5}},     {&Step::matmul, {7, 10}},  {&Step::composite, {9, 9}},
                          {&Step::convolve, {6, 9}},  {&Step::pool, {4, 6}},     {&Step::line, {8, 4}},
                          {&Step::quantised, {7, 9}}, {&Step::attend, {7, 9}}};
    int total = 0;
    for (const Kind& kind : kinds) total += kind.weights[structural_];
    int choice = dice_.below(total);
    for (const Kind& kind : kinds) {
      choice -= kind.weights[structural_];
      if (choice < 0) return (this->*kind.add)();
    }
  }

 private:
  // Mostly the newest value, so that graphs are deep.
  DraftValue subject() {
    const auto& values = draft_.values();
    const int any = dice_.below(values.size());
    return dice_.chance(80) ? values.back() : values[any];
  }

  int axis(int rank) { return dice_.below(std::max(rank, 1)); }
  int spelt(int dim) { return dice_.chance(30) ? dim - std::max(x_.rank(), 1) : dim; }
  DType related_dtype() {
    const DType other = draft_.random_dtype(dice_);
    return dice_.chance(65) ? x_.dtype() : other;
  }
  DraftValue input(DType dtype, const Shape& shape, const Json& keys = Json::object()) {
    return draft_.input(dice_, dtype, shape, keys);
  }
  void apply(const std::string& op, const Json& keys = Json::object()) {
    x_ = draft_.node(op, Json::array({x_.name}), keys);
  }
  void need_rank() const {
    if (x_.rank() == 0) bad_input("a scalar");
  }

  Json number() {
    if (dice_.chance(4) && !structural_) return dice_.pick<Json>({"inf", "-inf", "nan", true});
    return dice_.pick<Json>({0, 1, 2, 3, -1, -3, 7, 0.5, -0.25, 0.1, 1.5, 2.0, 30.0});
  }

  // Usually one that broadcasts to the subject's, and sometimes one that makes it larger.
  Shape partner_shape() {
    Shape shape = x_.shape();
    if (dice_.chance(45)) return shape;
    for (Size& size : shape) {
      if (dice_.chance(35)) size = size == 1 ? draft_.random_size(dice_) : 1;
    }
    shape.erase(shape.begin(), shape.begin() + (dice_.chance(40) ? dice_.below(shape.size() + 1) : 0));
    if (shape.size() == x_.shape().size() && dice_.chance(10))
      shape.insert(shape.begin(), draft_.random_size(dice_));
    return shape;
  }

  bool broadcasts(const Shape& shape) const {
    for (std::size_t i = 1; i <= std::min(shape.size(), x_.shape().size()); ++i) {
      const Size &a = shape[shape.size() - i], &b = x_.shape()[x_.rank() - i];
      if (a != b && a != 1 && b != 1) return false;
    }
    return true;
  }

  Json partner() {
    const int kind = dice_.below(100);
    if (kind < 20) return number();
    std::vector<std::string> known;
    for (const DraftValue& value : draft_.values()) {
      if (broadcasts(value.shape()) && value.name != x_.name) known.push_back(value.name);
    }
    if (kind < 24) return x_.name;
    if (kind < 65 && !known.empty()) return known[dice_.below(known.size())];
    const Shape shape = partner_shape();
    return input(related_dtype(), shape).name;
  }

  void unary() {
    apply(dice_.pick({"neg",     "abs",   "sign",  "sqrt",  "rsqrt", "reciprocal", "exp",
                      "expm1",   "log",   "log1p", "sin",   "cos",   "tanh",       "erf",
                      "sigmoid", "floor", "ceil",  "round", "trunc", "isnan",      "logical_not"}));
  }

  void cast() {
    const auto dtype = static_cast<DType>(dice_.between(0, static_cast<int>(DType::Bool)));
    apply("cast", {{"dtype", dtype_name(dtype)}});
  }

  void binary() {
    if (dice_.chance(12) && !structural_) return divide();
    const char* op = dice_.chance(structural_ ? 100 : 70)
                         ? dice_.pick({"add", "add", "sub", "mul", "mul", "div", "maximum", "minimum"})
                         : dice_.pick({"pow", "pow", "eq", "ne", "lt", "le", "gt", "ge", "logical_and",
                                       "logical_or", "logical_xor"});
    const Json other = partner();
    draft_.node(op, dice_.chance(50) ? Json::array({x_.name, other}) : Json::array({other, x_.name}));
  }

  void divide() {
    const char* op = dice_.pick({"floor_divide", "remainder", "fmod"});
    Json divisor = partner();
    if (divisor == 0) divisor = 5;
    if (divisor.is_string() && !is_float(x_.dtype())) {
      const DraftValue zero = draft_.node("eq", Json::array({divisor, 0}));
      divisor = draft_.node("where", Json::array({zero.name, 3, divisor})).name;
    }
    draft_.node(op, Json::array({x_.name, divisor}));
  }

  void select() {
    const Json first = partner(), second = partner();
    if (dice_.chance(30)) {
      draft_.node("clamp", Json::array({x_.name, first, second}));
      return;
    }
    const DraftValue condition = dice_.chance(30)
                                     ? input(DType::Bool, partner_shape())
                                     : draft_.node(dice_.pick({"lt", "ge"}), Json::array({x_.name, first}));
    draft_.node("where", dice_.chance(50) ? Json::array({condition.name, x_.name, second})
                                          : Json::array({condition.name, second, x_.name}));
  }

  DraftValue positions(int dim) {
    const DraftValue line = draft_.node("arange", Json::array(), {{"end", size_json(x_.shape()[dim])}});
    Shape shape(x_.rank() - dim, 1);
    shape[0] = x_.shape()[dim];
    return draft_.node("reshape", Json::array({line.name}), {{"shape", shape_json(shape)}});
  }

  void source() {
    if (x_.rank() == 0 || dice_.chance(25)) {
      const Json keys = {{"shape", shape_json(partner_shape())},
                         {"value", number()},
                         {"dtype", dtype_name(related_dtype())}};
      draft_.node("add", Json::array({x_.name, draft_.node("full", Json::array(), keys).name}));
    } else if (dice_.chance(40)) {
      draft_.node(dice_.pick({"add", "mul"}), Json::array({x_.name, positions(axis(x_.rank())).name}));
    } else {
      const DraftValue left = positions(axis(x_.rank()));
      const Json right =
          dice_.chance(70) ? Json(positions(axis(x_.rank())).name) : Json(dice_.between(0, 20));
      const DraftValue mask =
          draft_.node(dice_.pick({"le", "lt", "ge", "eq"}), Json::array({left.name, right}));
      draft_.node("where", Json::array({mask.name, x_.name, dice_.pick<Json>({0, "-inf", -1})}));
    }
  }

  void reduce() {
    const std::string op = structural_
                               ? dice_.pick({"sum", "sum", "mean", "amax", "var"})
                               : dice_.pick({"sum", "sum", "sum", "sum", "mean", "mean", "amax", "amax",
                                             "amin", "prod", "var", "any", "all", "argmax", "argmin"});
    Json keys = {{"keepdim", dice_.chance(55)}};
    if (op == "var") keys["correction"] = dice_.below(2);
    if (op.starts_with("arg") || dice_.chance(60)) {
      if (dice_.chance(92)) keys["dim"] = spelt(axis(x_.rank()));
    } else {
      for (int dim : dice_.permutation(x_.rank())) {
        if (dice_.chance(60)) keys["dim"].push_back(spelt(dim));
      }
    }
    const DraftValue whole = x_;
    apply(op, keys);
    if (keys["keepdim"] && dice_.chance(50))
      draft_.node(dice_.pick({"sub", "mul", "div"}), Json::array({whole.name, x_.name}));
  }

  void reshape() {
    Shape shape = x_.shape();
    for (int changes = dice_.between(1, 3); changes > 0; --changes) {
      const int dim = axis(static_cast<int>(shape.size())), kind = dice_.below(10);
      if (shape.empty() || kind == 0) {
        shape.insert(shape.begin() + dice_.below(shape.size() + 1), 1);
      } else if (kind < 4 && dim > 0) {
        shape[dim - 1] = shape[dim - 1] * shape[dim];
        shape.erase(shape.begin() + dim);
      } else if (kind < 6 && dim > 0) {
        std::swap(shape[dim - 1], shape[dim]);
      } else {
        const Size factor = dice_.chance(50) ? draft_.random_size(dice_) : Size(dice_.pick({2, 2, 3, 4}));
        const auto rest = factor == 0 ? std::nullopt : shape[dim].divide_exactly(factor);
        if (!rest) continue;
        shape[dim] = *rest;
        shape.insert(shape.begin() + dim + dice_.below(2), factor);
      }
    }
    apply("reshape", {{"shape", shape_json(shape)}});
  }

  void expand() {
    Shape shape = x_.shape();
    const int dim = dice_.below(shape.size() + 1);
    shape.insert(shape.begin() + dim, 1);
    apply("reshape", {{"shape", shape_json(shape)}});
    shape[dim] = draft_.random_size(dice_);
    apply("expand", {{"shape", shape_json(shape)}});
  }

  void permute() {
    if (x_.rank() < 2) bad_input("nothing to permute");
    const DraftValue before = x_;
    apply("permute", {{"dims", dice_.permutation(x_.rank())}});
    if (x_.shape() == before.shape() && dice_.chance(60))
      draft_.node("sub", Json::array({x_.name, before.name}));
  }

  void slice() {
    need_rank();
    const int dim = axis(x_.rank());
    const Size size = x_.shape()[dim], half = floor_div(size, 2);
    apply("slice", {{"dim", spelt(dim)},
                    {"start", size_json(dice_.pick<Size>({0, 0, 1, 1, 3, -2, half}))},
                    {"end", size_json(dice_.pick<Size>({size, size, size, -1, half + 1, 17}))},
                    {"step", dice_.pick({1, 1, 1, 2, 2, 3})}});
  }

  void cat() {
    need_rank();
    const int dim = axis(x_.rank());
    Json parts = Json::array({x_.name});
    for (int extra = dice_.between(1, 3); extra > 0; --extra) {
      Shape shape = x_.shape();
      shape[dim] = draft_.random_size(dice_);
      const std::string part =
          dice_.chance(40) ? draft_.node(dice_.pick({"neg", "exp", "abs"}), Json::array({x_.name})).name
                           : input(related_dtype(), shape).name;
      parts.insert(parts.begin() + dice_.below(parts.size() + 1), part);
    }
    draft_.node("cat", parts, {{"dim", spelt(dim)}});
  }

  void pad() {
    need_rank();
    std::vector<int> amounts(2 * (1 + axis(x_.rank())));
    for (int& amount : amounts) amount = dice_.pick({0, 0, 1, 1, 2, 3, 17, -1});
    apply("pad", {{"pad", amounts}, {"value", number()}});
  }

  // Valid for `size`: an input, or any integers folded into range.
  DraftValue indices(const Shape& shape, const Size& size) {
    if (size.lower() == 0) bad_input("there may be nothing to pick");
    DraftValue raw = input(dice_.pick({DType::I64, DType::I64, DType::I32}), shape);
    if (!size.constant() || dice_.chance(65)) return raw;
    return dice_.chance(50) ? draft_.node("remainder", Json::array({raw.name, size_json(size)}))
                            : draft_.node("clamp", Json::array({raw.name, 0, size_json(size - 1)}));
  }

  void index() {
    need_rank();
    const int dim = axis(x_.rank()), kind = dice_.below(10);
    Shape shape = x_.shape();
    shape[dim] = draft_.random_size(dice_);
    for (Size& size : shape) size = size.lower() > 1 && dice_.chance(15) ? size - 1 : size;
    const DraftValue picks =
        kind < 2 ? draft_.node("argmax", Json::array({x_.name}), {{"dim", dim}, {"keepdim", true}})
                 : indices(kind < 6 ? shape : Shape{shape[dim]}, x_.shape()[dim]);
    draft_.node(kind < 6 ? "gather" : "index_select", Json::array({x_.name, picks.name}),
                {{"dim", spelt(dim)}});
  }

  void matmul() {
    need_rank();
    const bool on_left = dice_.chance(70);
    const Size depth = x_.shape()[x_.rank() - (on_left || x_.rank() == 1 ? 1 : 2)];
    Shape shape{depth};
    if (dice_.chance(90)) {
      shape.insert(on_left ? shape.end() : shape.begin(), draft_.random_size(dice_));
      for (int dim = x_.rank() - 3; dim >= 0 && dice_.chance(60); --dim) {
        shape.insert(shape.begin(), dice_.chance(25) ? 1 : x_.shape()[dim]);
      }
      if (x_.rank() <= 2 && dice_.chance(15)) shape.insert(shape.begin(), draft_.random_size(dice_));
    }
    std::vector<int> swapped(x_.rank());
    for (int dim = 0; dim < x_.rank(); ++dim)
      swapped[dim] = dim + 2 < x_.rank() ? dim : 2 * x_.rank() - 3 - dim;
    const DraftValue other =
        x_.rank() >= 2 && dice_.chance(15)
            ? draft_.node("permute", Json::array({x_.name}), {{"dims", swapped}})
            : input(x_.dtype(), shape, dice_.chance(30) ? Json{{"constant", true}} : Json::object());
    draft_.node("matmul", on_left ? Json::array({x_.name, other.name}) : Json::array({other.name, x_.name}));
  }

  // The subject is the queries. Heads may share their keys, and any of several masks may hide some.
  void attend() {
    if (x_.rank() < 2 || !is_float(x_.dtype())) bad_input("these are no queries");
    const int last = x_.rank() - 1;
    Shape shape = x_.shape();
    for (Size& size : shape) size = dice_.chance(25) ? 1 : size;
    shape[last - 1] = draft_.random_size(dice_);
    shape[last] = x_.shape()[last];
    std::vector<int> swapped(x_.rank());
    std::iota(swapped.begin(), swapped.end(), 0);
    std::swap(swapped[last - 1], swapped[last]);
    const DraftValue keys =
        draft_.node("permute", Json::array({input(x_.dtype(), shape).name}), {{"dims", swapped}});
    x_ = draft_.node("matmul", Json::array({x_.name, keys.name}));
    if (dice_.chance(60)) x_ = draft_.node("mul", Json::array({x_.name, 0.25}));
    if (dice_.chance(15)) apply("tanh");
    if (dice_.chance(25)) x_ = draft_.node("add", Json::array({x_.name, partner()}));
    if (dice_.chance(60)) {
      const DraftValue shifted =
          draft_.node("add", Json::array({positions(last - 1).name, dice_.pick({0, 0, 3, -2, 20})}));
      const DraftValue seen = dice_.chance(30)
                                  ? input(DType::Bool, partner_shape())
                                  : draft_.node(dice_.pick({"le", "le", "gt"}),
                                                Json::array({positions(last).name, shifted.name}));
      x_ = draft_.node("where", Json::array({seen.name, x_.name, dice_.pick<Json>({"-inf", "-inf", -1e4})}));
    }
    apply("softmax", {{"dim", -1}});
    if (dice_.chance(40)) shape[last] = draft_.random_size(dice_);
    draft_.node("matmul", Json::array({x_.name, input(x_.dtype(), shape).name}));
  }

  // Gives the subject a batch, channels and at least one more dimension, and returns how many of those.
  int as_image() {
    Shape shape = x_.shape();
    while (shape.size() < 3 || (shape.size() == 3 && dice_.chance(50)))
      shape.insert(dice_.chance(70) ? shape.begin() : shape.end(), 1);
    apply("reshape", {{"shape", shape_json(shape)}});
    return x_.rank() - 2;
  }

  void convolve() {
    const int dimensions = as_image();
    const Size channels = x_.shape()[1];
    const std::int64_t groups =
        dice_.chance(60) ? 1 : dice_.pick<std::int64_t>({2, channels.constant().value_or(1)});
    if (groups < 1) bad_input("there are no channels");
    const bool is_transposed = dice_.chance(20);
    const Size outputs = groups > 2 ? dice_.pick({1, 1, 2}) : dice_.pick({1, 6, 17, 32});
    Shape shape =
        is_transposed ? Shape{channels, outputs} : Shape{outputs * groups, floor_div(channels, groups)};
    for (int dim = 0; dim < dimensions; ++dim) shape.emplace_back(dice_.pick({1, 2, 3, 3, 3, 3, 5}));
    const DraftValue weight = input(x_.dtype(), shape, {{"constant", dice_.chance(60)}});
    draft_.node(fmt::format("conv{}{}d", is_transposed ? "_transpose" : "", dimensions),
                Json::array({x_.name, weight.name}),
                {{"stride", dice_.pick({1, 1, 1, 2, 3})},
                 {"padding", dice_.pick({0, 1, 1, 2})},
                 {"dilation", dice_.pick({1, 1, 1, 2})},
                 {"groups", groups}});
  }

  // As f32, from codes with a zero point and a scale, each of which may be a number.
  std::string dequantised(const DraftValue& codes, int dim, std::int64_t block, bool is_constant) {
    Shape shape{codes.shape()[dim]};
    if (block > 0) shape = codegen::with_size(codes.shape(), dim, floor_div(shape[0] - 1, block) + 1);
    const auto parameter = [&](DType dtype, const Json& number) -> Json {
      Json keys = {{"constant", is_constant}};
      // A scale is applied to a sum, which differs from scaling each term only where that overflows.
      if (is_float(dtype)) keys["range"] = {-2, 2};
      return dice_.chance(30) ? number : Json(input(dtype, shape, keys).name);
    };
    Json args = Json::array({codes.name, parameter(DType::F32, 0.03)});
    if (dice_.chance(60)) args.push_back(parameter(codes.dtype(), 7));
    return draft_.node("dequantize", args, {{"dim", dim}, {"block_size", block}}).name;
  }

  // A product or a convolution whose weights are codes, and perhaps its other operand too.
  void quantised() {
    need_rank();
    const bool is_constant = dice_.chance(75), convolves = dice_.chance(25);
    const int dimensions = convolves ? as_image() : 0;
    const std::int64_t block = convolves ? 0 : dice_.pick({0, 0, 16, 32, 48});
    apply("cast", {{"dtype", "f32"}});
    if (dice_.chance(70)) {
      const DraftValue codes = draft_.node("quantize", Json::array({x_.name, 0.02, 9}),
                                           {{"dtype", block > 0 || dice_.chance(30) ? "i8" : "u8"}});
      Json args = Json::array({codes.name, 0.02});
      if (block == 0) args.push_back(9);
      x_ = draft_.node("dequantize", args);
    }
    const Size depth = x_.shape()[convolves ? 1 : x_.rank() - 1],
               columns = dice_.pick<Size>({draft_.random_size(dice_), 24, 64});
    const bool has_nibbles = !convolves && depth.divide_exactly(2) && (block > 0 || dice_.chance(20));
    Shape shape{columns, has_nibbles ? floor_div(depth, 2) : depth};
    shape.insert(shape.end(), dimensions, dice_.pick({1, 3, 3}));
    DraftValue codes =
        input(has_nibbles || dice_.chance(30) ? DType::U8 : DType::I8, shape, {{"constant", is_constant}});
    if (has_nibbles) codes = draft_.node("unpack", Json::array({codes.name}), {{"signed", dice_.chance(30)}});
    const std::string weights = dequantised(codes, block > 0 ? 1 : 0, block, is_constant);
    if (convolves) {
      draft_.node(fmt::format("conv{}d", dimensions), Json::array({x_.name, weights}),
                  {{"stride", dice_.between(1, 2)}, {"padding", dice_.below(2)}});
    } else {
      draft_.node(
          "matmul",
          Json::array({x_.name, draft_.node("permute", Json::array({weights}), {{"dims", {1, 0}}}).name}));
    }
  }

  void pool() {
    const int dimensions = as_image();
    const std::string op = fmt::format("{}_pool{}d", dice_.pick({"max", "avg"}), dimensions);
    if (dice_.chance(15)) return apply("adaptive_" + op, {{"output_size", dice_.between(1, 4)}});
    apply(op.starts_with("max") && dice_.chance(20) ? op + "_indices" : op,
          {{"kernel_size", dice_.pick({2, 3, 3, 4, 9})},
           {"stride", dice_.between(1, 3)},
           {"padding", dice_.below(2)},
           {"ceil_mode", dice_.chance(30)}});
  }

  void line() {
    need_rank();
    const int dim = axis(x_.rank()), kind = dice_.below(10);
    if (kind < 3) return apply(dice_.pick({"cumsum", "cumprod", "logcumsumexp"}), {{"dim", spelt(dim)}});
    if (kind < 5)
      return apply(dice_.pick({"sort", "argsort"}), {{"dim", dim}, {"descending", dice_.chance(50)}});
    Shape shape = x_.shape();
    shape[dim] = draft_.random_size(dice_);
    const bool by_slices = dice_.chance(40);
    const DraftValue picks = indices(by_slices ? Shape{shape[dim]} : shape, x_.shape()[dim]);
    const DraftValue updates = input(x_.dtype(), shape);
    draft_.node(by_slices ? "index_reduce" : "scatter_reduce",
                Json::array({x_.name, picks.name, updates.name}),
                {{"dim", dim},
                 {"reduce", dice_.pick({"sum", "prod", "amax", "amin"})},
                 {"include_self", dice_.chance(60)}});
  }

  void composite() {
    const int kind = dice_.below(10);
    if (kind < 2) return apply(dice_.pick({"relu", "silu", "softplus"}));
    if (kind < 3) return apply("gelu", {{"approximate", dice_.pick({"none", "tanh"})}});
    if (kind < 7) {
      const int dim = dice_.chance(50) ? -1 : axis(x_.rank());
      return apply(dice_.pick({"softmax", "softmax", "log_softmax"}), {{"dim", dim}});
    }
    need_rank();
    const bool centred = dice_.chance(50);
    Json args = Json::array({x_.name});
    for (int count = dice_.below(centred ? 3 : 2); count > 0; --count) {
      args.push_back(input(related_dtype(), {x_.shape().back()}).name);
    }
    draft_.node(centred ? "layer_norm" : "rms_norm", args, {{"eps", 1e-5}});
  }

  GraphDraft& draft_;
  bool structural_;
  Dice dice_;
  DraftValue x_;
};

}  // namespace

RandomGraph make_random_graph(const GraphRecipe& recipe) {
  constexpr int kAttempts = 8;
  GraphDraft draft(recipe);
  Dice dice(recipe.seed + 2);
  const DType dtype = draft.random_dtype(dice);
  Shape shape(dice.pick({0, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4}));
  for (Size& size : shape) size = draft.random_size(dice);
  while (!draft.attempt([&] { draft.input(dice, dtype, shape); })) shape.pop_back();
  for (const std::uint64_t step : recipe.steps) {
    int attempt = 0;
    while (attempt < kAttempts &&
           !draft.attempt([&] { RandomStep(draft, recipe.structural, step * kAttempts + attempt).run(); }))
      ++attempt;
  }
  return draft.finish();
}

}  // namespace autotune::testing

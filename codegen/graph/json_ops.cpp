#include "codegen/graph/json_ops.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "codegen/graph/inverse_trigonometry.h"
#include "codegen/graph/json_call.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/quantisation.h"
#include "runtime/text/words.h"

namespace autotune::codegen {
namespace {

Value json_unary(const JsonCall& c) { return c.builder.unary(c.primitive, c[0]); }
Value json_binary(const JsonCall& c) { return c.builder.binary(c.primitive, c[0], c[1]); }
Value json_compare(const JsonCall& c) { return c.builder.compare(c.primitive, c[0], c[1]); }
Value json_bitwise(const JsonCall& c) { return c.builder.bitwise(c.primitive, c[0], c[1]); }

Value json_swapped(const JsonCall& c) {
  c.builder.common_shape(std::vector{c[0], c[1]});  // a clash lists the operands in the user's order
  return c.builder.compare(c.primitive, c[1], c[0]);
}

Value json_add_or_sub(const JsonCall& c) {
  if (!c.keys.has("alpha") || c.keys.at("alpha") == 1) return json_binary(c);
  const DType dtype = json_binary(c).dtype();
  const Value alpha = c.number("alpha");
  if (is_float(alpha.dtype()) && !is_float(dtype))
    bad_input("'alpha' must be an integer for integer operands");
  const Value scaled = c.builder.mul(c.builder.promote(c[1], dtype), c.builder.promote(alpha, dtype));
  return c.builder.binary(c.primitive, c.builder.promote(c[0], dtype), scaled);
}

Value json_div(const JsonCall& c) {
  if (!c.keys.has("rounding_mode")) return c.builder.div(c[0], c[1]);
  if (c.choice("rounding_mode", {"floor", "trunc"}) == "trunc") return c.builder.trunc_divide(c[0], c[1]);
  return c.builder.binary(Primitive::FloorDiv, c[0], c[1]);
}

Value json_clamp(const JsonCall& c) {
  const auto bound = [&](std::size_t i, std::string_view key) -> std::optional<Value> {
    if (c.keys.has(key) && c.optional(i)) bad_input("'{}' is given both as a key and in 'args'", key);
    return c.keys.has(key) ? c.number(key) : c.optional(i);
  };
  return c.builder.clamp(c[0], bound(1, "min"), bound(2, "max"));
}

Value json_arange(const JsonCall& c) {
  const Size start = c.size("start").value_or(0), end = c.keys.size("end");
  const std::int64_t step = c.keys.integer("step", 1);
  if (step == 0) bad_input("the step must not be 0");
  Value values = c.builder.arange(step == 1 ? end - start : 0 - floor_div(start - end, step));
  if (step != 1) values = c.builder.mul(values, step);
  if (start != 0) values = c.builder.add(values, start);
  return c.keys.has("dtype") ? c.builder.cast(values, c.keys.dtype("dtype")) : values;
}

Value json_full(const JsonCall& c) {
  const auto dtype = c.keys.has("dtype") ? std::optional(c.keys.dtype("dtype")) : std::nullopt;
  const Shape shape = c.keys.sizes("shape");
  return c.builder.full(shape, c.number("value"), dtype);
}

Value json_reduce(const JsonCall& c) {
  const Value result = c.builder.reduce(c.primitive, c.typed_operand(), c.dims(), c.keepdim());
  return c.keys.has("dtype") ? c.builder.promote(result, c.keys.dtype("dtype")) : result;
}

Value json_var(const JsonCall& c) {
  const double correction = c.keys.real("correction", c.keys.flag("unbiased", true) ? 1 : 0);
  return c.builder.var(c[0], c.dims(), c.keepdim(), correction);
}

Value json_arg_reduce(const JsonCall& c) {
  const ReducedAxes dims = c.dims();
  if (dims && dims->size() != 1) bad_input("'dim' takes one integer, not a list of {}", dims->size());
  return c.builder.arg_reduce(c.primitive, c[0], dims ? std::optional(dims->front()) : std::nullopt,
                              c.keepdim());
}

Value json_slice(const JsonCall& c) {
  const std::int64_t step = c.keys.integer("step", 1);
  if (step <= 0) bad_input("the step must be positive, not {}", step);
  return c.builder.slice(c[0], c.keys.integer("dim", 0), c.size("start"), c.size("end"), step);
}

Value json_cat(const JsonCall& c) {
  std::vector<Value> parts;
  parts.reserve(c.operands.size());
  for (std::size_t i = 0; i < c.operands.size(); ++i) parts.push_back(c[i]);
  return c.builder.cat(std::move(parts), c.keys.integer("dim", 0));
}

Value json_pad(const JsonCall& c) {
  c.choice("mode", {"constant"});
  return c.builder.pad(c[0], c.keys.sizes("pad"), c.keys.has("value") ? c.number("value") : Value(0));
}

Value json_gelu(const JsonCall& c) {
  return c.builder.gelu(c[0],
                        c.choice("approximate", {"none", "tanh"}) == "tanh" ? GeluForm::Tanh : GeluForm::Erf);
}

Value json_rms_norm(const JsonCall& c) {
  return c.builder.rms_norm(c[0], c.optional(1),
                            c.keys.has("eps") ? std::optional(c.keys.real("eps")) : std::nullopt);
}

Quantisation json_quantisation(const JsonCall& c) {
  if (!is_float(c[1].dtype())) bad_input("the scale {} must have a float dtype", c[1].describe());
  return {c[1], c.optional(2), {c.keys.integer("dim", -1), c.keys.integer("block_size", 0)}};
}

Value json_quantize(const JsonCall& c) {
  const DType dtype = c.keys.dtype("dtype");
  const std::int64_t bits = c.keys.integer("bits", 0);
  if (byte_size(dtype) > 4 || (c.keys.has("bits") && (bits < 1 || bits > 8)))
    bad_input("'dtype' may have at most 32 bits, and 'bits' must be from 1 to 8");
  return quantise(c.builder, c[0], json_quantisation(c), c[0].dtype() == DType::F64 ? DType::F64 : DType::F32,
                  {dtype, static_cast<int>(bits)});
}

Value json_dequantize(const JsonCall& c) {
  if (!is_integer(c[0].dtype())) bad_input("{} must have an integer dtype", c[0].describe());
  return dequantise(c.builder, c[0], json_quantisation(c), c[1].is_number() ? DType::F32 : c[1].dtype());
}

// clang-format off
constexpr JsonOp kJsonOps[] = {
    {"neg", 1, 1, "", json_unary, Primitive::Neg},
    {"abs", 1, 1, "", json_unary, Primitive::Abs},
    {"sign", 1, 1, "", json_unary, Primitive::Sign},
    {"sqrt", 1, 1, "", json_unary, Primitive::Sqrt},
    {"rsqrt", 1, 1, "", json_unary, Primitive::Rsqrt},
    {"reciprocal", 1, 1, "", [](const JsonCall& c) { return c.builder.reciprocal(c[0]); }},
    {"exp", 1, 1, "", json_unary, Primitive::Exp},
    {"expm1", 1, 1, "", json_unary, Primitive::Expm1},
    {"log", 1, 1, "", json_unary, Primitive::Log},
    {"log1p", 1, 1, "", json_unary, Primitive::Log1p},
    {"sin", 1, 1, "", json_unary, Primitive::Sin},
    {"cos", 1, 1, "", json_unary, Primitive::Cos},
    {"asin", 1, 1, "", [](const JsonCall& c) { return arc_sine(c.builder, c[0]); }},
    {"acos", 1, 1, "", [](const JsonCall& c) { return arc_cosine(c.builder, c[0]); }},
    {"atan", 1, 1, "", [](const JsonCall& c) { return arc_tangent(c.builder, c[0]); }},
    {"tanh", 1, 1, "", json_unary, Primitive::Tanh},
    {"erf", 1, 1, "", json_unary, Primitive::Erf},
    {"sigmoid", 1, 1, "", json_unary, Primitive::Sigmoid},
    {"floor", 1, 1, "", json_unary, Primitive::Floor},
    {"ceil", 1, 1, "", json_unary, Primitive::Ceil},
    {"round", 1, 1, "", json_unary, Primitive::Round},
    {"trunc", 1, 1, "", json_unary, Primitive::Trunc},
    {"isnan", 1, 1, "", json_unary, Primitive::IsNan},
    {"logical_not", 1, 1, "", json_unary, Primitive::Not},
    {"cast", 1, 1, "dtype", [](const JsonCall& c) { return c.builder.cast(c[0], c.keys.dtype("dtype")); }},

    {"add", 2, 2, "alpha", json_add_or_sub, Primitive::Add},
    {"sub", 2, 2, "alpha", json_add_or_sub, Primitive::Sub},
    {"mul", 2, 2, "", json_binary, Primitive::Mul},
    {"div", 2, 2, "rounding_mode", json_div},
    {"floor_divide", 2, 2, "", json_binary, Primitive::FloorDiv},
    {"remainder", 2, 2, "", json_binary, Primitive::Remainder},
    {"fmod", 2, 2, "", json_binary, Primitive::Fmod},
    {"pow", 2, 2, "", json_binary, Primitive::Pow},
    {"maximum", 2, 2, "", json_binary, Primitive::Maximum},
    {"minimum", 2, 2, "", json_binary, Primitive::Minimum},
    {"eq", 2, 2, "", json_compare, Primitive::Eq},
    {"ne", 2, 2, "", json_compare, Primitive::Ne},
    {"lt", 2, 2, "", json_compare, Primitive::Lt},
    {"le", 2, 2, "", json_compare, Primitive::Le},
    {"gt", 2, 2, "", json_swapped, Primitive::Lt},
    {"ge", 2, 2, "", json_swapped, Primitive::Le},
    {"logical_and", 2, 2, "", json_binary, Primitive::And},
    {"logical_or", 2, 2, "", json_binary, Primitive::Or},
    {"logical_xor", 2, 2, "", json_binary, Primitive::Xor},
    {"bitwise_and", 2, 2, "", json_bitwise, Primitive::And},
    {"bitwise_or", 2, 2, "", json_bitwise, Primitive::Or},
    {"bitwise_xor", 2, 2, "", json_bitwise, Primitive::Xor},
    {"bitwise_not", 1, 1, "", [](const JsonCall& c) { return c.builder.bitwise_not(c[0]); }},

    {"where", 3, 3, "", [](const JsonCall& c) { return c.builder.where(c[0], c[1], c[2]); }},
    {"clamp", 1, 3, "min max", json_clamp},
    {"arange", 0, 0, "end start step dtype", json_arange},
    {"full", 0, 0, "shape value dtype", json_full},

    {"sum", 1, 1, "dim keepdim dtype", json_reduce, Primitive::Sum},
    {"prod", 1, 1, "dim keepdim dtype", json_reduce, Primitive::Prod},
    {"amax", 1, 1, "dim keepdim", json_reduce, Primitive::Amax},
    {"amin", 1, 1, "dim keepdim", json_reduce, Primitive::Amin},
    {"mean", 1, 1, "dim keepdim dtype",
     [](const JsonCall& c) { return c.builder.mean(c.typed_operand(), c.dims(), c.keepdim()); }},
    {"any", 1, 1, "dim keepdim", [](const JsonCall& c) { return c.builder.any(c[0], c.dims(), c.keepdim()); }},
    {"all", 1, 1, "dim keepdim", [](const JsonCall& c) { return c.builder.all(c[0], c.dims(), c.keepdim()); }},
    {"var", 1, 1, "dim keepdim correction unbiased", json_var},
    {"argmax", 1, 1, "dim keepdim", json_arg_reduce, Primitive::Argmax},
    {"argmin", 1, 1, "dim keepdim", json_arg_reduce, Primitive::Argmin},

    {"reshape", 1, 1, "shape", [](const JsonCall& c) { return c.builder.reshape(c[0], c.keys.sizes("shape")); }},
    {"expand", 1, 1, "shape", [](const JsonCall& c) { return c.builder.expand(c[0], c.keys.sizes("shape")); }},
    {"permute", 1, 1, "dims", [](const JsonCall& c) { return c.builder.permute(c[0], c.keys.integers("dims")); }},
    {"slice", 1, 1, "dim start end step", json_slice},
    {"cat", 1, kMaxNodes, "dim", json_cat},
    {"pad", 1, 1, "pad value mode", json_pad},
    {"gather", 2, 2, "dim", [](const JsonCall& c) { return c.builder.gather(c[0], c.keys.integer("dim"), c[1]); }},
    {"index_select", 2, 2, "dim",
     [](const JsonCall& c) { return c.builder.index_select(c[0], c.keys.integer("dim"), c[1]); }},
    {"matmul", 2, 2, "", [](const JsonCall& c) { return c.builder.matmul(c[0], c[1]); }},

    {"quantize", 2, 3, "dtype bits dim block_size", json_quantize},
    {"dequantize", 2, 3, "dim block_size", json_dequantize},
    {"unpack", 1, 1, "bits signed",
     [](const JsonCall& c) { return unpack(c.builder, c[0], c.keys.integer("bits", 4), c.keys.flag("signed")); }},

    {"relu", 1, 1, "", [](const JsonCall& c) { return c.builder.relu(c[0]); }},
    {"silu", 1, 1, "", [](const JsonCall& c) { return c.builder.silu(c[0]); }},
    {"softplus", 1, 1, "beta threshold",
     [](const JsonCall& c) { return c.builder.softplus(c[0], c.keys.real("beta", 1), c.keys.real("threshold", 20)); }},
    {"gelu", 1, 1, "approximate", json_gelu},
    {"softmax", 1, 1, "dim dtype",
     [](const JsonCall& c) { return c.builder.softmax(c.typed_operand(), c.keys.integer("dim")); }},
    {"log_softmax", 1, 1, "dim dtype",
     [](const JsonCall& c) { return c.builder.log_softmax(c.typed_operand(), c.keys.integer("dim")); }},
    {"layer_norm", 1, 3, "eps",
     [](const JsonCall& c) { return c.builder.layer_norm(c[0], c.optional(1), c.optional(2), c.keys.real("eps", 1e-5)); }},
    {"rms_norm", 1, 2, "eps", json_rms_norm},
};

// Names from other libraries, whose spelling is no guide to ours.
constexpr std::pair<std::string_view, std::string_view> kOtherOpNames[] = {
    {"max", "maximum' or 'amax"}, {"min", "minimum' or 'amin"}, {"transpose", "permute"}, {"view", "reshape"},
    {"unsqueeze", "reshape"}, {"squeeze", "reshape"}, {"flatten", "reshape"}, {"to", "cast"}, {"clip", "clamp"},
    {"mm", "matmul"}, {"bmm", "matmul"}, {"linear", "matmul"}, {"concat", "cat"}, {"swish", "silu"},
    {"mod", "remainder"}, {"embedding", "index_select"}, {"divide", "div"}, {"multiply", "mul"},
};
// clang-format on

const JsonOp& find_json_op(std::string_view op) {
  const std::string name = ascii_lower(op);
  const std::array tables{std::span<const JsonOp>(kJsonOps), json_window_ops(), json_line_ops()};
  for (const std::span<const JsonOp> table : tables) {
    if (const auto found = std::ranges::find(table, name, &JsonOp::name); found != table.end()) return *found;
  }
  for (const auto& [other, ours] : kOtherOpNames) {
    if (other == name) bad_input("unknown op {}; did you mean '{}'?", quote_name(op), ours);
  }
  // "LayerNorm" and "LogSoftmax" differ from our names in letter case alone, as people see it.
  std::vector<std::string_view> names;
  for (const std::span<const JsonOp> table : tables) {
    for (const JsonOp& known : table) {
      std::string joined(known.name);
      std::erase(joined, '_');
      if (joined == name && name != op) return known;
      names.push_back(known.name);
    }
  }
  if (const std::string hint = did_you_mean(op, names); !hint.empty())
    bad_input("unknown op {}{}", quote_name(op), hint);
  std::ranges::sort(names);
  bad_input("unknown op {}; spell it with these: {}", quote_name(op), fmt::join(names, ", "));
}

}  // namespace

Value JsonCall::number(std::string_view key) const {
  if (auto value = json_number(keys.at(key))) return *value;
  if (keys.at(key).is_string()) return keys.size(key);
  bad_input("'{}' takes a number, not {}", key, describe_json(keys.at(key)));
}

std::optional<Value> json_number(const nlohmann::ordered_json& value) {
  if (value.is_boolean()) return value.get<bool>();
  const bool too_large = value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX;
  if (value.is_number_float() || too_large) return value.get<double>();
  if (value.is_number()) return value.get<std::int64_t>();
  if (value.is_string()) return non_finite_number(value.get_ref<const std::string&>());
  return std::nullopt;
}

Value build_json_op(GraphBuilder& builder, std::string_view op, const JsonOperands& operands,
                    const JsonFields& node) {
  const JsonOp& known = find_json_op(op);
  node.allow_only(fmt::format("{} name op args", known.keys));
  if (operands.size() < known.fewest_operands || operands.size() > known.most_operands) {
    const std::string range =
        known.most_operands == known.fewest_operands ? "" : fmt::format(" to {}", known.most_operands);
    const std::string rest = known.keys.empty() ? "" : fmt::format("; its keys are: {}", known.keys);
    bad_input("it takes {}{} operand{} in 'args', not {}{}", known.fewest_operands, range,
              known.most_operands == 1 ? "" : "s", operands.size(), rest);
  }
  return known.build({builder, operands, node, known.primitive});
}

}  // namespace autotune::codegen

// Scans, scatters and sorts in a JSON graph.

#include "codegen/graph/json_call.h"

namespace autotune::codegen {
namespace {

Value json_scan(const JsonCall& c) {
  const Value x = c.typed_operand();
  const bool widens = !is_float(x.dtype()) && !c.keys.has("dtype") && c.primitive != Primitive::Logcumsumexp;
  return c.builder.scan(c.primitive, widens ? c.builder.promote(x, DType::I64) : x, c.keys.integer("dim"));
}

Value scatter_by_name(const JsonCall& c, const Value& index) {
  GraphBuilder& b = c.builder;
  const std::int64_t dim = c.keys.integer("dim");
  c.keys.text("reduce");
  const std::string how = c.choice("reduce", {"sum", "prod", "mean", "amax", "amin"});
  const Primitive op = how == "prod"   ? Primitive::ScatterMul
                       : how == "amax" ? Primitive::ScatterMax
                       : how == "amin" ? Primitive::ScatterMin
                                       : Primitive::ScatterAdd;
  const bool includes_self = c.keys.flag("include_self", true);
  // Any one of an element's updates is as good a start for an extreme as an identity is.
  const Value neutral = op == Primitive::ScatterAdd   ? Value(0)
                        : op == Primitive::ScatterMul ? Value(1)
                                                      : c[2];
  const Value start = includes_self ? c[0] : b.scatter(Primitive::Scatter, c[0], dim, index, neutral);
  Value result = b.scatter(op, start, dim, index, c[2]);
  if (how != "mean") return result;
  const Value own = b.full(c[0].shape(), includes_self ? 1 : 0, DType::I64);
  const Value count = b.clamp(b.scatter(Primitive::ScatterAdd, own, dim, index, 1), 1, {});
  return b.promote(b.binary(is_float(result.dtype()) ? Primitive::Div : Primitive::FloorDiv, result, count),
                   result.dtype());
}

// An index of whole slices, as one of their elements.
Value index_of_slices(const JsonCall& c) {
  const int dim = resolve_dim(c[0], c.keys.integer("dim"));
  if (c[0].rank() == 0) return c[1];
  const Size count = element_count(c[1].shape());
  const Shape shape = with_size(c[0].shape(), dim, count);
  if (c[1].rank() > 1 || !(c[2].is_number() || c[2].shape() == shape)) {
    bad_input("{} must have one dimension, and {} a slice of {} for each of its elements", c[1].describe(),
              c[2].describe(), c[0].describe());
  }
  return c.builder.expand(c.builder.reshape(c[1], with_size(Shape(shape.size(), 1), dim, count)), shape);
}

Value json_scatter(const JsonCall& c) {
  return c.builder.scatter(c.primitive, c[0], c.keys.integer("dim"), c[1], c[2]);
}

Value json_index_update(const JsonCall& c) {
  return c.builder.scatter(c.primitive, c[0], c.keys.integer("dim"), index_of_slices(c), c[2]);
}

Value json_argsort(const JsonCall& c) {
  return c.builder.argsort(c[0], c.keys.integer("dim", -1), c.keys.flag("descending"));
}

Value json_topk_indices(const JsonCall& c) {
  return c.builder.argsort(c[0], c.keys.integer("dim", -1), c.keys.flag("largest", true), c.keys.size("k"));
}

template <Value (*kPositions)(const JsonCall&)>
Value json_sorted_values(const JsonCall& c) {
  return c.builder.gather(c[0], c.keys.integer("dim", -1), kPositions(c));
}

// clang-format off
constexpr JsonOp kLineOps[] = {
    {"cumsum", 1, 1, "dim dtype", json_scan, Primitive::Cumsum},
    {"cumprod", 1, 1, "dim dtype", json_scan, Primitive::Cumprod},
    {"logcumsumexp", 1, 1, "dim", json_scan, Primitive::Logcumsumexp},
    {"scatter", 3, 3, "dim", json_scatter, Primitive::Scatter},
    {"scatter_add", 3, 3, "dim", json_scatter, Primitive::ScatterAdd},
    {"scatter_reduce", 3, 3, "dim reduce include_self", [](const JsonCall& c) { return scatter_by_name(c, c[1]); }},
    {"index_copy", 3, 3, "dim", json_index_update, Primitive::Scatter},
    {"index_add", 3, 3, "dim", json_index_update, Primitive::ScatterAdd},
    {"index_reduce", 3, 3, "dim reduce include_self", [](const JsonCall& c) { return scatter_by_name(c, index_of_slices(c)); }},
    {"argsort", 1, 1, "dim descending stable", json_argsort},
    {"sort", 1, 1, "dim descending stable", json_sorted_values<json_argsort>},
    {"topk_indices", 1, 1, "k dim largest sorted", json_topk_indices},
    {"topk", 1, 1, "k dim largest sorted", json_sorted_values<json_topk_indices>},
};
// clang-format on

}  // namespace

std::span<const JsonOp> json_line_ops() { return kLineOps; }

}  // namespace autotune::codegen

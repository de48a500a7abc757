// Scans, scatters and top-k.

#include "driver/onnx/ops.h"
#include "runtime/base/error.h"

namespace autotune::driver::onnx {
namespace {

// Each result is a masked sum of its own, which fuses with its neighbours and can be known as a shape.
Value short_running_sum(Call& c, const Value& x, int axis) {
  Value own = along_axis(c, c.b.arange(x.shape()[axis]), axis, x.rank() + 1);
  Value other = along_axis(c, c.b.arange(x.shape()[axis]), axis + 1, x.rank() + 1);
  if (c.flag("reverse")) std::swap(own, other);
  const Value counts = c.flag("exclusive") ? c.b.lt(other, own) : c.b.ge(own, other);
  Shape spread = x.shape();
  spread.insert(spread.begin() + axis, 1);
  return c.b.promote(
      c.b.reduce(Primitive::Sum, c.b.where(counts, c.b.reshape(x, spread), false), Axes{axis + 1}),
      x.dtype());
}

template <Primitive kOp>
Results scan_op(Call& c) {
  constexpr std::int64_t kLongestShortSum = 32;
  const Axes axes = c.known_integers(1);
  if (axes.size() != 1) bad_input("{} must hold one axis", c[1].describe());
  const int axis = resolve_axis(c[0], axes[0]);
  const Size length = c[0].shape()[axis];
  if (kOp == Primitive::Cumsum && (length.upper() <= kLongestShortSum || !c.b.has_mends()))
    return short_running_sum(c, c[0], axis);

  const auto in_order = [&](const Value& x) {
    return c.flag("reverse") ? c.b.slice(x, axis, {}, {}, -1) : x;
  };
  Value x = in_order(c[0]);
  if (c.flag("exclusive")) {
    const Value start = c.b.full(with_size(x.shape(), axis, 1), kOp == Primitive::Cumsum ? 0 : 1, x.dtype());
    x = c.b.slice(c.b.cat({start, x}, axis), axis, 0, length);
  }
  return in_order(c.b.scan(kOp, x, axis));
}

Primitive scatter_primitive(Call& c) {
  const std::string how = c.choice("reduction", {"none", "add", "mul", "max", "min"});
  return how == "add"   ? Primitive::ScatterAdd
         : how == "mul" ? Primitive::ScatterMul
         : how == "max" ? Primitive::ScatterMax
         : how == "min" ? Primitive::ScatterMin
                        : Primitive::Scatter;
}

Results scatter_elements_op(Call& c) {
  const int axis = resolve_axis(c[0], c.integer("axis", 0));
  if (c[1].shape() != c[2].shape())
    bad_input("{} and {} must have one shape", c[1].describe(), c[2].describe());
  return c.b.scatter(scatter_primitive(c), c[0], axis, from_front(c, c[1], c[0].shape()[axis]), c[2]);
}

Results scatter_nd_op(Call& c) {
  const Value &x = c[0], &index = c[1];
  require_rank(index, 1, kAnyNumber);
  const std::int64_t depth = index.shape().back().constant().value_or(0);
  if (depth < 1 || depth > x.rank()) bad_input("{} cannot index {}", index.describe(), x.describe());
  const Shape sizes = sizes_of(x, 0, static_cast<int>(depth));
  const Value table = flatten_at(c, x, static_cast<int>(depth));
  const Shape shape{element_count(sizes_of(index, 0, index.rank() - 1)), table.shape()[1]};
  const Value rows = c.b.expand(c.b.reshape(offset_of_coordinates(c, index, sizes), {shape[0], 1}), shape);
  return c.b.reshape(c.b.scatter(scatter_primitive(c), table, 0, rows, c.b.reshape(c[2], shape)), x.shape());
}

Results tensor_scatter_op(Call& c) {
  const Value &cache = c[0], &update = c[1];
  require_rank(update, cache.rank(), cache.rank());
  const int axis = resolve_axis(cache, c.integer("axis", -2));
  Value index = along_axis(c, c.b.arange(update.shape()[axis]), axis, cache.rank());
  if (c.has_input(2)) index = c.b.add(index, along_axis(c, c[2], 0, cache.rank()));
  if (c.choice("mode", {"linear", "circular"}) == "circular")
    index = c.b.binary(Primitive::Remainder, index, cache.shape()[axis]);
  return c.b.scatter(Primitive::Scatter, cache, axis, c.b.expand(index, update.shape()), update);
}

Results top_k_op(Call& c) {
  c.ignore({"sorted"});
  const int axis = resolve_axis(c[0], c.integer("axis", -1));
  const Shape k = c.sizes_from("k", 1).value_or(Shape());
  if (k.size() != 1) bad_input("'k' must be one integer");
  const Value positions = c.b.argsort(c[0], axis, c.flag("largest", true), k[0]);
  return std::vector{c.b.gather(c[0], axis, positions), positions};
}

constexpr OpEntry kLineOps[] = {
    {"CumSum", 2, scan_op<Primitive::Cumsum>},
    {"CumProd", 2, scan_op<Primitive::Cumprod>},
    {"LogCumSumExp", 1,
     [](Call& c) -> Results {
       return c.b.scan(Primitive::Logcumsumexp, c[0], resolve_axis(c[0], c.integer("axis", 0)));
     }},
    {"Scatter", 3, scatter_elements_op},
    {"ScatterElements", 3, scatter_elements_op},
    {"ScatterND", 3, scatter_nd_op},
    {"TensorScatter", 3, tensor_scatter_op},
    {"TopK", 2, top_k_op},
};

}  // namespace

std::span<const OpEntry> line_ops() { return kLineOps; }

}  // namespace autotune::driver::onnx

#include "codegen/graph/inverse_trigonometry.h"

#include <numbers>

namespace autotune::codegen {

Value arc_tangent(GraphBuilder& b, const Value& x) {
  const Value size = b.unary(Primitive::Abs, is_float(x.dtype()) ? x : b.promote(x, DType::F32));
  // The angle is taken from the nearest of 0, 45 and 90 degrees, which leaves a tangent below 0.42.
  const Value is_steep = b.gt(size, std::numbers::sqrt2 + 1), is_flat = b.lt(size, std::numbers::sqrt2 - 1);
  const Value t = b.div(b.where(is_flat, size, b.where(is_steep, -1, b.sub(size, 1))),
                        b.where(is_flat, 1, b.where(is_steep, size, b.add(size, 1))));
  const Value square = b.mul(t, t);
  const int terms = size.dtype() == DType::F64 ? 20 : 9;
  Value series = b.full({}, 0, size.dtype());
  for (int k = terms; k >= 1; --k) series = b.mul(b.sub(1.0 / (2 * k + 1), series), square);
  const Value rest = b.sub(t, b.mul(t, series));
  const Value angle = b.where(
      is_flat, rest, b.where(is_steep, b.add(rest, std::numbers::pi / 2), b.add(rest, std::numbers::pi / 4)));
  return b.where(b.lt(x, 0), b.unary(Primitive::Neg, angle), b.where(b.gt(x, 0), angle, x));
}

Value arc_sine(GraphBuilder& b, const Value& x) {
  return arc_tangent(b, b.div(x, b.unary(Primitive::Sqrt, b.mul(b.sub(1.0, x), b.add(1.0, x)))));
}

Value arc_cosine(GraphBuilder& b, const Value& x) {
  return b.mul(arc_tangent(b, b.unary(Primitive::Sqrt, b.div(b.sub(1.0, x), b.add(1.0, x)))), 2);
}

}  // namespace autotune::codegen

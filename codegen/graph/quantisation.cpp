#include "codegen/graph/quantisation.h"

#include "codegen/graph/elements.h"
#include "runtime/base/error.h"

namespace autotune::codegen {

Value spread_parameter(GraphBuilder& b, const Value& x, const Value& parameter, Granularity granularity,
                       DType dtype) {
  const Value typed = b.promote(parameter, dtype);
  const Size count = element_count(parameter.shape());
  if (granularity.block < 0) bad_input("the size of a block must not be negative");
  if (count == 1 && (granularity.block == 0 || parameter.rank() != x.rank())) return b.reshape(typed, {});
  if (x.rank() == 0) bad_input("{} must be one number for {}", parameter.describe(), x.describe());
  const int dim = resolve_dim(x, granularity.dim);
  const Size& size = x.shape()[dim];
  if (granularity.block == 0) {
    if (count != size) {
      bad_input("{} must have one element, or one for each of the {} along dim {} of {}",
                parameter.describe(), size.str(), dim, x.describe());
    }
    return b.reshape(typed, with_size(Shape(x.rank(), 1), dim, count));
  }
  const Shape blocks = with_size(x.shape(), dim, floor_div(size - 1, granularity.block) + 1);
  // Symbols are compared when the op is called.
  const bool is_open =
      parameter.rank() == x.rank() && !(size.constant() && parameter.shape()[dim].constant());
  if (parameter.shape() != (is_open ? with_size(blocks, dim, parameter.shape()[dim]) : blocks)) {
    bad_input("{} must have the shape {}, for blocks of {} along dim {} of {}", parameter.describe(),
              shape_text(blocks), granularity.block, dim, x.describe());
  }
  if (count == 1 && !(is_open && b.has_mends())) return b.reshape(typed, {});
  return b.index_select(typed, dim, b.binary(Primitive::FloorDiv, b.arange(size), granularity.block));
}

Value saturate(GraphBuilder& b, const Value& x, CodeType type) {
  if (!is_integer(type.dtype)) bad_input("codes must have an integer dtype, not {}", dtype_name(type.dtype));
  auto [lowest, highest] = finite_limits(type.dtype);
  if (type.bits > 0) {
    lowest = is_unsigned(type.dtype) ? 0 : -(1 << (type.bits - 1));
    highest = lowest + (1 << type.bits) - 1;
  }
  // The ends of a wider range are not f32 values.
  const DType working = byte_size(type.dtype) > 2 && b.has_mends() ? DType::F64 : compute_type(x.dtype());
  return b.cast(b.clamp(b.promote(x, working), lowest, highest), type.dtype);
}

Value quantise(GraphBuilder& b, const Value& x, const Quantisation& how, DType working, CodeType type) {
  const auto spread = [&](const Value& parameter) {
    return spread_parameter(b, x, parameter, how.granularity, working);
  };
  const Value ratio = b.cast(b.div(b.cast(x, working), spread(how.scale)), working);
  const Value steps = b.unary(Primitive::Round, ratio);
  return saturate(b, how.zero_point ? b.add(steps, spread(*how.zero_point)) : steps, type);
}

Value dequantise(GraphBuilder& b, const Value& codes, const Quantisation& how, DType dtype) {
  const auto spread = [&](const Value& parameter) {
    return spread_parameter(b, codes, parameter, how.granularity, dtype);
  };
  const Value steps = b.promote(codes, dtype);
  return b.mul(how.zero_point ? b.sub(steps, spread(*how.zero_point)) : steps, spread(how.scale));
}

Value unpack(GraphBuilder& b, const Value& bytes, std::int64_t bits, bool is_signed) {
  if (bits != 2 && bits != 4 && bits != 8) bad_input("codes have 2, 4 or 8 bits, not {}", bits);
  if (bytes.dtype() != DType::U8 || bytes.rank() == 0)
    bad_input("packed codes must be u8 with at least one dimension, not {}", bytes.describe());
  Value codes = bytes;
  for (int half = 4; half >= bits; half /= 2) {
    Shape column = codes.shape();
    column.push_back(1);
    const Value both = b.reshape(codes, column);
    const Value picked = b.where(b.lt(b.arange(2), 1), both, b.binary(Primitive::FloorDiv, both, 1 << half));
    codes = b.reshape(b.bitwise(Primitive::And, picked, (1 << half) - 1),
                      with_size(codes.shape(), codes.rank() - 1, codes.shape().back() * 2));
  }
  if (!is_signed || bits == 8) return is_signed ? b.promote(codes, DType::I8) : codes;
  const int sign = 1 << (bits - 1);
  return b.sub(b.promote(b.bitwise(Primitive::Xor, codes, sign), DType::I8), sign);
}

}  // namespace autotune::codegen

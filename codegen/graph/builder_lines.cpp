// Scans, scatters and sorts.

#include <algorithm>

#include "codegen/graph/builder.h"
#include "runtime/base/error.h"

namespace autotune::codegen {

Value GraphBuilder::scan(Primitive op, const Value& x, std::int64_t dim) {
  const int axis = resolve_dim(x, dim);
  if (op == Primitive::Logcumsumexp ? !is_float(x.dtype()) : x.dtype() == DType::Bool)
    bad_input("{} has no {}; cast it first", x.describe(), primitive_name(op));
  const Value line = x.rank() == 0 ? reshape(x, {1}) : x;
  return reshape(emit({.op = op, .shape = line.shape(), .args = {line.node_}, .dims = {axis}}, line.dtype()),
                 x.shape());
}

Value GraphBuilder::scatter(Primitive op, const Value& x, std::int64_t dim, const Value& index,
                            const Value& updates) {
  const int axis = resolve_dim(x, dim);
  if (!is_integer(index.dtype()))
    bad_input("the index into {} must have an integer dtype, but it is {}", x.describe(), index.describe());
  if (!updates.is_number() && updates.dtype() != x.dtype())
    bad_input("{} and its updates, {}, must have the same dtype", x.describe(), updates.describe());
  const auto as_line = [&](const Value& value) { return value.rank() == 0 ? reshape(value, {1}) : value; };
  const Value target = as_line(x), picks = as_line(promote(index, DType::I64));
  Value source = updates.is_number() ? full(picks.shape(), updates, x.dtype()) : as_line(updates);
  if (picks.rank() != target.rank() || source.rank() != target.rank()) {
    bad_input("{}, its index, {}, and its updates, {}, must have the same rank", x.describe(),
              index.describe(), updates.describe());
  }
  for (int other = 0; other < target.rank(); ++other) {
    const Size& size = picks.shape()[other];
    if (!always_at_most(size, source.shape()[other]) ||
        (other != axis && !always_at_most(size, target.shape()[other]))) {
      bad_input("the index {} must not be larger than {} or {} at dim {}", index.describe(), x.describe(),
                updates.describe(), other);
    }
    source = narrow(source, other, 0, size, 1);
  }
  // Lines that the index does not reach stay as they are.
  for (int other = 0; other < target.rank(); ++other) {
    const Size &size = picks.shape()[other], &whole = target.shape()[other];
    if (other == axis || size == whole) continue;
    return cat({scatter(op, narrow(target, other, 0, size, 1), axis, picks, source),
                narrow(target, other, size, whole - size, 1)},
               other);
  }
  if (x.dtype() == DType::Bool && op != Primitive::Scatter) {
    const bool is_or = op == Primitive::ScatterAdd || op == Primitive::ScatterMax;
    return promote(scatter(is_or ? Primitive::ScatterMax : Primitive::ScatterMin, promote(x, DType::U8), dim,
                           picks, promote(source, DType::U8)),
                   DType::Bool);
  }
  Node node{
      .op = op, .shape = target.shape(), .args = {target.node_, picks.node_, source.node_}, .dims = {axis}};
  return reshape(emit(std::move(node), target.dtype()), x.shape());
}

Value GraphBuilder::argsort(const Value& x, std::int64_t dim, bool descending,
                            const std::optional<Size>& count) {
  const int axis = resolve_dim(x, dim);
  const Size length = x.rank() == 0 ? 1 : x.shape()[axis], kept = count.value_or(length);
  if (!fits_in(0, kept) || !fits_in(kept, length))
    bad_input("{} elements cannot be taken from dim {} of {}", kept.str(), dim, x.describe());
  if (x.rank() == 0) return full({}, 0, DType::I64);
  const Value keys = transpose(x.dtype() == DType::Bool ? promote(x, DType::U8) : as_stored(x), axis, -1);
  Node node{.op = descending ? Primitive::ArgsortDown : Primitive::ArgsortUp,
            .shape = with_size(keys.shape(), x.rank() - 1, least(kept, length)),
            .args = {keys.node_},
            .dims = {x.rank() - 1}};
  return transpose(emit(std::move(node), DType::I64), axis, -1);
}

}  // namespace autotune::codegen

// Layout, indexing and products.
#include <algorithm>
#include <numeric>

#include "codegen/graph/builder.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/size_facts.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

void require_dimensions(const Value& x) {
  if (x.rank() == 0) bad_input("{} must have at least one dimension", x.describe());
}

void require_index(const Value& x, const Value& index) {
  if (is_integer(index.dtype())) return;
  bad_input("the index into {} must have an integer dtype, but it is {}", x.describe(), index.describe());
}

Shape with_matrix(Shape batch, const Size& rows, const Size& columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

}  // namespace

Shape sizes_of(const Value& x, int begin, int end) {
  return {x.shape().begin() + begin, x.shape().begin() + end};
}

Shape with_size(Shape shape, int dim, const Size& size) {
  shape[dim] = size;
  return shape;
}

std::vector<std::int64_t> dim_range(std::int64_t begin, std::int64_t end) {
  std::vector<std::int64_t> dims(std::max<std::int64_t>(end - begin, 0));
  std::iota(dims.begin(), dims.end(), begin);
  return dims;
}

Size GraphBuilder::least(const Size& a, const Size& b) const {
  return always_at_most(a, b) ? a : always_at_most(b, a) ? b : min(a, b);
}

Size GraphBuilder::greatest(const Size& a, const Size& b) const {
  return always_at_most(b, a) ? a : always_at_most(a, b) ? b : max(a, b);
}

Value GraphBuilder::reshape(const Value& x, Shape shape) {
  if (shape.size() > kMaxRank) bad_input("rank {} is above the limit of {}", shape.size(), kMaxRank);
  const Size count = element_count(x.shape());
  if (std::ranges::count(shape, Size(-1)) > 1)
    bad_input("the shape {} has more than one -1", shape_text(shape));
  if (const auto open = std::ranges::find(shape, Size(-1)); open != shape.end()) {
    const Size known = element_count(with_size(shape, static_cast<int>(open - shape.begin()), 1));
    const auto rest = known == 0 ? std::nullopt : count.divide_exactly(known);
    if (!rest) {
      if (known != 0) are_equal(count, known * floor_div(count, known));
      bad_input("{} cannot take the shape {}: no one size for the -1 makes {} elements", x.describe(),
                shape_text(shape), count.str());
    }
    *open = *rest;
  }
  check_sizes(shape);
  if (const Size wanted = element_count(shape);
      wanted != count && !(always_at_most(wanted, count) && always_at_most(count, wanted)) &&
      !are_equal(count, wanted)) {
    bad_input("{} has {} elements, so it cannot take the shape {}, which has {}", x.describe(), count.str(),
              shape_text(shape), wanted.str());
  }
  const Value from = tensor(x);
  return emit({.op = Primitive::Reshape, .shape = std::move(shape), .args = {from.node_}}, from.dtype());
}

Value GraphBuilder::expand(const Value& x, Shape shape) {
  const int added = static_cast<int>(shape.size()) - x.rank();
  if (added < 0)
    bad_input("{} cannot expand to {}, which has fewer dimensions", x.describe(), shape_text(shape));
  Shape aligned(added, 1);
  for (const Size& size : x.shape()) {
    Size& wanted = shape[aligned.size()];
    if (wanted == -1) wanted = size;
    if (size != 1 && !are_equal(wanted, size, true)) {
      bad_input("{} cannot expand to {}: only a size of 1 can change", x.describe(), shape_text(shape));
    }
    aligned.push_back(size);
  }
  check_sizes(shape);
  const Value from = reshape(x, std::move(aligned));
  return emit({.op = Primitive::Expand, .shape = std::move(shape), .args = {from.node_}}, from.dtype());
}

Value GraphBuilder::permute(const Value& x, const std::vector<std::int64_t>& dims) {
  if (dims.size() != x.rank()) {
    bad_input("{} has {} dimensions, but the permutation lists {}", x.describe(), x.rank(), dims.size());
  }
  const Value from = tensor(x);
  Node node{.op = Primitive::Permute, .args = {from.node_}};
  for (const std::int64_t given : dims) {
    const int dim = resolve_dim(x, given);
    if (std::ranges::count(node.dims, dim) > 0) bad_input("dim {} of {} is listed twice", dim, x.describe());
    node.dims.push_back(dim);
    node.shape.push_back(x.shape()[dim]);
  }
  return emit(std::move(node), from.dtype());
}

Value GraphBuilder::transpose(const Value& x, std::int64_t first, std::int64_t second) {
  std::vector<std::int64_t> dims(std::max(x.rank(), 1));
  std::iota(dims.begin(), dims.end(), 0);
  std::swap(dims[resolve_dim(x, first)], dims[resolve_dim(x, second)]);
  dims.resize(x.rank());
  return permute(x, dims);
}

Value GraphBuilder::narrow(const Value& x, int dim, const Size& start, const Size& length,
                           std::int64_t step) {
  return emit({.op = Primitive::Slice,
               .shape = with_size(x.shape(), dim, length),
               .args = {x.node_},
               .size = start,
               .step = step,
               .dims = {dim}},
              x.dtype());
}

Value GraphBuilder::slice(const Value& x, std::int64_t dim, const std::optional<Size>& start,
                          const std::optional<Size>& end, std::int64_t step) {
  require_dimensions(x);
  if (step == 0) bad_input("the step must not be 0");
  const int axis = resolve_dim(x, dim);
  const Size& size = x.shape()[axis];
  // Exporters write "to the end" as a 64-bit extreme. Past this, all bounds and steps mean the same.
  const std::int64_t beyond = std::min(size.upper(), kMaxSymbolicTensorBytes) + 1;
  step = std::clamp(step, -beyond, beyond);
  const Size lowest = step > 0 ? 0 : -1, highest = size + lowest;
  const auto position = [&](Size bound) {
    if (const auto fixed = bound.constant()) bound = std::clamp(*fixed, -beyond, beyond);
    const Size from_end = always_at_most(0, bound) ? 0 : least(greatest(0 - bound, 0), 1);
    return least(greatest(bound + from_end * size, lowest), highest);
  };
  const Size first = start ? position(*start) : step > 0 ? lowest : highest;
  const Size stop = end ? position(*end) : step > 0 ? highest : lowest;
  const Size distance = greatest(step > 0 ? stop - first : first - stop, 0);
  const std::int64_t stride = std::abs(step);
  return narrow(x, axis, first, floor_div(distance + (stride - 1), stride), step);
}

Value GraphBuilder::cat(std::vector<Value> parts, std::int64_t dim) {
  if (parts.empty()) bad_input("there is nothing to join");
  std::ranges::for_each(parts, require_dimensions);
  const DType dtype = result_type(parts);
  // PyTorch lets a tensor of the shape [0] stand beside any shape.
  std::erase_if(parts, [](const Value& part) { return part.shape() == Shape{0}; });
  if (parts.empty()) return full({0}, 0, dtype);

  const Value& first = parts[0];
  const int axis = resolve_dim(first, dim);
  Node node{.op = Primitive::Cat, .shape = with_size(first.shape(), axis, 0), .dims = {axis}};
  Size total = 0;
  for (const Value& part : parts) {
    const auto is_same = [&](const Size& a, const Size& b) { return are_equal(a, b); };
    if (part.rank() != first.rank() ||
        !std::ranges::equal(node.shape, with_size(part.shape(), axis, 0), is_same)) {
      bad_input("{} and {} cannot be joined along dim {}: their other sizes must be equal", first.describe(),
                part.describe(), dim);
    }
    total = total + part.shape()[axis];
    node.args.push_back(promote(part, dtype).node_);
  }
  node.shape[axis] = total;
  return emit(std::move(node), dtype);
}

Value GraphBuilder::pad(const Value& x, const Shape& amounts, const Value& number) {
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * x.shape().size()) {
    bad_input("the padding {} must have two amounts for each padded dimension of {}", shape_text(amounts),
              x.describe());
  }
  if (number.rank() != 0) bad_input("the value to pad with must be a number, not {}", number.describe());
  Value result = tensor(x);
  const Value filler = fitting(number, result.dtype());
  for (int pair = 0; 2 * pair < amounts.size(); ++pair) {
    const int dim = x.rank() - 1 - pair;
    const Size &before = amounts[2 * pair], &after = amounts[2 * pair + 1];
    const Size start = 0 - least(before, 0), length = x.shape()[dim] - start + least(after, 0);
    if (at_most(0, length, symbols()) == Holds::NotAlways) {
      bad_input("the padding {} crops more than there is of dim {} of {}", shape_text(amounts), dim,
                x.describe());
    }
    const Value kept = narrow(result, dim, start, length, 1);
    const auto border = [&](const Size& amount) {
      return expand(filler, with_size(kept.shape(), dim, greatest(amount, 0)));
    };
    result = cat({border(before), kept, border(after)}, dim);
  }
  return result;
}

Value GraphBuilder::window(const Value& x, std::int64_t dim, const Size& size, std::int64_t step,
                           std::int64_t dilation) {
  require_dimensions(x);
  const int axis = resolve_dim(x, dim);
  if (step < 1 || dilation < 1 || size.lower() < 1) bad_input("a window's size and steps must be positive");
  const Size &length = x.shape()[axis], span = (size - 1) * dilation + 1;
  if (!fits_in(span, length))
    bad_input("a window of {} does not fit dim {} of {}", span.str(), dim, x.describe());
  // Where no bound can prove that it fits, the result is empty if it does not.
  const Size count = unnested_floor_div(length - span, step) + 1;
  Shape shape = with_size(x.shape(), axis, always_at_most(span, length) ? count : max(count, 0));
  shape.push_back(size);
  if (size == 1) return reshape(narrow(x, axis, 0, shape[axis], step), shape);
  return emit({.op = Primitive::Window,
               .shape = std::move(shape),
               .args = {x.node_},
               .integer = dilation,
               .step = step,
               .dims = {axis}},
              x.dtype());
}

Value GraphBuilder::gather(const Value& x, std::int64_t dim, const Value& index) {
  require_index(x, index);
  const int axis = resolve_dim(x, dim);
  if (std::max(x.rank(), 1) != std::max(index.rank(), 1)) {
    bad_input("{} and its index, {}, must have the same rank", x.describe(), index.describe());
  }
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis || always_at_most(index.shape()[other], x.shape()[other]) ||
        are_equal(x.shape()[other], index.shape()[other]))
      continue;
    bad_input("the index {} must not be larger than {} at dim {}", index.describe(), x.describe(), other);
  }
  const Value values = x.rank() == 0 ? reshape(x, {1}) : x;
  const Value picks = promote(index.rank() == 0 ? reshape(index, {1}) : index, DType::I64);
  Node node{
      .op = Primitive::Gather, .shape = picks.shape(), .args = {values.node_, picks.node_}, .dims = {axis}};
  return reshape(emit(std::move(node), values.dtype()), index.shape());
}

Value GraphBuilder::index_select(const Value& x, std::int64_t dim, const Value& index) {
  require_index(x, index);
  const int axis = resolve_dim(x, dim);
  if (index.rank() > 1) {
    bad_input("the index into {} must have one dimension, but it is {}", x.describe(), index.describe());
  }
  if (x.rank() == 0) return gather(x, dim, reshape(index, {}));
  const Size count = element_count(index.shape());
  const Value aligned = reshape(promote(index, DType::I64), with_size(Shape(x.rank(), 1), axis, count));
  return gather(x, dim, expand(aligned, with_size(x.shape(), axis, count)));
}

Value GraphBuilder::matmul(const Value& a, const Value& b) {
  const auto refuse = [&](const std::string& cause) {
    bad_input("{} and {} cannot be multiplied: {}", a.describe(), b.describe(), cause);
  };
  if (a.rank() == 0 || b.rank() == 0) refuse("each needs at least one dimension");
  if (a.dtype() != b.dtype()) refuse("their dtypes differ; cast one of them");
  if (a.dtype() == DType::Bool) refuse("they are bool; cast them");
  if (a.dtype() == DType::U64)
    return promote(matmul(promote(a, DType::I64), promote(b, DType::I64)), DType::U64);
  const Shape left = a.rank() == 1 ? Shape{1, a.shape()[0]} : a.shape();
  const Shape right = b.rank() == 1 ? Shape{b.shape()[0], 1} : b.shape();
  const Size &rows = left.end()[-2], &inner = left.back(), &columns = right.back();
  if (!are_equal(inner, right.end()[-2])) {
    refuse(fmt::format("their inner sizes are {} and {}", inner.str(), right.end()[-2].str()));
  }
  Shape batch(std::max(left.size(), right.size()) - 2, 1);
  for (const Shape* operand : {&left, &right}) {
    for (std::size_t i = 0; i + 2 < operand->size(); ++i) {
      const Size& size = (*operand)[i];
      Size& common = batch[batch.size() + 2 - operand->size() + i];
      if (common == 1) common = size;
      if (size != 1 && !are_equal(common, size, true)) refuse("their batch sizes do not broadcast");
    }
  }
  const Value lhs = expand(reshape(rounded(a), left), with_matrix(batch, rows, inner));
  const Value rhs = expand(reshape(rounded(b), right), with_matrix(batch, inner, columns));
  const Value product = emit(
      {.op = Primitive::Matmul, .shape = with_matrix(batch, rows, columns), .args = {lhs.node_, rhs.node_}},
      a.dtype());
  if (a.rank() > 1) batch.push_back(rows);
  if (b.rank() > 1) batch.push_back(columns);
  return reshape(product, batch);
}

}  // namespace autotune::codegen

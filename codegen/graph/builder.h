// Builds a Graph from ops that mean what the PyTorch functions of the same names mean.
#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "codegen/graph/graph.h"
#include "codegen/graph/node_table.h"

namespace autotune::codegen {

// A tensor of one builder, or a plain number. As in Python, a number does not widen the tensor that it meets.
class Value {
 public:
  Value(double number) : dtype_(DType::F64), real_(number) {}
  Value(Size number) : dtype_(DType::I64), integer_(std::move(number)) {}
  template <std::integral Integer>
  Value(Integer number)
      : dtype_(std::same_as<Integer, bool> ? DType::Bool : DType::I64),
        integer_(static_cast<std::int64_t>(number)) {}

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  bool is_number() const { return node_ < 0; }

  // The same value, under the name that messages call it by.
  Value named(std::string name) const;
  std::string describe() const;  // 'x' (f32[4, 3])

 private:
  friend class GraphBuilder;
  friend class KnownValues;
  Value(NodeId node, DType dtype, Shape shape) : node_(node), dtype_(dtype), shape_(std::move(shape)) {}

  NodeId node_ = -1;
  DType dtype_;
  Shape shape_;
  double real_ = 0;
  Size integer_;
  std::string name_;
};

struct InputOptions {
  std::optional<Shape> strides;
  bool constant = false;
  std::optional<SampleRange> range;
};

struct OutputOptions {
  std::optional<Shape> strides;
  std::optional<std::string> into;  // the input to write over
};

struct UnequalSizes {
  Size a, b;
  bool may_broadcast = false;  // so that either could be 1 instead
};

// Dimensions, which may count from the end; none at all stands for every one.
using ReducedAxes = std::optional<std::vector<std::int64_t>>;

enum class GeluForm { Erf, Tanh };

// PyTorch's type promotion: tensors outrank tensors of rank 0, which outrank numbers.
DType result_type(std::span<const Value> operands);

// A dimension of `value` as an index from the front. Throws BadInput.
int resolve_dim(const Value& value, std::int64_t dim);

// The sizes of dimensions [begin, end).
Shape sizes_of(const Value& x, int begin, int end);
Shape with_size(Shape shape, int dim, const Size& size);
// begin, begin + 1... up to but without end.
std::vector<std::int64_t> dim_range(std::int64_t begin, std::int64_t end);

// Every method throws BadInput for operands that do not fit, and names them.
class GraphBuilder {
 public:
  explicit GraphBuilder(std::string name = {}, Expansions expansions = Expansions::Current)
      : nodes_(expansions) {
    graph_.name = std::move(name);
  }

  // Whatever changes an expansion of the first release must ask this.
  bool has_mends() const { return nodes_.has_mends(); }

  Size symbol(const Symbol& symbol);
  std::span<const Symbol> symbols() const { return graph_.signature.symbols; }
  Value input(const std::string& name, DType dtype, const Shape& shape, const InputOptions& options = {});
  // Data that the op brings with it. A tensor whose elements are all equal becomes a constant, not an input.
  Value embed(const std::string& name, std::shared_ptr<const Tensor> tensor);
  void output(const std::string& name, const Value& value, const OutputOptions& options = {});
  // Labels the nodes that are made from now on.
  void set_label(std::string label) { label_ = std::move(label); }
  // Drops whatever no output needs, except callers' inputs. The result does not depend on the order in which
  // values were made. The builder is spent afterwards.
  Graph finish();

  Value arange(const Size& end);
  Value full(const Shape& shape, const Value& number, std::optional<DType> dtype = {});

  // `op` is Neg, Abs, Sign, Sqrt to Trunc, IsNan or Not.
  Value unary(Primitive op, const Value& x);
  // `op` is Add to Xor. Div is true division. Its comparisons are for the insides of composites, and see all
  // the precision that a value has.
  Value binary(Primitive op, const Value& a, const Value& b);
  Value add(const Value& a, const Value& b) { return binary(Primitive::Add, a, b); }
  Value sub(const Value& a, const Value& b) { return binary(Primitive::Sub, a, b); }
  Value mul(const Value& a, const Value& b) { return binary(Primitive::Mul, a, b); }
  Value div(const Value& a, const Value& b) { return binary(Primitive::Div, a, b); }
  Value lt(const Value& a, const Value& b) { return binary(Primitive::Lt, a, b); }
  Value gt(const Value& a, const Value& b) { return binary(Primitive::Lt, b, a); }
  Value ge(const Value& a, const Value& b) { return binary(Primitive::Le, b, a); }
  // `op` is Eq to Le, as a user means it: 16-bit operands are compared as they would be stored.
  Value compare(Primitive op, const Value& a, const Value& b);
  // `op` is And, Or or Xor, on each bit of integers or on bools.
  Value bitwise(Primitive op, const Value& a, const Value& b);
  Value bitwise_not(const Value& x);
  Value trunc_divide(const Value& a, const Value& b);
  Value reciprocal(const Value& x);
  Value where(const Value& condition, const Value& a, const Value& b);
  Value clamp(const Value& x, const std::optional<Value>& low, const std::optional<Value>& high);
  Value cast(const Value& x, DType dtype);
  // Like cast, but f16 and bf16 keep the precision of f32, as they do between ops.
  Value promote(const Value& x, DType dtype);
  // `x` as an output would hold it. An op whose result jumps reads this, so that it agrees with that output.
  Value as_stored(const Value& x);

  // `op` is Sum, Prod, Amax or Amin.
  Value reduce(Primitive op, const Value& x, const ReducedAxes& dims = {}, bool keepdim = false);
  // A sum that keeps the dtype, so integers wrap.
  Value wrapping_sum(const Value& x, const ReducedAxes& dims);
  Value any(const Value& x, const ReducedAxes& dims = {}, bool keepdim = false);
  Value all(const Value& x, const ReducedAxes& dims = {}, bool keepdim = false);
  Value mean(const Value& x, const ReducedAxes& dims = {}, bool keepdim = false);
  Value var(const Value& x, const ReducedAxes& dims = {}, bool keepdim = false, double correction = 1);
  // `op` is Argmax or Argmin.
  Value arg_reduce(Primitive op, const Value& x, std::optional<std::int64_t> dim = {}, bool keepdim = false);

  Value reshape(const Value& x, Shape shape);
  Value expand(const Value& x, Shape shape);
  Value permute(const Value& x, const std::vector<std::int64_t>& dims);
  Value transpose(const Value& x, std::int64_t first, std::int64_t second);
  // Python's x[start:end:step] along one dimension; the step may be negative.
  Value slice(const Value& x, std::int64_t dim, const std::optional<Size>& start,
              const std::optional<Size>& end, std::int64_t step = 1);
  Value cat(std::vector<Value> parts, std::int64_t dim = 0);
  // Amounts before and after, from the last dimension backwards. A negative one crops.
  Value pad(const Value& x, const Shape& amounts, const Value& number = 0);
  // PyTorch's `unfold`, with a dilation.
  Value window(const Value& x, std::int64_t dim, const Size& size, std::int64_t step,
               std::int64_t dilation = 1);
  Value gather(const Value& x, std::int64_t dim, const Value& index);
  Value index_select(const Value& x, std::int64_t dim, const Value& index);
  Value matmul(const Value& a, const Value& b);

  // `op` is Cumsum to Logcumsumexp. Integers keep their type.
  Value scan(Primitive op, const Value& x, std::int64_t dim);
  // `op` is Scatter to ScatterMin. The updates may be a number, or larger than the index.
  Value scatter(Primitive op, const Value& x, std::int64_t dim, const Value& index, const Value& updates);
  // The positions of the first `count` elements in sorted order, or of all.
  Value argsort(const Value& x, std::int64_t dim, bool descending, const std::optional<Size>& count = {});

  Value relu(const Value& x);
  Value silu(const Value& x);
  Value softplus(const Value& x, double beta = 1, double threshold = 20);
  Value gelu(const Value& x, GeluForm form = GeluForm::Erf);
  Value softmax(const Value& x, std::int64_t dim);
  Value log_softmax(const Value& x, std::int64_t dim);
  // Both are over the last dimension.
  Value layer_norm(const Value& x, const std::optional<Value>& weight = {},
                   const std::optional<Value>& bias = {}, double eps = 1e-5);
  Value rms_norm(const Value& x, const std::optional<Value>& weight = {}, std::optional<double> eps = {});

  // The shape that the operands broadcast to.
  Shape common_shape(std::span<const Value> operands) const;
  // Whether a <= b over the symbols' whole ranges.
  bool always_at_most(const Size& a, const Size& b) const;
  // Whether a <= b wherever that can be told. If not, it keeps b - a, for a reader that can narrow a range.
  bool fits_in(const Size& a, const Size& b);
  const std::optional<Size>& unmet_margin() const { return unmet_margin_; }
  // Whether a and b are the same. If not, it keeps them, for a reader that can relate its symbols.
  bool are_equal(const Size& a, const Size& b, bool may_broadcast = false) const;
  const std::optional<UnequalSizes>& unequal_sizes() const { return unequal_sizes_; }
  void forget_unmet_sizes() {
    unmet_margin_.reset();
    unequal_sizes_.reset();
  }
  Size least(const Size& a, const Size& b) const;
  Size greatest(const Size& a, const Size& b) const;

 private:
  friend class KnownValues;

  Value emit(Node node, DType dtype);
  Value tensor(const Value& x);  // a number becomes a tensor of rank 0
  Value fitting(const Value& x, DType dtype);
  Value rounded(const Value& x);
  Value pointwise(Primitive op, DType dtype, std::vector<Value> operands);
  Value on_bools(Primitive op, const Value& a, const Value& b);
  Value power(const Value& base, const Value& exponent);
  Value reduce_over(Primitive op, const Value& x, const std::vector<int>& dims, bool keepdim);
  Value reduce_truth(Primitive op, const Value& x, const ReducedAxes& dims, bool keepdim);
  Value narrow(const Value& x, int dim, const Size& start, const Size& length, std::int64_t step);
  Value shift_by_maximum(const Value& x, std::int64_t dim);
  Value norm_parameter(const Value& x, const Value& parameter);
  void check_sizes(const Shape& shape) const;
  Shape checked_strides(const Shape& shape, DType dtype, const std::optional<Shape>& strides) const;
  void check_into(TensorSpec& output, const Value& value, const OutputOptions& options);
  void settle_inputs();

  Graph graph_;
  NodeTable nodes_;
  std::vector<NodeId> results_;
  std::map<std::string, int> input_index_;
  std::set<std::string> output_names_;
  std::string label_;
  std::optional<Size> unmet_margin_;
  mutable std::optional<UnequalSizes> unequal_sizes_;
};

}  // namespace autotune::codegen

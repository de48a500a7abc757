#include "codegen/reference/lines.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "codegen/reference/pointwise.h"
#include "codegen/reference/reductions.h"
#include "runtime/base/error.h"

namespace autotune::codegen::reference {
namespace {

// An uncertain index or rank is followed to this many places; past that, the result may be anything.
constexpr std::int64_t kMostPlaces = 256;

// Joins two elements as a pointwise op does.
class Combiner {
 public:
  Combiner(Primitive line, DType dtype, bool exact)
      : node_{.op = line_combiner(line), .dtype = dtype, .args = {0, 1}}, precision_(dtype, exact) {}

  Cell operator()(Cell a, Cell b) const {
    Cell result{};
    const Operands operands{node_.dtype, &a, &b, nullptr, {}};
    if (is_float(node_.dtype)) {
      apply_real(node_, operands, precision_, {&result, 1});
    } else {
      apply_whole(node_, operands, {&result, 1});
    }
    return result;
  }

 private:
  Node node_;
  Precision precision_;
};

Real log_add_exp(Real a, Real b, bool exact) {
  if (a.may_be_nan() || b.may_be_nan()) return nan_result(a, b);
  const auto bound = [&](double x, double y, double side) {
    const double top = std::max(x, y);
    if (std::isinf(top)) return top;
    const double rise = std::log1p(std::exp(-std::fabs(x - y)));
    return top + rise + (exact || rise == 0 ? 0 : side * 8 * DBL_EPSILON * (std::fabs(top) + rise));
  };
  return {bound(a.low, b.low, -1), bound(a.high, b.high, 1)};
}

Cells scan_line(Primitive op, DType dtype, Cells line, bool exact) {
  const Combiner combine(op, is_float(dtype) ? DType::F64 : dtype, exact);
  for (std::size_t i = 1; i < line.size(); ++i) {
    line[i] = op == Primitive::Logcumsumexp ? Cell{.real = log_add_exp(line[i - 1].real, line[i].real, exact)}
                                            : combine(line[i - 1], line[i]);
  }
  for (Cell& cell : line) {
    if (is_float(dtype) && !cell.real.may_be_nan()) cell.real = Precision(dtype, exact).rounded(cell.real);
  }
  return line;
}

Cells scatter_line(const Node& node, Cells line, const Cells& indices, const Cells& updates, bool exact) {
  const Combiner combine(node.op, node.dtype, exact);
  const std::int64_t size = std::ssize(line);
  bool is_lost = false;
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const Whole index = indices[i].whole;
    if (index.high < 0 || index.low >= size)
      fail(ErrorKind::WorkFailed, "index {} is out of range for size {} in '{}'", index.low, size,
           node.label);
    const std::int64_t first = std::max<std::int64_t>(index.low, 0), last = std::min(index.high, size - 1);
    is_lost |= last - first >= kMostPlaces;
    for (std::int64_t at = first; at <= last && !is_lost; ++at) {
      const Cell updated = node.op == Primitive::Scatter ? updates[i] : combine(line[at], updates[i]);
      line[at] = first == last ? updated : hull(node.dtype, line[at], updated);
    }
  }
  return is_lost ? Cells(line.size(), any_value(node.dtype)) : line;
}

// Each rank gets the span of the positions whose elements can have it.
Cells sort_line(bool descending, DType dtype, const Cells& line, std::int64_t length) {
  using Key = std::pair<std::int64_t, std::int64_t>;  // lower comes first, and then the position decides
  std::vector<Key> earliest, latest;
  for (std::int64_t at = 0; at < std::ssize(line); ++at) {
    const Whole order = order_of(line[at], is_float(dtype));
    earliest.emplace_back(descending ? ~order.high : order.low, at);
    latest.emplace_back(descending ? ~order.low : order.high, at);
  }
  std::vector<Key> by_earliest = earliest, by_latest = latest;
  std::ranges::sort(by_earliest);
  std::ranges::sort(by_latest);

  const Whole anywhere{0, std::ssize(line) - 1};
  Cells ranks(length, {.whole = {anywhere.high, 0}});
  for (std::int64_t at = 0; at < std::ssize(line); ++at) {
    const std::int64_t first = std::ranges::lower_bound(by_latest, earliest[at]) - by_latest.begin();
    const std::int64_t end = std::min<std::int64_t>(
        std::ranges::upper_bound(by_earliest, latest[at]) - by_earliest.begin(), length);
    if (end - first > kMostPlaces) return Cells(length, {.whole = anywhere});
    for (std::int64_t rank = first; rank < end; ++rank) ranks[rank].whole = hull(ranks[rank].whole, {at, at});
  }
  return ranks;
}

}  // namespace

Cells compute_line(const Node& node, DType dtype, std::span<const Cells> operands, std::int64_t length,
                   bool exact) {
  if (is_scan(node.op)) return scan_line(node.op, dtype, operands[0], exact);
  if (is_scatter(node.op)) return scatter_line(node, operands[0], operands[1], operands[2], exact);
  return sort_line(node.op == Primitive::ArgsortDown, dtype, operands[0], length);
}

}  // namespace autotune::codegen::reference

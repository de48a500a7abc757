#include "codegen/reference/matrix_product.h"

#include <cstring>
#include <numeric>

#include "codegen/reference/product_noise.h"
#include "codegen/reference/reductions.h"
#include "codegen/reference/summation.h"

namespace autotune::codegen::reference {
namespace {

constexpr std::int64_t kLanes = 4, kTileRows = 4, kTileColumns = 3;
constexpr std::int64_t kRowPanelElements = 64 << 10;    // stays in L2
constexpr std::int64_t kColumnPanelElements = 4 << 20;  // bounds the memory

// What the error bound needs to know of a row of the left operand, or a column of the right.
struct LineSummary {
  double norm = 0;         // of the centres
  double radius_norm = 0;  // of their distances to the ends
  double spread_norm = 0;  // of their noise
  double repeats = 0;      // the share of the centres that occur more than once
  bool nan = false, anything = false, negative = false, has_zero = false;
};

// Where the lines lie in an operand.
struct LineLayout {
  std::int64_t first, count, line_stride, element_stride;
};

// T is double, or std::uint64_t for integers, which wrap.
template <typename T>
struct Panel {
  std::int64_t pitch = 0;  // the depth, padded with zeros
  std::vector<T> centres;
  std::vector<LineSummary> lines;
  std::vector<Noise> noise;  // line by line, unpadded; empty if there is none
  ScaledLines scaled;        // made once the other operand has noise

  std::int64_t count() const { return static_cast<std::int64_t>(lines.size()); }
  // A tile that hangs over the edge repeats the last line.
  const T* line(std::int64_t index) const { return centres.data() + std::min(index, count() - 1) * pitch; }
};

// The norms are still squared afterwards.
void take(const Chunk& chunk, std::size_t i, double& centre, LineSummary& line) {
  const Real x = chunk.cells[i].real;
  centre = x.is_point() ? x.low : x.low / 2 + x.high / 2;
  if (const double spread = chunk.spread(i); spread != 0) {
    if (x.is_finite()) centre = chunk.centre(i);
    line.spread_norm += spread * spread;
  }
  const double radius = std::max(x.high - centre, centre - x.low);
  line.norm += centre * centre;
  line.radius_norm += radius * radius;
  line.nan |= x.is_nan();
  line.anything |= x.may_be_nan();
  line.negative |= x.low < 0;
  line.has_zero |= x.has_zero();
}

void take(const Chunk& chunk, std::size_t i, std::uint64_t& centre, LineSummary& line) {
  const Cell cell = chunk.cells[i];
  centre = cell.whole.low;
  const auto value = static_cast<double>(cell.whole.low);
  const auto radius = static_cast<double>(cell.whole.high - centre);
  line.norm += value * value;
  line.radius_norm += radius * radius;
}

template <typename T>
void load_panel(const std::function<Chunk(Positions)>& operand, const LineLayout& layout, std::int64_t depth,
                Panel<T>& panel) {
  // Square-ish blocks read well whichever way the operand lies in memory.
  constexpr std::int64_t kLines = 16, kSteps = 64;
  panel.pitch = (depth + kLanes - 1) / kLanes * kLanes;
  panel.centres.resize(layout.count * panel.pitch);
  panel.lines.assign(layout.count, {});
  panel.noise.clear();
  panel.scaled = {};
  Extents positions;
  for (std::int64_t first = 0; first < layout.count; first += kLines) {
    const std::int64_t last = std::min(first + kLines, layout.count);
    for (std::int64_t start = 0; start < depth; start += kSteps) {
      const std::int64_t steps = std::min(kSteps, depth - start);
      positions.resize((last - first) * steps);
      for (std::int64_t line = first, i = 0; line < last; ++line) {
        for (std::int64_t k = start; k < start + steps; ++k) {
          positions[i++] = layout.first + line * layout.line_stride + k * layout.element_stride;
        }
      }
      const Chunk chunk = operand(positions);
      if (!chunk.noise.empty()) panel.noise.resize(layout.count * depth);
      for (std::int64_t line = first, i = 0; line < last; ++line) {
        LineSummary summary = panel.lines[line];
        T* centres = panel.centres.data() + line * panel.pitch + start;
        if (!chunk.noise.empty()) std::copy_n(&chunk.noise[i], steps, &panel.noise[line * depth + start]);
        for (std::int64_t k = 0; k < steps; ++k) take(chunk, i++, centres[k], summary);
        panel.lines[line] = summary;
      }
    }
  }
  RepeatFinder finder;
  for (std::int64_t line = 0; line < layout.count; ++line) {
    LineSummary& summary = panel.lines[line];
    summary.norm = std::sqrt(summary.norm);
    summary.radius_norm = std::sqrt(summary.radius_norm);
    summary.spread_norm = std::sqrt(summary.spread_norm);
    if constexpr (std::is_floating_point_v<T>) {
      std::int64_t repeats = 0;
      const T* centres = panel.line(line);
      for (std::int64_t k = 0; k < depth; ++k)
        repeats += finder.seen(centres[k]) || (k > 0 && centres[k] == centres[k - 1]);
      summary.repeats = static_cast<double>(repeats) / static_cast<double>(std::max<std::int64_t>(depth, 1));
    }
  }
}

// Writes the dot product of each row with each column, row-major.
template <typename T>
[[gnu::always_inline]] inline void dot_tiles(const Panel<T>& rows, const Panel<T>& columns, T* dots) {
  using Vector [[gnu::vector_size(kLanes * sizeof(T))]] = T;
  for (std::int64_t column = 0; column < columns.count(); column += kTileColumns) {
    for (std::int64_t row = 0; row < rows.count(); row += kTileRows) {
      Vector sums[kTileRows][kTileColumns] = {};
      const T *left[kTileRows], *right[kTileColumns];
      for (int i = 0; i < kTileRows; ++i) left[i] = rows.line(row + i);
      for (int j = 0; j < kTileColumns; ++j) right[j] = columns.line(column + j);
      for (std::int64_t k = 0; k < rows.pitch; k += kLanes) {
#pragma GCC unroll 4
        for (int i = 0; i < kTileRows; ++i) {
#pragma GCC unroll 3
          for (int j = 0; j < kTileColumns; ++j) {
            Vector a, b;
            std::memcpy(&a, left[i] + k, sizeof a);
            std::memcpy(&b, right[j] + k, sizeof b);
            sums[i][j] += a * b;
          }
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kTileRows; ++i) {
#pragma GCC unroll 3
        for (int j = 0; j < kTileColumns; ++j) {
          if (row + i >= rows.count() || column + j >= columns.count()) continue;
          const Vector sum = sums[i][j];
          dots[(row + i) * columns.count() + column + j] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        }
      }
    }
  }
}

#ifdef __x86_64__
template <typename T>
[[gnu::target("avx2,fma")]] void dot_tiles_avx2(const Panel<T>& rows, const Panel<T>& columns, T* dots) {
  dot_tiles(rows, columns, dots);
}
#endif

template <typename T>
void dot_products(const Panel<T>& rows, const Panel<T>& columns, T* dots) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return dot_tiles_avx2(rows, columns, dots);
#endif
  dot_tiles(rows, columns, dots);
}

// By Cauchy and Schwarz, how far the operands' own uncertainty can move a dot product.
double inherited_error(const LineSummary& a, const LineSummary& b) {
  return a.radius_norm * (b.norm + b.radius_norm) + a.norm * b.radius_norm;
}

// What a dot product may lose by itself.
double dot_rounding(const ProductProblem& problem, double dot, const LineSummary& a, const LineSummary& b) {
  const Precision precision = problem.precision;
  const auto depth = static_cast<double>(problem.depth);
  const double inherited = inherited_error(a, b), total = a.norm * b.norm + inherited;
  const double net = std::fabs(dot) + inherited;
  // Dot instructions flush denormal operands and results; in f64, the squares behind a norm underflow.
  const double unseen = precision.single() ? precision.least_normal() : std::sqrt(precision.least_normal());
  return total * precision.unit() +
         sum_error({depth, (total + net) / 2, net, total * std::min(a.repeats, b.repeats)}, precision) +
         depth * (2 * precision.least_normal() + unseen * (a.norm + b.norm));
}

// Nothing where an infinity or an overflow is in reach, which norms cannot describe.
std::optional<Cell> bound_dot(const ProductProblem& problem, double dot, const LineSummary& a,
                              const LineSummary& b) {
  if (problem.may_skip_zeros && a.has_zero && !a.nan && !std::isfinite(b.norm))
    return Cell{.real = kAnything};
  if (a.anything || b.anything) return Cell{.real = a.nan || b.nan ? kOnlyNan : kAnything};
  const double inherited = inherited_error(a, b);
  if (!(a.norm * b.norm + inherited < problem.precision.greatest() / 2)) return std::nullopt;
  const double error = inherited + dot_rounding(problem, dot, a, b);
  return Cell{.real = {a.negative || b.negative ? dot - error : std::max(dot - error, 0.0), dot + error}};
}

std::optional<Cell> bound_dot(const ProductProblem& problem, std::uint64_t dot, const LineSummary& a,
                              const LineSummary& b) {
  const double error = std::ceil(inherited_error(a, b) * (1 + 0x1p-20));
  if (error > 0x1p62) return Cell{.whole = whole_range(problem.dtype)};
  const auto reach = static_cast<std::int64_t>(error);
  return Cell{.whole = wrap(problem.dtype, Int128{dot} - reach, Int128{dot} + reach)};
}

Cell dot_term_by_term(const ProductProblem& problem, std::int64_t left_first, std::int64_t right_first) {
  constexpr std::int64_t kSteps = 1024;
  const auto sum = make_chain_sum(problem.depth, problem.precision);
  for (std::int64_t start = 0; start < problem.depth; start += kSteps) {
    Extents left, right;
    for (std::int64_t k = start; k < std::min(start + kSteps, problem.depth); ++k) {
      left.push_back(left_first + k);
      right.push_back(right_first + k * problem.columns);
    }
    Cells terms = problem.left(left).cells;
    const Cells factors = problem.right(right).cells;
    for (std::size_t k = 0; k < terms.size(); ++k) {
      terms[k].real = problem.precision.within(multiply(terms[k].real, factors[k].real), 1);
    }
    sum->add(terms);
  }
  return sum->finish();
}

// Adds what the lines of `noisy` bring to their dot products with those of `other`.
void carry_panel(const Panel<double>& noisy, std::int64_t noisy_stride, Panel<double>& other,
                 std::int64_t other_stride, std::int64_t depth, NoiseSum* sums) {
  if (noisy.noise.empty()) return;
  for (std::int64_t j = std::ssize(other.scaled.scales); j < other.count(); ++j)
    other.scaled.append({other.line(j), static_cast<std::size_t>(depth)}, other.lines[j].norm);
  for (std::int64_t i = 0; i < noisy.count(); ++i)
    carry_noise(std::span(noisy.noise).subspan(i * depth, depth), other.scaled, sums + i * noisy_stride,
                other_stride);
}

// The errors that each dot product inherits, row-major; none if neither operand has noise.
void inherit_noise(Panel<double>& rows, Panel<double>& columns, std::int64_t depth,
                   std::vector<NoiseSum>& sums) {
  sums.assign(rows.noise.empty() && columns.noise.empty() ? 0 : rows.count() * columns.count(), {});
  carry_panel(rows, columns.count(), columns, 1, depth, sums.data());
  carry_panel(columns, 1, rows, columns.count(), depth, sums.data());
}

Noise settle_dot(const ProductProblem& problem, Real& bounds, double dot, const LineSummary& a,
                 const LineSummary& b, NoiseSum& inherited, std::int64_t position) {
  const double uncancelled = kUncancelled * (a.spread_norm * b.norm + a.norm * b.spread_norm) /
                             std::sqrt(static_cast<double>(problem.depth));
  const double fresh = dot_rounding(problem, dot, a, b) * share_of_sum_bound(problem.depth) +
                       a.spread_norm * b.spread_norm + uncancelled;
  return problem.source.settle(bounds, dot, inherited, fresh, position);
}

template <typename T>
void multiply_panels(const ProductProblem& problem, const StoreChunk& store) {
  const std::int64_t rows = problem.rows, depth = problem.depth, columns = problem.columns;
  const std::int64_t line_size = std::max<std::int64_t>(depth, 1);
  const std::int64_t row_block = std::clamp<std::int64_t>(kRowPanelElements / line_size, kTileRows, 64);
  // When all rows fit one panel, wide column panels save nothing and only leave the cache.
  const std::int64_t column_elements = rows <= row_block ? kRowPanelElements : kColumnPanelElements;
  const std::int64_t column_block = std::clamp<std::int64_t>(column_elements / line_size, 16, 4096);
  Panel<T> left, right;
  std::vector<T> dots;
  std::vector<NoiseSum> errors;
  Chunk chunk;
  for (std::int64_t batch = 0; batch < problem.batch; ++batch) {
    for (std::int64_t column = 0; column < columns; column += column_block) {
      const std::int64_t right_first = batch * depth * columns + column;
      load_panel(problem.right, {right_first, std::min(column_block, columns - column), 1, columns}, depth,
                 right);
      for (std::int64_t row = 0; row < rows; row += row_block) {
        const std::int64_t left_first = (batch * rows + row) * depth;
        if (rows > row_block || column == 0) {
          load_panel(problem.left, {left_first, std::min(row_block, rows - row), depth, 1}, depth, left);
        }
        dots.resize(left.count() * right.count());
        dot_products(left, right, dots.data());
        if constexpr (std::is_floating_point_v<T>) inherit_noise(left, right, depth, errors);
        chunk.cells.resize(right.count());
        chunk.noise.resize(errors.empty() ? 0 : right.count());
        for (std::int64_t i = 0; i < left.count(); ++i) {
          const std::int64_t first = (batch * rows + row + i) * columns + column;
          for (std::int64_t j = 0, at = i * right.count(); j < right.count(); ++j, ++at) {
            const auto cell = bound_dot(problem, dots[at], left.lines[i], right.lines[j]);
            chunk.cells[j] =
                cell ? *cell : dot_term_by_term(problem, left_first + i * depth, right_first + j);
            if (errors.empty()) continue;
            Real& bounds = chunk.cells[j].real;
            chunk.noise[j] = cell ? settle_dot(problem, bounds, static_cast<double>(dots[at]), left.lines[i],
                                               right.lines[j], errors[at], first + j)
                                  : problem.source.within(bounds, first + j);
          }
          store(first, chunk);
        }
      }
    }
  }
}

// Holds the operands of the batch that was last asked for.
class ProductOnDemand {
 public:
  explicit ProductOnDemand(ProductProblem problem) : problem_(std::move(problem)) {}

  Cells operator()(Positions positions) {
    const std::int64_t rows = problem_.rows, depth = problem_.depth, columns = problem_.columns;
    Cells cells(positions.size());
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::int64_t line = positions[i] / columns, column = positions[i] % columns;
      if (line < batch_ * rows || line >= (batch_ + 1) * rows) {
        batch_ = line / rows;
        load_panel(problem_.left, {batch_ * rows * depth, rows, depth, 1}, depth, left_);
        load_panel(problem_.right, {batch_ * depth * columns, columns, 1, columns}, depth, right_);
      }
      const std::int64_t row = line - batch_ * rows;
      const double *a = left_.line(row), *b = right_.line(column);
      const double dot = std::transform_reduce(a, a + depth, b, 0.0);
      const auto cell = bound_dot(problem_, dot, left_.lines[row], right_.lines[column]);
      cells[i] = cell ? *cell : dot_term_by_term(problem_, line * depth, batch_ * depth * columns + column);
    }
    return cells;
  }

 private:
  ProductProblem problem_;
  std::int64_t batch_ = -1;
  Panel<double> left_, right_;
};

}  // namespace

ProductElements product_on_demand(ProductProblem problem) { return ProductOnDemand(std::move(problem)); }

void multiply_rows(const ProductProblem& problem, std::int64_t batch, Positions rows,
                   const StoreChunk& store) {
  const auto in_whole = [&](std::int64_t position, std::int64_t length) {
    return (batch * problem.rows + rows[position / length]) * length + position % length;
  };
  ProductProblem some = problem;
  some.batch = 1;
  some.rows = std::ssize(rows);
  some.left = [&](Positions positions) {
    Extents moved(positions.begin(), positions.end());
    for (std::int64_t& position : moved) position = in_whole(position, problem.depth);
    return problem.left(moved);
  };
  some.right = [&](Positions positions) {
    Extents moved(positions.begin(), positions.end());
    for (std::int64_t& position : moved) position += batch * problem.depth * problem.columns;
    return problem.right(moved);
  };
  multiply_matrices(
      some, [&](std::int64_t first, const Chunk& chunk) { store(in_whole(first, problem.columns), chunk); });
}

void multiply_matrices(const ProductProblem& problem, const StoreChunk& store) {
  if (problem.batch == 0 || problem.rows == 0 || problem.columns == 0) return;
  if (is_float(problem.dtype)) {
    multiply_panels<double>(problem, store);
  } else {
    multiply_panels<std::uint64_t>(problem, store);
  }
}

}  // namespace autotune::codegen::reference

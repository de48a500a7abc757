#include <bit>
#include <numbers>
#include <optional>

#include "codegen/reference/element_types.h"
#include "codegen/reference/pointwise.h"

namespace autotune::codegen::reference {
namespace {

using Slopes = std::array<double, 2>;

// Of y, the op's result, by its operands a and b. A step has none.
std::optional<Slopes> slopes_of(Primitive op, double a, double b, double y) {
  // clang-format off
  switch (op) {
    case Primitive::Neg: return Slopes{-1};
    case Primitive::Abs: return Slopes{a < 0 ? -1.0 : 1.0};
    case Primitive::Sqrt: return Slopes{0.5 / y};
    case Primitive::Rsqrt: return Slopes{-0.5 * y / a};
    case Primitive::Exp: return Slopes{y};
    case Primitive::Expm1: return Slopes{y + 1};
    case Primitive::Log: return Slopes{1 / a};
    case Primitive::Log1p: return Slopes{1 / (1 + a)};
    case Primitive::Sin: return Slopes{std::cos(a)};
    case Primitive::Cos: return Slopes{-std::sin(a)};
    case Primitive::Tanh: return Slopes{1 - y * y};
    case Primitive::Erf: return Slopes{2 * std::numbers::inv_sqrtpi * std::exp(-a * a)};
    case Primitive::Sigmoid: return Slopes{y * (1 - y)};
    case Primitive::Add: return Slopes{1, 1};
    case Primitive::Sub: return Slopes{1, -1};
    case Primitive::Mul: return Slopes{b, a};
    case Primitive::Div: return Slopes{1 / b, -y / b};
    case Primitive::Pow: return Slopes{b * y / a, y * std::log(a)};
    case Primitive::Maximum: return a >= b ? Slopes{1, 0} : Slopes{0, 1};
    case Primitive::Minimum: return a <= b ? Slopes{1, 0} : Slopes{0, 1};
    default: return std::nullopt;
  }
  // clang-format on
}

// How far the result can leave its tangent, which spans `tangent` over the operands' bounds.
double departure(Primitive op, Real a, Real b, const Slopes& slopes, Real result, Real tangent) {
  if (op == Primitive::Add || op == Primitive::Sub || op == Primitive::Neg) return 0;
  if (op == Primitive::Abs) return std::max(0.0, slopes[0] > 0 ? -2 * a.low : 2 * a.high);
  if (op == Primitive::Maximum || op == Primitive::Minimum) {
    const bool a_is_above = (slopes[0] == 1) == (op == Primitive::Maximum);
    return std::max(0.0, a_is_above ? b.high - a.low : a.high - b.low);
  }
  return std::max(std::fabs(result.low - tangent.low), std::fabs(result.high - tangent.high));
}

class PointwiseNoise {
 public:
  PointwiseNoise(const Node& node, const NoisyOperands& operands, const NoiseSource& source,
                 Positions positions, Chunk& out)
      : node_(node),
        operands_(operands),
        source_(source),
        positions_(positions),
        out_(out),
        precision_(node.dtype, /*exact=*/false) {}

  void follow() {
    if (node_.op == Primitive::Where) return each([&](std::size_t i) { return choose(i); });
    if (is_short_rounding(node_.op)) return each([&](std::size_t i) { return round_to_16_bits(i); });
    if (node_.op == Primitive::Convert && is_float(operands_.dtype))
      return each([&](std::size_t i) {
        return keep(i, precision_.unit() * bounds(i).largest() + precision_.least());
      });
    if (!slopes_of(node_.op, 1, 1, 1)) return each([&](std::size_t i) { return restart(i); });
    const Cells at_centres = apply_to_centres();
    each([&](std::size_t i) { return along_tangent(i, at_centres[i].real); });
  }

 private:
  Real& bounds(std::size_t i) { return out_.cells[i].real; }
  const Chunk& operand(std::size_t k) const { return *operands_.chunks[std::min(k, node_.args.size() - 1)]; }
  Noise restart(std::size_t i) { return source_.within(bounds(i), positions_[i]); }
  Noise settle(std::size_t i, double centre, NoiseSum& sum, double fresh) {
    return source_.settle(bounds(i), centre, sum, fresh, positions_[i]);
  }

  template <typename Follow>
  void each(Follow noise_at) {
    for (std::size_t i = 0; i < out_.cells.size(); ++i) {
      if (!bounds(i).is_point()) out_.set_noise(i, noise_at(i));
    }
  }

  // Each result's middle is the centre, and its radius the op's own error.
  Cells apply_to_centres() const {
    const std::size_t count = out_.cells.size();
    Cells a(count), b(count), results(count);
    for (std::size_t i = 0; i < count; ++i) {
      a[i].real = {operand(0).centre(i), operand(0).centre(i)};
      b[i].real = {operand(1).centre(i), operand(1).centre(i)};
    }
    apply_real(node_, {node_.dtype, a.data(), b.data()}, precision_, results);
    return results;
  }

  Noise along_tangent(std::size_t i, Real at_centre) {
    if (!at_centre.is_finite()) return restart(i);
    const double y = at_centre.low / 2 + at_centre.high / 2;
    const Slopes slopes = *slopes_of(node_.op, operand(0).centre(i), operand(1).centre(i), y);
    double fresh = at_centre.high - y + precision_.unit() * std::fabs(y) + precision_.least_normal();
    NoiseSum sum;
    Real tangent{y, y};
    double reach = kReach;  // spreads to the ends of the bounds; after a step, a kernel is at one of them
    for (std::size_t k = 0; k < node_.args.size(); ++k) {
      if (operand(k).spread(i) == 0) continue;
      const Noise& noise = operand(k).noise[i];
      const Real x = operand(k).cells[i].real;
      sum.add(slopes[k], noise);
      reach = std::min(reach, std::max(1.0, (x.high - x.low) / 2 / noise.spread));
      // One use of a product may see it rounded, and another not.
      fresh +=
          std::fabs(slopes[k]) * (precision_.unit() * std::fabs(noise.centre) + kUncancelled * noise.spread);
      const double down = slopes[k] * (x.low - noise.centre), up = slopes[k] * (x.high - noise.centre);
      tangent = {tangent.low + std::min(down, up), tangent.high + std::max(down, up)};
    }
    fresh +=
        departure(node_.op, operand(0).cells[i].real, operand(1).cells[i].real, slopes, bounds(i), tangent) /
        reach;
    return settle(i, y, sum, fresh);
  }

  // The operand, with one more error.
  Noise keep(std::size_t i, double fresh) {
    NoiseSum sum;
    if (operand(0).spread(i) != 0) sum.add(1, operand(0).noise[i]);
    return settle(i, operand(0).centre(i), sum, fresh);
  }

  // The centre stays unrounded: measured from a rounded one, a kernel would seem to have two errors.
  Noise round_to_16_bits(std::size_t i) {
    const double x = operand(0).centre(i);
    const ShortFloat format = short_float(node_.op);
    const double nearest =
        node_.op == Primitive::RoundToF16 ? static_cast<double>(Half(x)) : static_cast<double>(BrainFloat(x));
    const double binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) & 0x7ffULL << 52);
    const double half_step = std::max(format.unit * binade, format.least / 2);
    double fresh = std::max(half_step * std::numbers::inv_sqrt3, std::fabs(nearest - x));
    if (operands_.leeway.rounds_early)
      fresh = std::max(fresh, (format.unit * std::fabs(x) + format.least) / 2);
    return keep(i, fresh);
  }

  // An uncertain choice is the mean of the two values, give or take half their difference.
  Noise choose(std::size_t i) {
    const Whole condition = operand(0).cells[i].whole;
    if (condition.is_point()) {
      const Chunk& chosen = operand(condition.low ? 1 : 2);
      return chosen.noise.empty() ? Noise{} : chosen.noise[i];
    }
    NoiseSum mean, gap;
    for (const std::size_t k : {1, 2}) {
      if (operand(k).spread(i) == 0) continue;
      mean.add(0.5, operand(k).noise[i]);
      gap.add(k == 1 ? 0.5 : -0.5, operand(k).noise[i]);
    }
    const double a = operand(1).centre(i) / 2, b = operand(2).centre(i) / 2;
    return settle(i, a + b, mean, std::fabs(a - b) + gap.around(0).spread);
  }

  const Node& node_;
  const NoisyOperands& operands_;
  const NoiseSource& source_;
  Positions positions_;
  Chunk& out_;
  Precision precision_;
};

}  // namespace

void follow_noise(const Node& node, const NoisyOperands& operands, const NoiseSource& source,
                  Positions positions, Chunk& out) {
  PointwiseNoise(node, operands, source, positions, out).follow();
}

}  // namespace autotune::codegen::reference

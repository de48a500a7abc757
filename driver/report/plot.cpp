#include "driver/report/plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "driver/core/quantity_text.h"
#include "driver/report/html.h"

namespace autotune::driver::report {
namespace {

constexpr double kWidth = 560, kHeight = 236;
constexpr double kLeft = 72, kRight = kWidth - 14, kTop = 10, kBottom = kHeight - 38;
constexpr double kMostTicks = 6;

bool is_logarithmic(const Axis& axis) { return axis.scale != Axis::Scale::Count; }

Axis with_margin(const Axis& axis) {
  if (!is_logarithmic(axis)) {
    const double margin = std::max(0.5, 0.02 * (axis.high - axis.low));
    return {axis.title, axis.scale, axis.low - margin, axis.high + margin};
  }
  const double low = std::clamp(axis.low, 1e-9, 1e18);
  const double high = std::clamp(axis.high, low, 1e18);
  const double margin = std::max(1.03, std::pow(high / low, 0.06));
  return {axis.title, axis.scale, low / margin, high * margin};
}

double share_along(const Axis& axis, double value) {
  const double share = is_logarithmic(axis) ? std::log(value / axis.low) / std::log(axis.high / axis.low)
                                            : (value - axis.low) / (axis.high - axis.low);
  return share > 0 ? std::min(share, 1.0) : 0;
}

std::vector<double> even_ticks(const Axis& axis, double least_step) {
  const double rough = std::max((axis.high - axis.low) / kMostTicks, least_step);
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  const double step = decade * (rough <= decade ? 1 : rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
  std::vector<double> ticks;
  for (auto i = static_cast<std::int64_t>(std::ceil(axis.low / step)); i * step <= axis.high; ++i)
    ticks.push_back(i * step);
  return ticks;
}

std::vector<double> ticks_of(const Axis& axis) {
  const double decades = is_logarithmic(axis) ? std::log10(axis.high / axis.low) : 0;
  if (decades < 0.9) return even_ticks(axis, is_logarithmic(axis) ? 0 : 1);
  const std::vector<double> multiples = decades < 2.2 ? std::vector<double>{1, 2, 5} : std::vector<double>{1};
  const int stride = static_cast<int>(std::ceil(decades / kMostTicks));
  std::vector<double> ticks;
  for (int power = static_cast<int>(std::floor(std::log10(axis.low))); std::pow(10, power) <= axis.high;
       power += stride) {
    for (const double multiple : multiples) {
      const double tick = multiple * std::pow(10, power);
      if (tick >= axis.low && tick <= axis.high) ticks.push_back(tick);
    }
  }
  return ticks;
}

std::string tick_text(const Axis& axis, double value) {
  return axis.scale == Axis::Scale::Time ? time_text(value) : fmt::format("{:g}", value);
}

}  // namespace

Plot::Plot(const Axis& x, const Axis& y) : x_(with_margin(x)), y_(with_margin(y)) {}

double Plot::across(double x) const { return kLeft + share_along(x_, x) * (kRight - kLeft); }
double Plot::down(double y) const { return kBottom - share_along(y_, y) * (kBottom - kTop); }

void Plot::add_key(std::string_view colour, std::string_view label) {
  legend_ += fmt::format(R"(<span><i class="{}"></i>{}</span>)", colour, escape(label));
}

void Plot::dots(const std::vector<Point>& points, std::string_view colour, std::string_view label,
                double size) {
  if (points.empty()) return;
  std::set<std::pair<long, long>> pixels;
  for (const Point& point : points) pixels.emplace(std::lround(across(point.x)), std::lround(down(point.y)));
  marks_ += fmt::format(R"(<path class="dots {}" stroke-width="{}" d=")", colour, size);
  for (const auto& [x, y] : pixels) marks_ += fmt::format("M{} {}h0", x, y);
  marks_ += "\"/>";
  add_key(colour, label);
}

void Plot::line(const std::vector<Point>& points, std::string_view colour, std::string_view label) {
  marks_ += fmt::format(R"(<polyline class="line {}" points=")", colour);
  for (const Point& point : points) marks_ += fmt::format("{:.1f},{:.1f} ", across(point.x), down(point.y));
  marks_ += "\"/>";
  add_key(colour, label);
}

void Plot::ticks_above(const std::vector<double>& xs, std::string_view colour, std::string_view label) {
  if (xs.empty()) return;
  std::set<long> pixels;
  for (const double x : xs) pixels.insert(std::lround(across(x)));
  marks_ += fmt::format(R"(<path class="line {}" d=")", colour);
  for (const long x : pixels) marks_ += fmt::format("M{} 2v7", x);
  marks_ += "\"/>";
  add_key(colour, label);
}

std::string Plot::html(std::string_view description) const {
  std::string svg = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">)", kWidth, kHeight,
                                escape(description));
  for (const double tick : ticks_of(x_)) {
    svg += fmt::format(R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}">{4}</text>)",
                       across(tick), kTop, kBottom, kBottom + 15, tick_text(x_, tick));
  }
  for (const double tick : ticks_of(y_)) {
    svg += fmt::format(
        R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text class="end" x="{3}" y="{0:.1f}" dy="4">{4}</text>)",
        down(tick), kLeft, kRight, kLeft - 6, tick_text(y_, tick));
  }
  svg += fmt::format(R"(<path class="axis" d="M{} {}V{}H{}"/>)", kLeft, kTop, kBottom, kRight);
  svg += fmt::format(R"(<text x="{}" y="{}">{}</text>)", (kLeft + kRight) / 2, kHeight - 5, escape(x_.title));
  svg += fmt::format(R"svg(<text transform="translate(11 {}) rotate(-90)">{}</text>)svg",
                     (kTop + kBottom) / 2, escape(y_.title));
  return fmt::format(R"({}{}</svg><p class="legend">{}</p>)", svg, marks_, legend_);
}

}  // namespace autotune::driver::report

#include "codegen/graph/size_facts.h"

#include <algorithm>
#include <cstdlib>

namespace autotune::codegen {
namespace {

constexpr double kMostPointsToTry = 16384;
constexpr std::size_t kMostCorners = 256;

// Each symbol at and next to the ends of its range. With many symbols, the later ones move together.
std::vector<SymbolValues> corner_points(std::span<const Symbol> symbols) {
  std::vector<SymbolValues> points(1);
  for (const Symbol& symbol : symbols) {
    const std::int64_t choices[] = {symbol.min, symbol.max, std::min(symbol.min + 1, symbol.max),
                                    std::max(symbol.max - 1, symbol.min)};
    if (const std::size_t count = points.size(); count < kMostCorners) {
      points.resize(4 * count);
      for (std::size_t i = count; i < points.size(); ++i) points[i] = points[i % count];
    }
    for (std::size_t i = 0; i < points.size(); ++i) points[i][symbol.name] = choices[4 * i / points.size()];
  }
  return points;
}

bool advance_point(SymbolValues& point, std::span<const Symbol> symbols) {
  for (const Symbol& symbol : symbols) {
    std::int64_t& value = point[symbol.name];
    if (++value <= symbol.max) return true;
    value = symbol.min;
  }
  return false;
}

// Looks for steps along the axes, not all zero, whose offsets cancel.
class CollisionSearch {
 public:
  CollisionSearch(const std::vector<std::int64_t>& shape, const std::vector<std::int64_t>& strides) {
    if (std::ranges::count(shape, 0) > 0) return;
    for (std::size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] > 1) axes_.push_back({shape[i] - 1, strides[i], 0});
    }
    std::ranges::sort(axes_, {}, &Axis::stride);
    for (std::size_t i = 1; i < axes_.size(); ++i) {
      axes_[i].inner_reach = axes_[i - 1].inner_reach + axes_[i - 1].last * axes_[i - 1].stride;
    }
  }

  bool found() {
    if (axes_.empty()) return false;
    return axes_[0].stride == 0 || cancels(static_cast<int>(axes_.size()) - 1, 0, false);
  }

 private:
  struct Axis {
    std::int64_t last, stride, inner_reach;
  };

  bool cancels(int index, std::int64_t offset, bool moved) {
    if (index < 0) return moved && offset == 0;
    const Axis& axis = axes_[index];
    const std::int64_t first = std::max(-axis.last, (offset - axis.inner_reach) / axis.stride);
    const std::int64_t last = std::min(axis.last, (offset + axis.inner_reach) / axis.stride);
    for (std::int64_t step = moved ? first : 0; step <= last; ++step) {
      if (--budget_ < 0) return true;  // too tangled to clear
      const std::int64_t left = offset - step * axis.stride;
      if (std::abs(left) <= axis.inner_reach && cancels(index - 1, left, moved || step != 0)) return true;
    }
    return false;
  }

  std::vector<Axis> axes_;
  int budget_ = 1 << 22;
};

}  // namespace

Holds at_most(const Size& a, const Size& b, std::span<const Symbol> symbols) {
  if (a.constant() && b.constant()) return *a.constant() <= *b.constant() ? Holds::Always : Holds::NotAlways;
  if (a.upper() <= b.lower()) return Holds::Always;
  if (a.lower() > b.upper()) return Holds::NotAlways;
  const Size gap = b - a;
  if (gap.lower() >= 0) return Holds::Always;

  const std::vector<Symbol> mentioned = symbols_in({gap}, symbols);
  for (const SymbolValues& corner : corner_points(mentioned)) {
    if (gap.evaluate(corner) < 0) return Holds::NotAlways;
  }
  SymbolValues point;
  double points = 1;
  for (const Symbol& symbol : mentioned) {
    point[symbol.name] = symbol.min;
    points *= static_cast<double>(symbol.max - symbol.min) + 1;
  }
  if (points > kMostPointsToTry) return Holds::Unknown;
  do {
    if (gap.evaluate(point) < 0) return Holds::NotAlways;
  } while (advance_point(point, mentioned));
  return Holds::Always;
}

std::vector<Symbol> symbols_in(const Shape& sizes, std::span<const Symbol> symbols) {
  std::vector<Symbol> found;
  for (const Size& size : sizes) {
    if (size.constant()) continue;
    size.to_source([&](const std::string& name) {
      const auto symbol = std::ranges::find(symbols, name, &Symbol::name);
      if (symbol != symbols.end() && std::ranges::count(found, name, &Symbol::name) == 0)
        found.push_back(*symbol);
      return name;
    });
  }
  return found;
}

bool may_overlap_itself(const Shape& shape, const Shape& strides, std::span<const Symbol> symbols) {
  Shape layout = shape;
  layout.insert(layout.end(), strides.begin(), strides.end());
  return std::ranges::any_of(corner_points(symbols_in(layout, symbols)), [&](const SymbolValues& point) {
    return CollisionSearch(evaluate(shape, point), evaluate(strides, point)).found();
  });
}

}  // namespace autotune::codegen

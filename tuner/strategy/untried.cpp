#include "tuner/strategy/untried.h"

#include <numeric>

namespace autotune::tuner {
namespace {

constexpr double kLargestListedSpace = 1 << 16;
constexpr int kUniformAttempts = 32;
constexpr int kRepairStepsPerKnob = 24;
constexpr int kDrawEffort = 100'000;
constexpr int kScanEffort = 2'000'000;

}  // namespace

Untried::Untried(const Space& space) : space_(space), scan_cursor_(space.knobs().size()) {
  if (space.listed() == nullptr && space.size() <= kLargestListedSpace) {
    enumerated_.emplace();
    Point point(space.knobs().size());
    do {
      if (space.allows(point)) enumerated_->push_back(point);
    } while (space.advance(point));
  }
  if (listed() != nullptr) {
    undrawn_.resize(listed()->size());
    std::iota(undrawn_.begin(), undrawn_.end(), 0);
  }
}

const std::vector<Point>* Untried::listed() const { return enumerated_ ? &*enumerated_ : space_.listed(); }

void Untried::remove(const Point& point) {
  if (taken_.insert(point).second && space_.allows(point)) allowed_taken_.push_back(point);
}

bool Untried::is_known_empty() const {
  return listed() != nullptr ? allowed_taken_.size() == listed()->size() : scanned_all_;
}

std::optional<Point> Untried::draw(Random& random) {
  if (listed() != nullptr) return draw_listed(random);
  int effort = kDrawEffort;
  if (auto point = draw_within(random, effort)) return point;
  return scan();
}

std::optional<Point> Untried::draw_within(Random& random, int& effort) {
  if (listed() != nullptr) return effort-- > 0 ? draw_listed(random) : std::nullopt;
  Point point(space_.knobs().size());
  while (effort > 0) {
    for (int attempt = 0; attempt < kUniformAttempts; ++attempt, --effort) {
      for (std::size_t k = 0; k < point.size(); ++k) point[k] = random.below(space_.knobs()[k].values.size());
      if (contains(point)) return point;
    }
    if (auto repaired = repair(point, random, effort)) return repaired;
    // Where allowed points are very rare, they are likeliest beside one another.
    if (allowed_taken_.empty()) continue;
    point = allowed_taken_[random.below(allowed_taken_.size())];
    for (std::size_t changes = 1 + random.below(3); changes > 0; --changes) mutate(space_, point, random);
    if (auto repaired = repair(point, random, effort)) return repaired;
  }
  return std::nullopt;
}

std::optional<Point> Untried::draw_listed(Random& random) {
  while (!undrawn_.empty()) {
    std::uint32_t& index = undrawn_[random.below(undrawn_.size())];
    if (!taken_.contains((*listed())[index])) return (*listed())[index];
    index = undrawn_.back();
    undrawn_.pop_back();
  }
  return std::nullopt;
}

// Walks towards fewer broken constraints, so that many mild constraints cost their sum and not their product.
std::optional<Point> Untried::repair(Point point, Random& random, int& effort) const {
  int broken = space_.violations(point);
  Point next;
  for (std::size_t steps = kRepairStepsPerKnob * point.size(); broken > 0 && steps > 0; --steps, --effort) {
    next = point;
    mutate(space_, next, random);
    if (const int now_broken = space_.violations(next); now_broken <= broken) {
      broken = now_broken;
      point.swap(next);
    }
  }
  if (broken > 0 || taken_.contains(point)) return std::nullopt;
  return point;
}

std::optional<Point> Untried::scan() {
  for (int step = 0; step < kScanEffort && !scanned_all_; ++step) {
    if (contains(scan_cursor_)) return scan_cursor_;
    scanned_all_ = !space_.advance(scan_cursor_);
  }
  return std::nullopt;
}

void mutate(const Space& space, Point& point, Random& random) {
  if (point.empty()) return;
  for (std::size_t attempt = 0; attempt < 8 * point.size(); ++attempt) {
    const std::size_t k = random.below(point.size());
    const std::size_t count = space.knobs()[k].values.size();
    if (count == 1) continue;
    point[k] = (point[k] + 1 + random.below(count - 1)) % count;
    return;
  }
}

}  // namespace autotune::tuner

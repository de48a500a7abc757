// Shrinks a team of threads while some of them have no core, since every parallel loop waits for them all.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdint>
#include <utility>

namespace autotune {

// The team's threads are polled now and then for the cores that they lacked. A smaller team holds for a
// while, and then the whole one is tried again, ever more seldom for as long as that fails.
class TeamLimit {
 public:
  int at(std::int64_t now_ns) {
    if (limit_ != INT_MAX && now_ns >= hold_until_ns_) change_limit(INT_MAX, now_ns);
    return limit_;
  }

  bool wants_poll(std::int64_t now_ns) const { return now_ns >= next_poll_ns_; }

  // `lacking` is the sum of the shares of their time that the threads have waited since the last poll.
  void note_poll(std::int64_t now_ns, int team, float lacking) {
    next_poll_ns_ = now_ns + kPollNs;
    const bool is_of_this_team = has_baseline_;
    has_baseline_ = true;
    if (!is_of_this_team) return;
    if (lacking < kLeastLacking + kLeastShare * static_cast<float>(team)) {
      if (limit_ == INT_MAX) hold_ns_ = std::max(hold_ns_ / 2, kPollNs);
      has_lacked_ = false;
      return;
    }
    // Threads that have just woken lack their cores for a moment too.
    if (hold_ns_ < kLongestHoldNs && !std::exchange(has_lacked_, true)) return;
    change_limit(std::max(1, team - std::max(1, static_cast<int>(std::lround(lacking)))), now_ns);
    hold_until_ns_ = now_ns + hold_ns_;
    hold_ns_ = std::min(4 * hold_ns_, kLongestHoldNs);
  }

 private:
  static constexpr std::int64_t kPollNs = 20'000'000;  // several of the scheduler's slices
  static constexpr std::int64_t kLongestHoldNs = 64 * kPollNs;
  // One rival on one core makes a thread lack half a core. Waking takes a little from each.
  static constexpr float kLeastLacking = 0.3f, kLeastShare = 0.02f;

  void change_limit(int limit, std::int64_t now_ns) {
    limit_ = limit;
    has_baseline_ = has_lacked_ = false;
    next_poll_ns_ = now_ns;
  }

  int limit_ = INT_MAX;
  bool has_baseline_ = false;
  bool has_lacked_ = false;  // at the last poll
  std::int64_t next_poll_ns_ = 0;
  std::int64_t hold_until_ns_ = 0;
  std::int64_t hold_ns_ = kPollNs;
};

}  // namespace autotune

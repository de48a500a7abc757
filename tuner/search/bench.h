// Every call to the problem goes through here, to be cancelled, clocked and noted on its entry.
#pragma once

#include <span>
#include <unordered_map>

#include "tuner/search/ledger.h"

namespace autotune::tuner {

// How much one visit to a candidate may spend on a steadier number.
enum class Care {
  Hurried,  // a long call gets no warm-up
  Normal,
  Final,
};

class Bench {
 public:
  Bench(Problem& problem, Ledger& ledger, std::function<bool()> cancelled);

  // Compiles, as one batch, the variants of these points that have no build yet.
  void compile_variants(std::span<const Point> points);
  // Verifies the entry on its variant's build, unless that is done. False if it fails.
  bool admit(Entry& entry);
  // Compiles each entry with its tiling frozen, and verifies it.
  void admit_frozen(std::span<Entry* const> entries);
  // One visit: nanoseconds a call or else its score, or NaN if the entry has failed. `guess_ns` sizes a first
  // visit.
  double visit(Entry& entry, Care care, double guess_ns = NAN);

  bool is_built(const Point& point) const { return builds_.contains(problem_.space().variant_of(point)); }
  const PointSet& built_variants() const { return built_; }
  const PointSet& broken_variants() const { return broken_; }
  int compile_width() const;
  double freeze_seconds(int count) const { return problem_.freezes() ? compile_seconds(count) : 0; }
  int final_checks() const { return problem_.final_checks(); }
  double over_limit(const Entry& entry) { return problem_.over_limit(entry.candidate()); }
  double compile_seconds(int count) const;  // expected, for a batch of this many
  static double visit_seconds(double call_ns, Care care);

 private:
  struct Variant {
    Build build;
    double unpaid_seconds = 0;
  };

  std::vector<Variant> compile(std::span<const Config> configs, BuildMode mode);
  bool verify(Entry& entry, Variant& variant);
  double sample(Entry& entry, const TimingRequest& plan);
  void note_failure(Entry& entry, Verdict verdict);
  void throw_if_cancelled() const;

  Problem& problem_;
  Ledger& ledger_;
  std::function<bool()> cancelled_;
  std::unordered_map<Point, Variant, PointHash> builds_;
  PointSet built_;
  PointSet broken_;
  std::vector<double> wave_seconds_;  // a wave is one compile on every core
};

}  // namespace autotune::tuner

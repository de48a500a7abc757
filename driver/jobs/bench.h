// Times configs of an op in shuffled, interleaved rounds, beside the floor.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "driver/core/buckets.h"
#include "driver/results/choose_kernel.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

struct BenchOptions {
  std::vector<ConfigChoice> configs = {{}};
  Dims dims;
  int prerun_calls = 10;
  std::optional<int> iterations;  // timed calls of each config: if not set 1000, or as many as take 2 s
  bool with_floor = true;
  std::uint64_t seed = 0;
};

struct Measured {
  double time_ns = 0;  // the median of the rounds
  double low_ns = 0;   // a 95% interval
  double high_ns = 0;
};

struct BenchedPiece {
  std::string name;
  int calls = 1;
  double time_ns = 0;  // of a call, within a run of the whole model
  double product_flops = 0;
};

struct BenchedConfig {
  tuner::Config config;
  std::string origin;
  std::string folder;  // the build folder, if it was compiled and one was kept
  Measured time;
  // Medians of the ratios within each round, which a drifting machine leaves alone.
  double over_first = 0;
  double over_floor = 0;
  double over_peak = 0;
  double low_over_first = 0;  // a 95% interval
  double high_over_first = 0;
  std::vector<BenchedPiece> pieces;  // of a model that was cut
};

struct BenchResult {
  std::string target;
  int threads = 1;
  SymbolValues sizes;
  std::int64_t bytes = 0;
  double product_flops = 0;
  int iterations = 0;
  std::vector<BenchedConfig> configs;
  std::optional<Measured> floor;
  std::string floor_loop;
  std::optional<Measured> peak;  // the products' multiply-adds in f32, with no memory traffic
};

// Each config is verified first: throws WorkFailed if one is wrong. A model that was cut has no floor, and
// its values are not judged, since after many layers derived bounds accept anything.
BenchResult bench(const Workload& workload, const Settings& settings, const BenchOptions& options = {});

}  // namespace autotune::driver

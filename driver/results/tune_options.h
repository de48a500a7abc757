// What a `tune` asks for.
#pragma once

#include <functional>
#include <optional>

#include "driver/core/buckets.h"
#include "driver/op/op.h"
#include "tuner/search/search.h"

namespace autotune::driver {

struct TuneResult;

inline constexpr int kDefaultTopN = 5;
inline constexpr double kDefaultBudgetSeconds = 10;
inline constexpr const char* kDefaultStrategy = "model";

struct TuneOptions {
  // Each applies to every bucket. A committed result answers unless one is set, and is larger than it was.
  std::optional<int> topn;               // 5 if not set; 0 is all
  std::optional<double> budget_seconds;  // 10 if neither this nor `trials` is set
  std::optional<int> trials;
  bool force = false;
  bool tries_model = true;  // it opens and runs a model that it has committed

  // One that the committed result was not searched with starts a search, which has the limits to itself.
  std::optional<std::string> strategy;
  std::optional<std::uint64_t> seed;
  Dims dims;
  std::optional<SizeBucket> bucket;  // the only one, in place of those that `dims` would plan

  std::function<void(const SymbolValues& sizes, const tuner::Progress&)> on_progress;
  std::function<void(const TuneResult&)> on_result;  // as soon as each bucket is committed
  std::function<void(const Op& piece)> on_piece;     // of a model: the one that progress is now about

  // For a model whose pieces are searched elsewhere. If any needs a search, this is called for each in place
  // of it, and there are no results.
  std::function<void(const Op& piece, const Dims& dims, std::optional<double> budget_seconds)>
      hand_out_search;
  bool pieces_are_done = false;  // their results are in the store now: commit the model as if they ran here
};

}  // namespace autotune::driver

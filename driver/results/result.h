// What a search committed for one op at one bucket of sizes.
#pragma once

#include <cmath>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "driver/results/effort.h"
#include "driver/results/summary.h"
#include "runtime/store/store.h"
#include "tuner/search/search.h"

namespace autotune::driver {

struct RankedResult {
  tuner::Config config;
  bool is_default = false;
  double time_ns = 0;
  double low_ns = 0;
  double high_ns = 0;
  std::string library;  // its path in the store
  std::string folder;   // its build folder, if one was kept
};

struct TuneResult {
  std::string name;  // the op's identifier
  std::string op_id;
  std::string build_id;
  std::string key;  // the log's op_key
  std::string target;
  int threads = 1;
  std::string reference;  // Op::Info's
  SymbolValues sizes;
  bool cached = false;
  bool provisional = false;

  int trials = 0;
  double seconds = 0;  // of the search, also when the result is cached
  tuner::FailureCounts failed;
  Effort effort;
  tuner::Config default_config;
  double default_ns = NAN;
  std::string explanation;  // why rank 1 won, and what bounds it
  std::vector<RankedResult> top;

  // Only of a model that was cut. Its counts and times are then the sums of its pieces', and its one rank is
  // its plan.
  std::optional<ModelSummary> model;
};

// The fields of a result that a manifest has no place for, as its Bucket::details.
std::string write_details(const TuneResult& result);
TuneResult read_result(const Store& store, const Manifest& manifest, const Bucket& bucket);

std::string config_text_for_manifest(const tuner::Config& config);

// As `tune --json` prints it.
nlohmann::ordered_json to_json(const TuneResult& result);

}  // namespace autotune::driver

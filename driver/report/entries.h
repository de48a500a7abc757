// What a report says, before it is drawn.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "driver/core/settings.h"
#include "driver/results/result.h"
#include "tuner/log/log.h"

namespace autotune::driver::report {

struct Roofline {
  double bytes = 0;  // that a call must move; 0 if that is not known
  double flops = 0;  // an exp counts as one, as an add does
  // Timed for the report, in interleaved rounds. NaN where they were not.
  double kernel_ns = NAN;
  double floor_ns = NAN;
  double peak_gflops = NAN;
  std::string why_untimed;
};

struct SourceFile {
  std::string name;
  std::string text;
};

// One op at one target, thread count and bucket: what is committed for it, or logged, or both.
struct Entry {
  std::string name;  // raw text
  std::string op_id;
  std::string target;
  int threads = 1;
  std::optional<Manifest> manifest;  // without its buckets
  std::optional<TuneResult> result;
  std::vector<tuner::Trial> trials;
  std::vector<tuner::Run> runs;

  std::string graph_picture;  // SVG; empty for an op that is not a graph
  std::vector<SourceFile> sources;
  Roofline roofline;
  std::vector<std::string> remarks;  // what the reader should know, such as damage
};

struct Query {
  std::vector<NamedOp> ops;  // none for all. One with no id is looked up in the log, by name or key
  std::function<bool(std::string_view target, int threads)> admits;
  double measure_seconds = 0;  // for all the rooflines
  bool with_source = false;    // also users' kernels, and the messages that may quote them
};

// It changes nothing in the store, and does without a log that is damaged. Throws WorkFailed if there is
// nothing on an op that was asked for.
std::vector<Entry> gather_entries(const Settings& settings, const Query& query);

}  // namespace autotune::driver::report

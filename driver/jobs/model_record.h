// A model's own entry in the store: its plan, its weights, and how its pieces were tuned.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "driver/op/builder.h"
#include "driver/results/result.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

class ModelRecord {
 public:
  ModelRecord(const Workload& model, const Settings& settings);

  const Target& target() const { return builder_.target(); }

  // What was committed at these sizes, if it is intact. A bundle answers for any sizes, or throws WorkFailed.
  std::optional<TuneResult> find(const SymbolValues& sizes) const;
  // `result` gives the sizes, the effort, the totals and the summary.
  TuneResult commit(TuneResult result) const;
  // Runs what was committed, if this machine can. Throws WorkFailed, and withdraws it, if that fails.
  void require_to_run(std::span<const SymbolValues> points) const;
  void withdraw() const;

 private:
  const Workload& model_;
  Builder builder_;
  Store store_;
  std::vector<std::string> piece_ids_;
  std::vector<std::string> piece_builds_;
  std::string build_id_;
  std::optional<Manifest> found_;  // when this was made
};

}  // namespace autotune::driver

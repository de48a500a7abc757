// An op at one set of sizes, as the tuner sees it.
#pragma once

#include <memory>
#include <vector>

#include "driver/measure/testbed.h"

namespace autotune::driver {

// How the libraries that ship are built. Those of an op with run-time sizes keep their tiling at run time
// too, so that its buckets share them.
codegen::TilingMode shipped_tiling_mode(const Builder& builder);

class OpProblem : public tuner::Problem {
 public:
  // Computes the reference, which is no part of a search's budget.
  OpProblem(Builder& builder, const SymbolValues& sizes);

  const tuner::Space& space() const override { return space_; }
  int compile_width() const override { return CompilerPool::width(); }
  std::vector<tuner::Build> compile(std::span<const tuner::Config> configs, tuner::BuildMode mode) override;
  tuner::Verdict verify(const tuner::Candidate& candidate) override;
  tuner::Timing time(const tuner::Candidate& candidate, const tuner::TimingPlan& plan) override;

  // As a frozen build is verified, whichever kind the candidate has.
  tuner::Verdict verify_to_ship(const tuner::Candidate& candidate);

  const std::string& library(tuner::BuildId build) const { return builds_.at(build).library; }

 private:
  struct Built {
    std::string library;
    bool may_ship = false;
  };

  void prune_spills(std::span<const tuner::Config> configs, std::span<tuner::Build> builds);

  double least_spill_bytes_ = 1e18;
  Builder& builder_;
  tuner::Space space_;
  std::unique_ptr<Testbed> testbed_;
  std::unique_ptr<Testbed> odd_sizes_;  // for an op with symbols, whose kernels also serve other sizes
  std::vector<Built> builds_;
  std::string reference_failure_;
};

}  // namespace autotune::driver

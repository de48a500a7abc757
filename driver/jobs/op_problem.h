// An op at one set of sizes, as the tuner sees it.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "driver/measure/limit.h"
#include "driver/measure/verifier.h"

namespace autotune::driver {

class OpProblem : public tuner::Problem {
 public:
  // Computes the reference. Where that proves little, the space has only the default.
  OpProblem(Builder& builder, const SymbolValues& sizes);

  const tuner::Space& space() const override { return space_; }
  int compile_width() const override { return CompilerPool::width(); }
  std::vector<tuner::Build> compile(std::span<const tuner::Config> configs, tuner::BuildMode mode) override;
  tuner::Verdict verify(const tuner::Candidate& candidate) override;
  tuner::Timing time(const tuner::Candidate& candidate, const tuner::TimingRequest& plan) override;

  bool freezes() const override;
  int final_checks() const override { return verifier_->checks_to_ship(); }
  double over_limit(const tuner::Candidate& candidate) override { return limit_of(candidate).ratio; }

  // Known only of a generated op on the host, whose work can be counted.
  Limit limit_of(const tuner::Candidate& candidate);

  // As a frozen build is verified, whichever kind the candidate has.
  tuner::Verdict verify_to_ship(const tuner::Candidate& candidate);
  double reference_seconds_to_ship() const { return verifier_->reference_seconds_to_ship(); }

  const std::string& library(tuner::BuildId build) const { return builds_.at(build).library; }

 private:
  struct Made {
    std::string library;
    bool may_ship = false;
  };

  tuner::Verdict compare_bits(const Built& kernel);
  tuner::Verdict verify_finalist(tuner::BuildId build);
  void withdraw_if_committed(const tuner::Config& config) const;
  void prune_spills(std::span<const tuner::Config> configs, std::span<tuner::Build> builds);

  double least_spill_bytes_ = 1e18;
  Builder& builder_;
  SymbolValues sizes_;
  tuner::Space space_;
  std::unique_ptr<Verifier> verifier_;
  std::optional<LimitGauge> gauge_;
  std::vector<Tensor> first_outputs_;  // which every config must match, if it is to have the same bits
  std::map<tuner::BuildId, Built> unverified_finalists_;
  std::map<tuner::BuildId, tuner::Verdict> finalists_;
  std::vector<Made> builds_;
  std::string reference_failure_;
};

}  // namespace autotune::driver

#include "driver/jobs/op_problem.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/graph/elements.h"
#include "driver/measure/objective.h"
#include "driver/measure/poll.h"
#include "driver/results/result.h"
#include "runtime/base/error.h"
#include "runtime/profile/profile.h"
#include "tuner/space/statistics.h"

namespace autotune::driver {

OpProblem::OpProblem(Builder& builder, const SymbolValues& sizes)
    : builder_(builder), sizes_(sizes), space_(builder.space(sizes)) {
  const profile::Span span("tuner", "reference");
  for (const std::string& name : builder.op().info().measures_needed) {
    if (!Meters(meters_for(builder)).has(name))
      fail(ErrorKind::Unavailable,
           "the objective needs {}, which this machine does not count; see `autotune doctor`", name);
  }
  builder.warm_up();
  try {
    verifier_ = std::make_unique<Verifier>(builder, sizes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::WorkFailed || !builder.op().info().is_users_kernel()) throw;
    // What broke the reference may break every config, and then their failures say more.
    reference_failure_ = error.what();
    verifier_ = std::make_unique<Verifier>(builder, sizes, Case{builder.op().sample_inputs(sizes, 0)});
    return;
  }
  if (const auto polled = require_default_is_not_outvoted(builder, *verifier_); !polled.empty()) {
    tuner::Guide already_built;
    for (const tuner::Config& config : polled) already_built.openings.push_back(*space_.point(config));
    space_.set_guide(std::move(already_built));
  }
  if (verifier_->doubt().empty()) return;
  builder.settings().note(fmt::format("{} keeps its default, since no other config could be proved right: {}",
                                      builder.op().info().identifier, verifier_->doubt()));
  space_ = tuner::Space::of_points(space_.knobs(), {space_.default_point()});
}

bool OpProblem::freezes() const {
  const bool has_tiling = std::ranges::count(space_.knobs(), tuner::KnobKind::Tiling, &tuner::Knob::kind) > 0;
  return builder_.shipped_mode() == codegen::TilingMode::Frozen &&
         (has_tiling || !builder_.op().info().is_users_kernel());
}

std::vector<tuner::Build> OpProblem::compile(std::span<const tuner::Config> configs, tuner::BuildMode mode) {
  const bool may_ship = mode == tuner::BuildMode::Frozen;
  std::vector<tuner::Build> builds;
  for (Library& library :
       builder_.build(configs, may_ship ? builder_.shipped_mode() : codegen::TilingMode::Runtime)) {
    builds.push_back({std::move(library.verdict), static_cast<tuner::BuildId>(builds_.size()),
                      std::move(library.resources)});
    if (may_ship && builds.back().verdict.ok())
      unverified_finalists_[builds.back().id] = {library.path, configs[builds.size() - 1]};
    builds_.push_back({std::move(library.path), may_ship});
  }
  if (!may_ship) prune_spills(configs, builds);
  return builds;
}

// A kernel that spills much more than another of the op's has never a chance, and is not worth running.
void OpProblem::prune_spills(std::span<const tuner::Config> configs, std::span<tuner::Build> builds) {
  constexpr double kHarmlessBytes = 128;
  for (const tuner::Build& build : builds) {
    if (build.verdict.ok() && build.resources.contains("spill_bytes"))
      least_spill_bytes_ = std::min(least_spill_bytes_, build.resources.at("spill_bytes"));
  }
  for (std::size_t i = 0; i < builds.size(); ++i) {
    const auto spilt = builds[i].resources.find("spill_bytes");
    if (spilt == builds[i].resources.end() || spilt->second <= 2 * least_spill_bytes_ + kHarmlessBytes)
      continue;
    if (configs[i] == space_.config(space_.default_point())) continue;
    builds[i].verdict = {tuner::Status::Compile,
                         fmt::format("pruned: it spills {} bytes of registers", spilt->second)};
  }
}

tuner::Verdict OpProblem::verify(const tuner::Candidate& candidate) {
  const Made& built = builds_.at(candidate.build);
  tuner::Verdict verdict = built.may_ship && reference_failure_.empty()
                               ? verify_finalist(candidate.build)
                               : verifier_->verify({built.library, candidate.config}).verdict;
  if (verdict.ok() && !reference_failure_.empty()) throw Error(ErrorKind::WorkFailed, reference_failure_);
  if (verdict.ok() && builder_.settings().same_bits)
    verdict = compare_bits({built.library, candidate.config});
  if (proves_a_fault(verdict)) withdraw_if_committed(candidate.config);
  return verdict;
}

tuner::Verdict OpProblem::compare_bits(const Built& kernel) {
  const Execution execution = verifier_->testbed().execute(kernel, {.prepare = true, .blank = kBlankByte});
  if (first_outputs_.empty()) first_outputs_ = execution.outputs;
  if (!execution.verdict.ok() ||
      std::ranges::equal(execution.outputs, first_outputs_, {}, &Tensor::bytes, &Tensor::bytes))
    return execution.verdict;
  return {tuner::Status::Wrong,
          "its results differ from those of the first right config, which --same-bits forbids"};
}

Limit OpProblem::limit_of(const tuner::Candidate& candidate) {
  if (!builder_.op().graph() || !builder_.target().is_host() || builder_.settings().conditions.is_cold())
    return {};
  try {
    if (!gauge_) gauge_.emplace(builder_, verifier_->testbed(), sizes_);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::WorkFailed) throw;
    return {};  // an explanation is not worth a search
  }
  return gauge_->measure({library(candidate.build), candidate.config});
}

// Those that were compiled together are verified together, as a large case is made only once for them.
tuner::Verdict OpProblem::verify_finalist(tuner::BuildId build) {
  std::vector<Built> kernels;
  kernels.reserve(unverified_finalists_.size());
  for (const auto& [id, kernel] : unverified_finalists_) kernels.push_back(kernel);
  std::vector<Finding> findings = verifier_->verify_to_ship(kernels);
  for (auto finding = findings.begin(); const auto& [id, kernel] : unverified_finalists_)
    finalists_[id] = std::move(finding++->verdict);
  unverified_finalists_.clear();
  return finalists_.at(build);
}

// The search may fail or be stopped before it commits anything in that kernel's place. Of a user's kernel, an
// untimed one of another build goes too: it is the same code, and no search has vouched for it.
void OpProblem::withdraw_if_committed(const tuner::Config& config) const {
  const std::string text = config_text_for_manifest(config);
  withdraw_kernels(builder_, [&](const Manifest& manifest, const RankedKernel& kernel) {
    return kernel.config == text && (manifest.build.id == builder_.build_id() ||
                                     (builder_.op().info().is_users_kernel() && kernel.time_ns == 0));
  });
}

tuner::Verdict OpProblem::verify_to_ship(const tuner::Candidate& candidate) {
  const Built kernel{library(candidate.build), candidate.config};
  return verifier_->verify_to_ship({&kernel, 1}).front().verdict;
}

tuner::Timing OpProblem::time(const tuner::Candidate& candidate, const tuner::TimingRequest& plan) {
  return time_and_assess(builder_, sizes_, verifier_->testbed(), {library(candidate.build), candidate.config},
                         plan);
}

}  // namespace autotune::driver

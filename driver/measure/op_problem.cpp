#include "driver/measure/op_problem.h"

#include <fmt/core.h>

#include <algorithm>

#include "driver/buckets.h"
#include "runtime/base/error.h"
#include "runtime/profile/profile.h"

namespace autotune::driver {
namespace {

// Tuning happens at round sizes, which leave tails and remainders untried.
SymbolValues odd_sizes_for(const Signature& signature, SymbolValues sizes) {
  constexpr std::int64_t kOddSize = 37;
  constexpr double kMaxBytes = 16 << 20;
  for (const Symbol& symbol : signature.symbols) {
    SymbolValues changed = sizes;
    const std::int64_t odd = (std::clamp(kOddSize, symbol.min, symbol.max) - 1) | 1;
    changed[symbol.name] = odd < symbol.min ? std::min(odd + 2, symbol.max) : odd;
    if (changed[symbol.name] < sizes[symbol.name] || tensor_bytes(signature, changed) <= kMaxBytes)
      sizes = changed;
  }
  return sizes;
}

}  // namespace

codegen::TilingMode shipped_tiling_mode(const Builder& builder) {
  const bool run_time_sizes = builder.settings().force_unknown || !builder.op().signature().symbols.empty();
  return run_time_sizes ? codegen::TilingMode::Runtime : codegen::TilingMode::Frozen;
}

OpProblem::OpProblem(Builder& builder, const SymbolValues& sizes)
    : builder_(builder), space_(builder.space(sizes)) {
  const profile::Span span("tuner", "reference");
  builder.warm_up();
  try {
    testbed_ = Testbed::with_samples(builder, sizes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::WorkFailed || !builder.op().info().is_users_kernel()) throw;
    // What broke the reference may break every config, and then their failures say more.
    reference_failure_ = error.what();
    testbed_ = std::make_unique<Testbed>(builder, sizes, builder.op().sample_inputs(sizes, 0));
  }
  const SymbolValues odd = odd_sizes_for(builder.op().signature(), sizes);
  if (odd != sizes) odd_sizes_ = Testbed::with_samples(builder, odd);
}

std::vector<tuner::Build> OpProblem::compile(std::span<const tuner::Config> configs, tuner::BuildMode mode) {
  const bool may_ship = mode == tuner::BuildMode::Frozen;
  std::vector<tuner::Build> builds;
  for (Library& library :
       builder_.build(configs, may_ship ? shipped_tiling_mode(builder_) : codegen::TilingMode::Runtime)) {
    builds.push_back({std::move(library.verdict), static_cast<tuner::BuildId>(builds_.size()),
                      std::move(library.resources)});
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
  const Built& built = builds_.at(candidate.build);
  if (!reference_failure_.empty()) {
    tuner::Verdict conduct = testbed_->verify({built.library, candidate.config}, Testbed::Rigour::Quick);
    if (conduct.ok()) throw Error(ErrorKind::WorkFailed, reference_failure_);
    return conduct;
  }
  return built.may_ship ? verify_to_ship(candidate)
                        : testbed_->verify({built.library, candidate.config}, Testbed::Rigour::Quick);
}

tuner::Verdict OpProblem::verify_to_ship(const tuner::Candidate& candidate) {
  const Kernel kernel{library(candidate.build), candidate.config};
  const tuner::Verdict verdict =
      odd_sizes_ ? odd_sizes_->verify(kernel, Testbed::Rigour::Thorough) : tuner::Verdict{};
  return verdict.ok() ? testbed_->verify(kernel, Testbed::Rigour::Thorough) : verdict;
}

tuner::Timing OpProblem::time(const tuner::Candidate& candidate, const tuner::TimingPlan& plan) {
  return testbed_->time({library(candidate.build), candidate.config}, plan);
}

}  // namespace autotune::driver

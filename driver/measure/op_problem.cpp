#include "driver/measure/op_problem.h"

namespace autotune::driver {

codegen::TilingMode shipped_tiling_mode(const Builder& builder) {
  const bool run_time_sizes = builder.settings().force_unknown || !builder.op().signature().symbols.empty();
  return run_time_sizes ? codegen::TilingMode::Runtime : codegen::TilingMode::Frozen;
}

OpProblem::OpProblem(Builder& builder, const SymbolValues& sizes)
    : builder_(builder), space_(builder.space(sizes)) {
  builder.warm_up();
  testbed_ = Testbed::with_samples(builder, sizes);
}

std::vector<tuner::Build> OpProblem::compile(std::span<const tuner::Config> configs, tuner::BuildMode mode) {
  const bool may_ship = mode == tuner::BuildMode::Frozen;
  std::vector<tuner::Build> builds;
  for (Library& library :
       builder_.build(configs, may_ship ? shipped_tiling_mode(builder_) : codegen::TilingMode::Runtime)) {
    builds.push_back({std::move(library.verdict), static_cast<tuner::BuildId>(builds_.size())});
    builds_.push_back({std::move(library.path), may_ship});
  }
  return builds;
}

tuner::Verdict OpProblem::verify(const tuner::Candidate& candidate) {
  const Built& built = builds_.at(candidate.build);
  return testbed_->verify({built.library, candidate.config},
                          built.may_ship ? Testbed::Rigour::Thorough : Testbed::Rigour::Quick);
}

tuner::Timing OpProblem::time(const tuner::Candidate& candidate, const tuner::TimingPlan& plan) {
  return testbed_->time({library(candidate.build), candidate.config}, plan);
}

}  // namespace autotune::driver

#include "driver/measure/poll.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "codegen/reference/compare.h"
#include "driver/op/tolerance.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

constexpr std::size_t kMostPolled = 16;
constexpr std::size_t kPolledAtOnce = 4;  // and if so many all agree with the default, no more are asked
constexpr double kAgreement = 1e-3;

// Configs that fail on one case, with the same answer.
struct Camp {
  int case_index = 0;
  std::vector<codegen::Expected> answer;
  std::vector<std::string> configs;
  std::string message;
};

// In a random order, and the same each time.
std::vector<tuner::Config> other_configs(const tuner::Space& space) {
  constexpr int kMostDraws = 20'000;
  std::mt19937_64 random(0);
  tuner::PointSet seen = {space.default_point()};
  std::vector<tuner::Config> configs;
  for (int draw = 0; draw < kMostDraws && configs.size() < kMostPolled; ++draw) {
    tuner::Point point;
    for (const tuner::Knob& knob : space.knobs()) point.push_back(random() % knob.values.size());
    if (seen.insert(point).second && space.allows(point)) configs.push_back(space.config(point));
  }
  return configs;
}

std::vector<codegen::Expected> near(std::vector<Tensor> outputs) {
  std::vector<codegen::Expected> bounds;
  for (Tensor& output : outputs) {
    Tolerances tolerances;
    if (output.dtype == DType::F32 || output.dtype == DType::F64) {
      tolerances.relative[output.dtype] = kAgreement;
      tolerances.absolute[output.dtype] = kAgreement * median_magnitude(output);
    }
    const codegen::Expected exact{output, output};
    bounds.push_back(bounds_around(std::move(output), exact, tolerances));
  }
  return bounds;
}

std::int64_t count_outside(const std::vector<codegen::Expected>& bounds, const std::vector<Tensor>& outputs) {
  std::int64_t outside = 0;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const codegen::Accepted accepted = codegen::accepted(bounds[k]);
    for (std::int64_t i = 0, count = outputs[k].count(); i < count; ++i)
      outside += !codegen::accepts(accepted, i, outputs[k].bytes.data(), i);
  }
  return outside;
}

class Poll {
 public:
  Poll(Verifier& verifier, Built default_kernel) : verifier_(verifier), default_(std::move(default_kernel)) {}

  // A config that crashes, races or skips elements has no say.
  void ask(const Built& kernel) {
    const Finding finding = verifier_.verify(kernel, /*on_every_kept_case=*/true);
    agreeing_ += finding.verdict.ok();
    if (finding.verdict.status != tuner::Status::Wrong || finding.case_index < 0) return;
    std::optional<Answer> answer = answer_of(kernel, finding.case_index);
    const std::optional<Answer> of_default = answer_of(default_, finding.case_index);
    if (!answer || !of_default || answer->unsteady > of_default->unsteady) return;
    // One that remembers its last answer is right when it is asked twice.
    if (count_outside(near(of_default->outputs), answer->outputs) == 0) return;
    ++dissenting_;
    auto camp = std::ranges::find_if(camps_, [&](const Camp& one) {
      return one.case_index == finding.case_index && count_outside(one.answer, answer->outputs) == 0;
    });
    if (camp == camps_.end())
      camp = camps_.insert(
          camp, {finding.case_index, near(std::move(answer->outputs)), {}, finding.verdict.message});
    camp->configs.push_back(tuner::to_text(kernel.config));
  }

  bool is_unanimous() const { return dissenting_ == 0 && agreeing_ >= kPolledAtOnce; }

  void require_no_majority_against() const {
    for (const Camp& camp : camps_) {
      if (camp.configs.size() < 2 || 2 * camp.configs.size() <= agreeing_ + dissenting_) continue;
      fail(ErrorKind::WorkFailed,
           "the spec has no reference, and the default config ({}), which stands in for one, may be wrong: "
           "{} of "
           "{} other configs agree with each other and not with it. Give the spec a \"reference\", or make a "
           "config that is right the default\none of them: {}: {}",
           tuner::to_text(default_.config), camp.configs.size(), agreeing_ + dissenting_,
           camp.configs.front(), camp.message);
    }
  }

 private:
  struct Answer {
    std::vector<Tensor> outputs;
    std::int64_t unsteady = 0;  // elements that differ from run to run, as those do that are not written
  };

  std::optional<Answer> answer_of(const Built& kernel, int case_index) {
    Execution first = verifier_.testbed().execute(kernel, {.blank = kBlankByte, .case_index = case_index});
    if (!first.verdict.ok()) return std::nullopt;
    const Execution second =
        verifier_.testbed().execute(kernel, {.blank = kOtherBlankByte, .case_index = case_index});
    if (!second.verdict.ok()) return std::nullopt;
    const std::int64_t unsteady = count_outside(near(first.outputs), second.outputs);
    return Answer{std::move(first.outputs), unsteady};
  }

  Verifier& verifier_;
  Built default_;
  std::size_t agreeing_ = 0;
  std::size_t dissenting_ = 0;
  std::vector<Camp> camps_;
};

}  // namespace

std::vector<tuner::Config> require_default_is_not_outvoted(Builder& builder, Verifier& verifier) {
  if (builder.op().info().reference != "default") return {};
  const tuner::Space space = builder.space({});
  const std::vector<tuner::Config> others = other_configs(space);
  if (others.size() < 2) return {};
  const tuner::Config default_config = space.config(space.default_point());
  const Library default_library = builder.build({&default_config, 1}, codegen::TilingMode::Runtime).front();
  const Built default_kernel{default_library.path, default_config};
  verifier.verify(default_kernel);  // its time sets the others' limit
  Poll poll(verifier, default_kernel);
  std::span rest = others;
  while (!rest.empty() && !poll.is_unanimous()) {
    const std::span batch = rest.first(std::min(rest.size(), kPolledAtOnce));
    const std::vector<Library> libraries = builder.build(batch, codegen::TilingMode::Runtime);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (libraries[i].verdict.ok()) poll.ask({libraries[i].path, batch[i]});
    }
    rest = rest.subspan(batch.size());
  }
  poll.require_no_majority_against();
  return {others.begin(), others.end() - std::ssize(rest)};
}

}  // namespace autotune::driver

#include "driver/spec/spec_oracle.h"

#include <algorithm>
#include <cmath>

#include "codegen/reference/compare.h"
#include "codegen/reference/elements.h"
#include "driver/op/tolerance.h"
#include "driver/spec/spec_bounds.h"
#include "driver/spec/spec_data.h"

namespace autotune::driver {
namespace {

using codegen::SampleKind;

constexpr double kLargeScale = 64;
constexpr double kSmallScale = 1e-3;
constexpr double kLeastTimeoutSeconds = 5;
constexpr double kFurtherSlowness = 10;

// For the first case, where the usual samples leave the reference with nothing to say.
constexpr Variation kOtherFirstDraws[] = {{.is_positive = true},
                                          {.scale = kLargeScale},
                                          {.scale = kLargeScale, .is_positive = true},
                                          {.scale = kSmallScale},
                                          {.scale = 1e6, .has_wide_integers = true}};

// The first variation is taken under which the reference runs, and does not overflow.
struct FurtherKind {
  const char* label;
  SampleKind graph_kind;
  std::vector<Variation> variations;
};

// The outliers go into the fresh data, so that most inputs stay as they were in the call before.
const std::vector<FurtherKind>& further_kinds() {
  static const std::vector<FurtherKind> kinds = {
      {"fresh data", SampleKind::Usual, {{}}},
      {"outliers",
       SampleKind::Outliers,
       {{.largest_outlier = 1e6}, {.largest_outlier = 1e3}, {.largest_outlier = 64}, {.largest_outlier = 8}}},
      {"large values",
       SampleKind::Large,
       {{.scale = kLargeScale, .has_wide_integers = true}, {.scale = kLargeScale}, {.scale = 8}}},
      {"small values",
       SampleKind::Small,
       {{.scale = kSmallScale, .changes_given_data = true, .changes_numbers = true},
        {.scale = kSmallScale, .changes_given_data = true},
        {.scale = kSmallScale}}}};
  return kinds;
}

std::unique_ptr<GraphReference> graph_of(const BoundKernel& kernel) {
  const bool has_graph = !kernel.spec.reference_graph.empty() && kernel.files.has_text();
  return has_graph ? std::make_unique<GraphReference>(kernel) : nullptr;
}

std::vector<Tensor> draw_samples(const BoundKernel& kernel, const GraphReference* graph, std::uint64_t seed,
                                 SampleKind graph_kind, const Variation& variation) {
  std::vector<Tensor> inputs =
      graph ? graph->samples(seed, graph_kind) : std::vector<Tensor>(kernel.signature.inputs.size());
  for (const Buffer& buffer : kernel.buffers) {
    const Fill& fill = buffer.spec.fill;
    if (buffer.is_input() && (fill.range || fill.is_exact() || inputs[buffer.slot].bytes.empty()))
      inputs[buffer.slot] = fill_tensor(kernel, buffer, fill, seed, variation);
  }
  return inputs;
}

template <typename Test>
std::int64_t count_answers(const Case& one, Test test) {
  std::int64_t count = 0;
  for (const codegen::Expected& output : one.expected) {
    for (std::int64_t i = 0, size = output.value.count(); i < size; ++i)
      count += test(codegen::element_value(output.value.dtype, output.value.bytes.data(), i));
  }
  return count;
}

std::int64_t count_not_finite(const Case& one) {
  return count_answers(one, [](double value) { return !std::isfinite(value); });
}

class SpecOracle : public Oracle {
 public:
  SpecOracle(std::shared_ptr<const BoundKernel> kernel, Builder& builder)
      : kernel_(std::move(kernel)), spec_(kernel_->spec), graph_(graph_of(*kernel_)), builder_(builder) {
    for (const Buffer& buffer : kernel_->buffers) {
      if (buffer.is_output()) outputs_.push_back(&buffer);
    }
  }

  Case first_case(std::uint64_t seed) override {
    Case first = judge(usual(spec_.reference_outputs.empty() ? seed : 0), {}, {});
    int best_merit = merit_of(first);
    // Given outputs are for the usual samples, and a graph draws its own to suit.
    for (const Variation& variation : kOtherFirstDraws) {
      if (best_merit == kFullMerit || graph_ != nullptr || !spec_.reference_outputs.empty()) break;
      std::optional<Case> other = unless_refused([&] {
        return judge(draw_samples(*kernel_, graph_.get(), seed, SampleKind::Usual, variation), {},
                     patience());
      });
      if (const int merit = other ? merit_of(*other) : 0; merit > best_merit) {
        best_merit = merit;
        first = std::move(*other);
        first_variation_ = variation;
      }
    }
    first_not_finite_ = count_not_finite(first);
    first_magnitudes_.clear();
    for (const codegen::Expected& output : first.expected)
      first_magnitudes_.push_back(median_magnitude(output.value));
    has_other_answers_ = spec_.reference_outputs.empty() || default_gives(first);
    return first;
  }

  std::optional<Case> further_case(int index, std::uint64_t seed) override {
    if (!has_other_answers_) return std::nullopt;
    if (index >= std::ssize(further_kinds())) return passed_over_case(seed);
    const FurtherKind& kind = further_kinds()[index];
    const FurtherCaseSlack slack{.is_like_first = kind.graph_kind == SampleKind::Usual,
                                 .has_outliers = kind.graph_kind == SampleKind::Outliers};
    std::optional<Case> further;
    std::vector<Tensor> tried;
    for (Variation variation : kind.variations) {
      if (slack.is_like_first && first_variation_) variation = *first_variation_;
      variation.is_positive = first_variation_ && first_variation_->is_positive;
      std::vector<Tensor> inputs = draw_samples(*kernel_, graph_.get(), seed + 1, kind.graph_kind, variation);
      if (!tried.empty() && std::ranges::equal(inputs, tried, {}, &Tensor::bytes, &Tensor::bytes)) continue;
      tried = inputs;
      std::optional<Case> judged =
          unless_refused([&] { return judge(std::move(inputs), slack, patience()); });
      if (!judged) continue;
      further = std::move(judged);
      further->label = kind.label;
      if (count_not_finite(*further) <= first_not_finite_) break;
    }
    return further;
  }

  Case case_of(std::vector<Tensor> inputs) override {
    if (spec_.reference_outputs.empty()) return judge(std::move(inputs), {}, {});
    Case first = first_case(0);
    if (std::ranges::equal(inputs, first.inputs, {}, &Tensor::bytes, &Tensor::bytes)) return first;
    if (!has_other_answers_) {
      fail(ErrorKind::WorkFailed,
           "the spec's outputs are for its own inputs, and its default config, which would "
           "answer for others, does not give them");
    }
    return judge(std::move(inputs), FurtherCaseSlack{.is_like_first = true}, {});
  }

  std::optional<double> reference_ns(std::span<const Tensor> inputs) override {
    return run().time_ns(inputs);
  }

  std::vector<int> thread_counts() const override {
    const bool uses_threads =
        std::ranges::any_of(spec_.options,
                            [](const std::string& flag) { return flag.starts_with("-fopenmp"); }) ||
        std::ranges::count(all_bindings(kernel_->steps), Binding::Kind::Context, &Binding::kind) > 0;
    if (!uses_threads || spec_.launches()) return {};
    const int tuned = builder_.settings().threads;
    std::vector<int> counts = {1, 2, 3, 8};
    if (std::ranges::count(counts, tuned) == 0) counts.push_back(tuned);
    return counts;
  }

 private:
  static constexpr int kFullMerit = 2;

  // 0 if it tells no configs apart, and 1 if it has NaN, which hides whatever went into it.
  int merit_of(const Case& one) const {
    Evidence evidence(kernel_->signature);
    evidence.add(one);
    if (!evidence.doubt().empty()) return 0;
    return count_answers(one, [](double value) { return std::isnan(value); }) > 0 ? 1 : kFullMerit;
  }

  // The reference decides what the kernel is for: data on which it crashes or hangs is no case.
  template <typename Make>
  static std::optional<Case> unless_refused(Make make) {
    try {
      return make();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::WorkFailed) throw;
      return std::nullopt;
    }
  }

  std::vector<Tensor> usual(std::uint64_t seed) const {
    return draw_samples(*kernel_, graph_.get(), seed, SampleKind::Usual, {});
  }

  ReferenceRun& run() { return run_ ? *run_ : run_.emplace(kernel_, builder_); }
  double patience() const {
    return std::max(kLeastTimeoutSeconds, run_ ? kFurtherSlowness * run_->slowest_seconds() : 0);
  }

  // The usual samples, if the first case has others: a kernel must give NaN or 0 where the reference does.
  std::optional<Case> passed_over_case(std::uint64_t seed) {
    if (!first_variation_) return std::nullopt;
    Case further = judge(usual(seed), FurtherCaseSlack{.is_like_first = true}, {});
    further.label = "values from -1 to 1";
    return further;
  }

  // Given outputs answer for one set of inputs. A default that gives them can answer for others.
  bool default_gives(const Case& first) {
    try {
      const std::vector<Answer> answers = run().answers(first.inputs);
      for (std::size_t k = 0; k < answers.size(); ++k) {
        const codegen::Accepted accepted = codegen::accepted(first.expected[k]);
        for (std::int64_t i = 0, count = answers[k].value.count(); i < count; ++i) {
          const bool is_written = answers[k].unwritten.empty() || !answers[k].unwritten[i];
          if (is_written && !codegen::accepts(accepted, i, answers[k].value.bytes.data(), i)) return false;
        }
      }
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::WorkFailed) throw;
      return false;
    }
  }

  Case judge(std::vector<Tensor> inputs, std::optional<FurtherCaseSlack> slack,
             std::optional<double> timeout) {
    std::vector<Answer> answers(outputs_.size());
    std::vector<codegen::Expected> of_graph;
    if (graph_ != nullptr) {
      of_graph = graph_->expected(inputs);
    } else if (!spec_.verifier && (slack || reference_kind(*kernel_) != "outputs")) {
      answers = run().answers(inputs, timeout);
    }
    std::int64_t largest_input = 1;
    for (const Tensor& input : inputs) largest_input = std::max(largest_input, input.count());

    Case judged{std::move(inputs)};
    if (spec_.verifier) judged.verifier = run().verifier(judged.inputs);
    for (std::size_t k = 0; k < outputs_.size(); ++k) {
      const Buffer& buffer = *outputs_[k];
      if (spec_.verifier || buffer.spec.is_reported) {
        const Tensor zeros = codegen::reference::make_tensor(buffer.dtype, buffer.shape);
        judged.expected.push_back({zeros, zeros, zeros});
        judged.rules.push_back({.unwritten = std::vector<bool>(buffer.count(), true), .is_unjudged = true});
        continue;
      }
      Tolerance tolerance = spec_.tolerance;
      if (graph_ != nullptr) answers[k] = {std::move(of_graph[k].value)};
      if (const auto given =
              std::ranges::find(spec_.reference_outputs, buffer.spec.name, &ExpectedSpec::name);
          given != spec_.reference_outputs.end()) {
        if (!slack) answers[k] = {fill_tensor(*kernel_, buffer, given->fill, 0)};
        if (given->tolerance.is_given()) tolerance = given->tolerance;
      }
      judged.rules.push_back(
          {answers[k].unwritten, buffer.spec.is_partial, slack ? std::nullopt : tolerance.total});
      const double terms =
          static_cast<double>(largest_input) / static_cast<double>(std::max<std::int64_t>(buffer.count(), 1));
      if (slack) slack->first_magnitude = first_magnitudes_.at(k);
      judged.expected.push_back(slack ? further_case_bounds(std::move(answers[k]), terms, tolerance, *slack)
                                      : first_case_bounds(std::move(answers[k]), terms, tolerance));
      // The graph's bounds are for the generator's own orders of summing, and a user's may be plainer.
      if (graph_ != nullptr && (slack || !tolerance.is_given())) widen(judged.expected.back(), of_graph[k]);
    }
    return judged;
  }

  std::shared_ptr<const BoundKernel> kernel_;
  const KernelSpec& spec_;
  std::unique_ptr<GraphReference> graph_;
  Builder& builder_;
  std::vector<const Buffer*> outputs_;
  std::optional<ReferenceRun> run_;

  std::optional<Variation> first_variation_;  // if the first case does not have the usual samples
  std::int64_t first_not_finite_ = 0;
  std::vector<double> first_magnitudes_;
  bool has_other_answers_ = false;
};

}  // namespace

std::vector<Tensor> usual_samples(const BoundKernel& kernel, std::uint64_t seed) {
  return draw_samples(kernel, graph_of(kernel).get(), seed, SampleKind::Usual, {});
}

std::unique_ptr<Oracle> make_spec_oracle(std::shared_ptr<const BoundKernel> kernel, Builder& builder) {
  return std::make_unique<SpecOracle>(std::move(kernel), builder);
}

}  // namespace autotune::driver

#include "driver/spec/spec_reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include "codegen/reference/compare.h"
#include "codegen/reference/element_types.h"
#include "driver/core/stopwatch.h"
#include "driver/spec/spec_op.h"
#include "runtime/base/hash.h"
#include "runtime/system/files.h"
#include "runtime/text/words.h"
#include "tuner/space/statistics.h"

namespace autotune::driver {
namespace {

namespace reference = codegen::reference;

constexpr int kMostConfigsForReference = 8;
constexpr double kReferenceSlowness = 12;  // a plain reference may be far slower than any candidate
constexpr int kMostElementsForEachIndex = 32;
constexpr int kLeastTellingSize = 8;  // so few elements may be sorted, say, by chance
constexpr int kNudgedRuns = 3;
constexpr double kSecondsForAllNudgedRuns = 0.5;  // of one run; a slower reference runs once more only
constexpr double kMostDriftOnRepeat = 0.01;       // atomic additions may land in any order

double value_at(const Tensor& tensor, std::int64_t i) {
  return codegen::element_value(tensor.dtype, tensor.bytes.data(), i);
}

// A few units in the last place, towards 0. Whole numbers may be counts or indices, and stay, unless they are
// so rare as to be whole by chance.
template <typename Real>
void nudge(Tensor& tensor, std::mt19937_64& random) {
  const auto at = [&](std::int64_t i) { return reference::read_element<Real>(tensor.bytes.data(), i); };
  const std::int64_t count = tensor.count();
  std::int64_t whole = 0;
  for (std::int64_t i = 0; i < count; ++i) whole += at(i) == std::trunc(at(i));
  const bool keeps_whole = whole * kMostElementsForEachIndex >= count;
  for (std::int64_t i = 0; i < count; ++i) {
    const Real factor = 1 - static_cast<Real>(1 + random() % 7) * std::numeric_limits<Real>::epsilon() / 2;
    if (!keeps_whole || at(i) != std::trunc(at(i)))
      reference::write_element(tensor.bytes.data(), i, at(i) * factor);
  }
}

bool is_blank(const Tensor& tensor, std::int64_t i, unsigned char blank) {
  const auto bytes = std::span(tensor.bytes).subspan(i * byte_size(tensor.dtype), byte_size(tensor.dtype));
  return std::ranges::all_of(bytes, [&](std::byte byte) { return byte == std::byte{blank}; });
}

}  // namespace

std::string reference_kind(const BoundKernel& kernel) {
  if (kernel.spec.reference) return "entry";
  if (kernel.spec.verifier) return "verifier";
  if (!kernel.spec.reference_graph.empty()) return "graph";
  return kernel.spec.reference_outputs.size() == kernel.signature.outputs.size() ? "outputs" : "default";
}

ReferenceRun::ReferenceRun(const std::shared_ptr<const BoundKernel>& kernel, Builder& builder)
    : kernel_(*kernel), kernels_builder_(builder), builder_(&builder) {
  if (kernel_.spec.reference || kernel_.spec.verifier) {
    Settings settings = builder.settings();
    settings.timeout_seconds =
        std::max(settings.timeout_seconds.value_or(0),
                 users_first_timeout(kernel_.signature, kernel_.sizes, kReferenceSlowness));
    if (kernel_.spec.launches()) {
      settings.target.clear();
      settings.compile_options.clear();
    }
    op_ = make_reference_op(kernel);
    builder_ = &own_builder_.emplace(*op_, settings);
  }
  build();
}

std::vector<Answer> ReferenceRun::answers(std::span<const Tensor> inputs, std::optional<double> timeout) {
  timeout_ = timeout;
  std::vector<Answer> answers;
  const Stopwatch stopwatch;
  Execution first = execute({inputs.begin(), inputs.end()});
  if (!first.verdict.ok()) {
    refuse(fmt::format("failed ({}): {}{}", status_name(first.verdict.status), first.verdict.message,
                       first.verdict.status == tuner::Status::Timeout ? "; --timeout can allow longer" : ""));
  }
  if (!timeout) slowest_seconds_ = std::max(slowest_seconds_, stopwatch.seconds());
  const int runs = stopwatch.seconds() < kSecondsForAllNudgedRuns ? kNudgedRuns : 1;
  answers.reserve(first.outputs.size());
  for (Tensor& output : first.outputs) answers.push_back({std::move(output)});
  const Execution second = execute({inputs.begin(), inputs.end()}, kOtherBlankByte);
  if (!second.verdict.ok()) refuse("failed when it ran again: " + second.verdict.message);
  find_unwritten(second, answers);
  if (kernel_.spec.tolerance.is_given() && !timeout) return answers;
  for (std::size_t k = 0; k < answers.size(); ++k)
    require_repeat(answers[k], second.outputs[k], kernel_.signature.outputs[k].name);
  measure_noise(inputs, runs, answers);
  return answers;
}

std::optional<double> ReferenceRun::time_ns(std::span<const Tensor> inputs) {
  constexpr double kNanosecondsInAll = 0.5e9;
  Testbed testbed(*builder_, kernel_.sizes, {{inputs.begin(), inputs.end()}});
  tuner::Timing timing = testbed.time(built_, {});
  if (!timing.verdict.ok()) return std::nullopt;
  timing = testbed.time(
      built_, {1, 1, static_cast<int>(std::clamp(kNanosecondsInAll / timing.samples_ns[0], 3.0, 1001.0))});
  return timing.verdict.ok() ? std::optional(tuner::median(timing.samples_ns)) : std::nullopt;
}

std::string ReferenceRun::verifier(std::span<const Tensor> inputs) {
  if (!verifier_.empty()) return verifier_;
  // Run as a kernel, it judges blank outputs, and inputs that were not updated.
  const tuner::Verdict verdict = execute({inputs.begin(), inputs.end()}).verdict;
  const bool may_be_trivial =
      std::ranges::any_of(kernel_.sizes, [](const auto& size) { return size.second < kLeastTellingSize; });
  if (verdict.ok() && !may_be_trivial)
    refuse("accepts outputs that no kernel wrote: it must return false, or an integer other than 0");
  if (!verdict.ok() && verdict.status != tuner::Status::Wrong) refuse("failed: " + verdict.message);
  const std::string library = try_read_file(built_.library).value_or("");
  const std::string path =
      fmt::format("{}/verifier-{}.so", kernels_builder_.scratch_folder(), hash_text(library));
  if (!path_exists(path)) write_build_file(path, library);
  return verifier_ = path;
}

void ReferenceRun::refuse(const std::string& what) const {
  if (kernel_.spec.verifier)
    fail(ErrorKind::WorkFailed, "the verifier {} {}", kernel_.spec.verifier->entry, what);
  if (op_) fail(ErrorKind::WorkFailed, "the reference {} {}", kernel_.spec.reference->entry, what);
  fail(ErrorKind::WorkFailed,
       "the spec has no reference, and the default config ({}), which stands in for one, {}",
       tuner::to_text(built_.config), what);
}

// A reference that shares a file with the kernel needs a config under which that file compiles.
void ReferenceRun::build() {
  const tuner::Space& space = kernel_.space;
  std::mt19937_64 random(0);
  std::string first_message;
  tuner::Point point = space.default_point();
  for (int tried = 0, draws = 0; tried < (op_ ? kMostConfigsForReference : 1) && draws < 10'000; ++draws) {
    if (space.allows(point)) {
      built_.config = space.config(point);
      const auto mode = kernel_.spec.verifier ? codegen::TilingMode::Frozen : codegen::TilingMode::Runtime;
      const Library library = builder_->build({&built_.config, 1}, mode).front();
      built_.library = library.path;
      if (library.verdict.ok()) return;
      if (tried++ == 0) first_message = library.verdict.message;
    }
    for (std::size_t k = 0; k < point.size(); ++k) point[k] = random() % space.knobs()[k].values.size();
  }
  refuse("does not compile:\n" + first_message);
}

Execution ReferenceRun::execute(std::vector<Tensor> inputs, unsigned char blank) {
  if (testbed_) {
    testbed_->add_case({std::move(inputs)});
  } else {
    testbed_ = std::make_unique<Testbed>(*builder_, kernel_.sizes, Case{std::move(inputs)});
  }
  Execution execution = testbed_->execute(
      built_, {.blank = blank, .case_index = testbed_->case_count() - 1, .timeout_seconds = timeout_});
  // An OpenCL kernel has no memory of its own, and its driver is slow to start.
  if (builder_->target().device != "opencl") testbed_.reset();
  return execution;
}

// Otherwise chance would pass for rounding noise, and widen the tolerance until anything fits.
void ReferenceRun::require_repeat(const Answer& answer, const Tensor& again, const std::string& name) const {
  const auto size_at = [&](std::int64_t i) { return std::fabs(value_at(answer.value, i)); };
  double total = 0;
  for (std::int64_t i = 0; i < again.count(); ++i) total += std::isfinite(size_at(i)) ? size_at(i) : 0;
  for (std::int64_t i = 0; i < again.count(); ++i) {
    const double allowed = kMostDriftOnRepeat * (size_at(i) + total / static_cast<double>(again.count()));
    if ((answer.unwritten.empty() || !answer.unwritten[i]) &&
        std::fabs(value_at(again, i) - value_at(answer.value, i)) > allowed) {
      refuse(
          fmt::format("gives {:g} and then {:g} for element {} of {}, from the same inputs: it may have a "
                      "race, or read "
                      "memory that nothing set, such as a write_only tensor",
                      value_at(answer.value, i), value_at(again, i), i, quote_name(name)));
    }
  }
}

void ReferenceRun::find_unwritten(const Execution& second, std::vector<Answer>& answers) {
  auto answer = answers.begin();
  for (const Buffer& buffer : kernel_.buffers) {
    if (!buffer.is_output()) continue;
    Answer& own = *answer++;
    if (buffer.spec.is_reported) {
      own.unwritten = {true};
      continue;
    }
    std::int64_t count = 0;
    for (std::int64_t i = 0; buffer.use == BufferUse::Write && i < own.value.count(); ++i) {
      if (!is_blank(own.value, i, kBlankByte)) continue;
      if (!is_blank(second.outputs[&own - answers.data()], i, kOtherBlankByte)) continue;
      own.unwritten.resize(own.value.count());
      own.unwritten[i] = true;
      ++count;
    }
    const std::string what = fmt::format("leaves {} of the {} elements of {} unwritten", count,
                                         own.value.count(), quote_name(buffer.spec.name));
    if (count > 0 && (count == own.value.count() || !(op_ || buffer.spec.is_partial)))
      refuse(what + (count == own.value.count() ? "" : "; if that is meant, give it \"partial\": true"));
    if (count > 0 && !buffer.spec.is_partial && !std::exchange(has_told_of_unwritten_, true))
      builder_->settings().note(fmt::format("the reference {}, so those are not checked", what));
  }
}

// How the answer moves when the inputs move by a rounding error shows how well it is conditioned.
void ReferenceRun::measure_noise(std::span<const Tensor> inputs, int runs, std::vector<Answer>& answers) {
  const auto is_wide_float = [](const Tensor& tensor) {
    return tensor.dtype == DType::F32 || tensor.dtype == DType::F64;
  };
  std::mt19937_64 random(1);
  for (int run = 0; run < runs && std::ranges::any_of(inputs, is_wide_float); ++run) {
    std::vector<Tensor> nudged(inputs.begin(), inputs.end());
    for (Tensor& tensor : nudged) {
      if (is_wide_float(tensor)) (tensor.dtype == DType::F32 ? nudge<float> : nudge<double>)(tensor, random);
    }
    const Execution execution = execute(std::move(nudged));
    for (std::size_t k = 0; k < execution.outputs.size(); ++k) {
      Answer& answer = answers[k];
      answer.noise.resize(answer.value.count());
      for (std::int64_t i = 0; i < answer.value.count(); ++i) {
        const double moved = std::fabs(value_at(execution.outputs[k], i) - value_at(answer.value, i));
        if (moved < std::numeric_limits<float>::max())
          answer.noise[i] = std::max(answer.noise[i], static_cast<float>(moved));
      }
    }
  }
}

}  // namespace autotune::driver

#include "driver/check/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "codegen/graph/names.h"
#include "codegen/reference/compare.h"
#include "driver/measure/locks.h"
#include "driver/measure/op_problem.h"
#include "driver/model/check_model.h"
#include "driver/run.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

std::vector<SymbolValues> sizes_to_check(const Signature& signature, const Dims& dims) {
  std::vector<SymbolValues> points;
  if (!dims.empty()) {
    for (const SizeBucket& bucket : plan_buckets(signature, dims)) points.push_back(bucket.sizes);
    return points;
  }
  const SymbolValues usual = choose_sizes(signature, dims);
  SymbolValues least, odd;
  for (const Symbol& symbol : signature.symbols) {
    least[symbol.name] = symbol.min;
    odd[symbol.name] = std::min((symbol.min + (usual.at(symbol.name) - symbol.min) / 3) | 1, symbol.max);
  }
  for (const SymbolValues& point : {least, odd, usual}) {
    if (std::ranges::count(points, point) == 0) points.push_back(point);
  }
  return points;
}

std::vector<ChosenKernel> kernels_to_check(Builder& builder, const SymbolValues& sizes,
                                           const CheckOptions& options) {
  using Kind = ConfigChoice::Kind;
  constexpr int kMostRepeats = 200;  // in a row, after which a small space counts as used up
  std::vector<ChosenKernel> kernels;
  std::set<tuner::Config> seen;
  const auto add = [&](const ConfigChoice& choice) {
    ChosenKernel chosen = choose_kernel(builder, sizes, choice);
    const bool fresh = seen.insert(chosen.kernel.config).second;
    if (fresh) kernels.push_back(std::move(chosen));
    return fresh;
  };
  const auto wants_more = [&] { return kernels.size() < options.config_count; };
  for (const ConfigChoice& choice : options.configs) add(choice);
  if (wants_more()) add({Kind::Best});
  if (Store(builder.settings().store).is_bundle()) {
    const std::size_t ranks = find_committed(builder, sizes)->top.size();
    for (std::uint64_t rank = 2; rank <= ranks && wants_more(); ++rank) add({Kind::Rank, rank});
    return kernels;
  }
  if (wants_more()) add({Kind::Default});
  std::uint64_t seed = options.seed * 1'000'000;
  for (int repeats = 0; wants_more() && repeats < kMostRepeats;)
    repeats = add({Kind::Random, ++seed}) ? 0 : repeats + 1;
  return kernels;
}

// The verdict of each compile. The committed kernels are checked as they stand in the store.
std::vector<tuner::Verdict> build_for_check(Builder& builder, std::vector<ChosenKernel>& kernels) {
  const codegen::TilingMode mode = shipped_tiling_mode(builder);
  std::vector<tuner::Config> configs;
  for (const ChosenKernel& chosen : kernels) {
    if (!chosen.kernel.library.empty()) continue;
    configs.push_back(chosen.kernel.config);
    if (!builder.settings().output_path.empty()) builder.keep_folder(chosen.kernel.config, mode);
  }
  const std::vector<Library> libraries =
      configs.empty() ? std::vector<Library>() : builder.build(configs, mode);
  std::vector<tuner::Verdict> verdicts(kernels.size());
  for (std::size_t i = 0, next = 0; i < kernels.size(); ++i) {
    if (!kernels[i].kernel.library.empty()) continue;
    verdicts[i] = libraries[next].verdict;
    kernels[i].kernel.library = libraries[next++].path;
  }
  return verdicts;
}

std::vector<codegen::Expected> expectations(Builder& builder, const SymbolValues& sizes,
                                            std::span<const Tensor> inputs, const CheckOptions& options) {
  const Op& op = builder.op();
  const std::vector<TensorSpec>& specs = op.signature().outputs;
  const bool needs_values =
      options.listed_mismatches || !options.save_path.empty() ||
      std::ranges::any_of(specs, [&](const auto& spec) { return options.tolerances.given_for(spec.dtype); });
  std::vector<codegen::Expected> outputs =
      needs_values && op.graph() != nullptr
          ? codegen::interpret(*op.graph(), sizes, inputs, {.keep_values = true})
          : op.expected_with(builder, sizes, inputs);
  std::vector<std::string> missing;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    codegen::Expected& output = outputs[i];
    if (needs_values && output.value.bytes.empty()) output.value = output.low;
    if (const Tensor* given = expected_output(op.signature(), specs[i], options.expected)) {
      if (given->shape != output.low.shape) {
        bad_input("the expected {} has shape [{}], but the op gives [{}]", codegen::quote_name(specs[i].name),
                  fmt::join(given->shape, ", "), fmt::join(output.low.shape, ", "));
      }
      output = bounds_around(*given, output, options.tolerances);
      continue;
    }
    missing.push_back(codegen::quote_name(specs[i].name));
    if (options.tolerances.given_for(specs[i].dtype))
      output = bounds_around(output.value, output, options.tolerances);
  }
  if (!options.expected.empty() && missing.size() == specs.size()) {
    bad_input("--expect names none of the outputs of {}: {}", op.info().identifier, fmt::join(missing, ", "));
  }
  return outputs;
}

// Of the first run that is wrong, since a fault may show only when tensors are misaligned or packed.
std::vector<Differences> differences_of(const Op& op, Testbed& testbed, const Kernel& kernel,
                                        std::span<const codegen::Expected> expected,
                                        std::size_t most_listed) {
  std::vector<Differences> found;
  for (const Placement placement : {Placement::Aligned, Placement::Back}) {
    for (const bool prepare : {false, true}) {
      const Execution execution = testbed.execute(kernel, placement, prepare);
      found.clear();
      for (std::size_t i = 0; i < execution.outputs.size(); ++i) {
        found.push_back(
            find_differences(op.signature().outputs[i].name, execution.outputs[i], expected[i], most_listed));
      }
      if (std::ranges::any_of(found, &Differences::mismatches)) return found;
      if (!execution.can_prepare) break;
    }
  }
  return found;
}

void profile_config(Testbed& testbed, const Kernel& kernel, const ProfileOptions& options,
                    CheckedConfig& checked) {
  constexpr double kUsualIterations = 1000, kUsualNanoseconds = 2e9;
  tuner::Timing timing = testbed.time(kernel, {.warmup_calls = options.prerun_calls});
  if (timing.verdict.ok()) {
    const double affordable =
        std::clamp(kUsualNanoseconds / std::max(timing.samples_ns[0], 1.0), 5.0, kUsualIterations);
    checked.iterations = options.iterations.value_or(static_cast<int>(affordable));
    int samples = 25;
    while (checked.iterations % samples != 0) --samples;
    timing = testbed.time(kernel, {0, checked.iterations / samples, samples});
  }
  checked.verdict = timing.verdict;
  std::ranges::sort(timing.samples_ns);
  if (timing.verdict.ok()) checked.time_ns = timing.samples_ns[timing.samples_ns.size() / 2];
}

CheckResult check_at(Builder& builder, BoundInputs inputs, const CheckOptions& options) {
  const Op& op = builder.op();
  CheckResult result{builder.target().name, builder.settings().threads, inputs.sizes};
  std::vector<ChosenKernel> kernels = kernels_to_check(builder, inputs.sizes, options);
  std::vector<codegen::Expected> expected = expectations(builder, inputs.sizes, inputs.tensors, options);
  if (!options.save_path.empty()) save_case(op, options.save_path, inputs.tensors, expected);
  for (const codegen::Expected& output : expected) {
    result.elements += output.low.count();
    result.vague_elements += codegen::count_vague(codegen::accepted(output));
  }
  const std::vector<tuner::Verdict> compiles = build_for_check(builder, kernels);
  const std::vector<codegen::Expected> kept =
      options.listed_mismatches ? expected : std::vector<codegen::Expected>();
  Testbed testbed(builder, inputs.sizes, std::move(inputs.tensors), std::move(expected));

  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = kernels[i].kernel;
    CheckedConfig& checked =
        result.configs.emplace_back(CheckedConfig{kernels[i].origin, kernel.config, compiles[i]});
    if (checked.verdict.ok()) checked.verdict = testbed.verify(kernel, Testbed::Rigour::Thorough);
    if (options.listed_mismatches &&
        (checked.verdict.status == tuner::Status::Wrong || (checked.verdict.ok() && i == 0))) {
      checked.differences = differences_of(op, testbed, kernel, kept, *options.listed_mismatches);
    }
  }
  if (options.profile) {
    const WaitingLock quiet_machine = lock_machine(builder.settings());
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (result.configs[i].verdict.ok())
        profile_config(testbed, kernels[i].kernel, *options.profile, result.configs[i]);
    }
  }
  return result;
}

}  // namespace

const Tensor* expected_output(const Signature& signature, const TensorSpec& output,
                              const GivenInputs& expected) {
  auto found = expected.find(output.name);
  if (found == expected.end() && signature.outputs.size() == 1) found = expected.find("");
  return found == expected.end() ? nullptr : &found->second;
}

void save_case(const Op& op, const std::string& path, std::span<const Tensor> inputs,
               std::span<const codegen::Expected> outputs) {
  const Signature& signature = op.signature();
  std::vector<NamedTensor> tensors;
  for (std::size_t i = 0; i + op.info().values.size() < inputs.size(); ++i) {
    tensors.push_back({signature.inputs[i].name, inputs[i]});
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = signature.outputs[i].name;
    if (std::ranges::count(tensors, name, &NamedTensor::name) == 0)
      tensors.push_back({name, outputs[i].value});
  }
  write_tensor_file(path, tensors);
}

void check(const Op& op, const Settings& settings, const CheckOptions& options,
           const std::function<void(const CheckResult&)>& report) {
  if (const ModelOp* model = as_model(op)) return check_model(*model, settings, options, report);
  Builder builder(op, settings);
  require_runnable(builder.target());
  if (!options.inputs.empty())
    return report(check_at(builder, bind_inputs(op, options.inputs, options.dims), options));
  const bool one_point = !options.expected.empty() || !options.save_path.empty();
  for (const SymbolValues& sizes : one_point ? std::vector{choose_sizes(op.signature(), options.dims)}
                                             : sizes_to_check(op.signature(), options.dims)) {
    require_memory_to_check(op.signature(), sizes);
    report(check_at(builder, {op.sample_inputs(sizes, options.seed), sizes}, options));
  }
}

}  // namespace autotune::driver

#include "driver/jobs/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "codegen/reference/compare.h"
#include "driver/jobs/op_problem.h"
#include "driver/jobs/run.h"
#include "driver/jobs/whole_model_case.h"
#include "driver/jobs/withdrawal.h"
#include "driver/measure/locks.h"
#include "driver/results/ready_kernels.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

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
  const codegen::TilingMode mode = builder.shipped_mode();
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

// The reference's answer to the inputs, or the caller's where it gives one.
Case case_to_check(Builder& builder, const SymbolValues& sizes, std::vector<Tensor> inputs,
                   const CheckOptions& options) {
  const Op& op = builder.op();
  const std::vector<TensorSpec>& specs = op.signature().outputs;
  const bool needs_values =
      options.listed_mismatches || !options.save_path.empty() ||
      std::ranges::any_of(specs, [&](const auto& spec) { return options.tolerances.given_for(spec.dtype); });
  Case checked;
  if (op.graph() != nullptr) {
    checked.expected = codegen::interpret(*op.graph(), sizes, inputs, {.keep_values = needs_values});
    checked.inputs = std::move(inputs);
  } else {
    checked = builder.op().oracle(builder, sizes)->case_of(std::move(inputs));
  }
  std::vector<std::string> missing;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    codegen::Expected& output = checked.expected[i];
    if (!checked.rules.empty() && options.tolerances.given_for(specs[i].dtype))
      checked.rules[i].most_total_error.reset();
    if (needs_values && output.value.bytes.empty()) output.value = output.low;
    if (const Tensor* given = expected_output(op.signature(), specs[i], options.expected)) {
      if (given->shape != output.low.shape) {
        bad_input("the expected {} has shape [{}], but the op gives [{}]", quote_name(specs[i].name),
                  fmt::join(given->shape, ", "), fmt::join(output.low.shape, ", "));
      }
      output = bounds_around(*given, output, options.tolerances);
      continue;
    }
    missing.push_back(quote_name(specs[i].name));
    if (options.tolerances.given_for(specs[i].dtype))
      output = bounds_around(output.value, output, options.tolerances);
  }
  if (!options.expected.empty() && missing.size() == specs.size()) {
    bad_input("--expect names none of the outputs of {}: {}", op.info().identifier, fmt::join(missing, ", "));
  }
  for (std::size_t i = 0; i < checked.rules.size(); ++i)
    accept_anything(checked.expected[i], checked.rules[i].unwritten);
  return checked;
}

// Of the first run that is wrong, since a fault may show only when tensors are misaligned or packed.
std::vector<Differences> differences_of(const Op& op, Testbed& testbed, const Built& kernel, int case_index,
                                        std::span<const codegen::Expected> expected,
                                        std::size_t most_listed) {
  std::vector<Differences> found;
  for (const Placement placement : {Placement::Aligned, Placement::Back}) {
    for (const bool prepare : {false, true}) {
      const Execution execution =
          testbed.execute(kernel, {.placement = placement, .prepare = prepare, .case_index = case_index});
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

void profile_config(Testbed& testbed, const Built& kernel, const ProfileOptions& options,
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

bool has_own_judgement(const CheckOptions& options) {
  return !options.expected.empty() || !options.tolerances.absolute.empty() ||
         !options.tolerances.relative.empty();
}

// The caller's own answers and tolerances may be what is wrong, so they withdraw a kernel only if the
// reference agrees, or there is none.
void withdraw_what_failed(Builder& builder, const SymbolValues& sizes, Verifier& verifier,
                          std::span<const Built> kernels, std::vector<Finding> findings,
                          const CheckOptions& options) {
  if (std::ranges::none_of(findings, proves_a_fault, &Finding::verdict)) return;
  const bool is_only_judge = builder.op().info().reference == "default" && !options.expected.empty() &&
                             options.tolerances.absolute.empty() && options.tolerances.relative.empty();
  std::optional<Verifier> by_reference;
  if (has_own_judgement(options) && !is_only_judge) {
    if (Store(builder.settings().store).builds(builder.op().info().id).empty()) return;
    by_reference.emplace(builder, sizes,
                         builder.op().oracle(builder, sizes)->case_of(verifier.testbed().inputs(0)));
    findings = by_reference->verify_to_ship(kernels);
  }
  if (withdraw_failures(builder, sizes, by_reference ? *by_reference : verifier, kernels, findings) &&
      !options.inputs.empty() && !is_only_judge && !Store(builder.settings().store).is_bundle())
    KnownFailures(builder).add_counterexample(sizes, verifier.testbed().inputs(0));
}

// Without `inputs`, on samples.
CheckResult check_at(const Workload& workload, Builder& builder, const SymbolValues& sizes,
                     std::optional<std::vector<Tensor>> inputs, const CheckOptions& options) {
  const Op& op = builder.op();
  CheckResult result{builder.target().name, builder.settings().threads, sizes};
  const std::vector<ConfigChoice> of_model =
      options.configs.empty() ? std::vector<ConfigChoice>(1) : options.configs;
  std::vector<ChosenKernel> chosen = workload.is_cut() ? ready_kernels(workload, builder, sizes, of_model)
                                                       : kernels_to_check(builder, sizes, options);
  const auto case_of = [&](std::vector<Tensor> tensors) {
    return workload.is_cut() ? whole_model_case(op, sizes, std::move(tensors), options)
                             : case_to_check(builder, sizes, std::move(tensors), options);
  };
  std::optional<Verifier> verifier;
  if (inputs || has_own_judgement(options) || !options.save_path.empty()) {
    if (!inputs)
      inputs = op.graph() ? op.sample_inputs(sizes, options.seed)
                          : builder.op().oracle(builder, sizes)->first_case(options.seed).inputs;
    Case only = case_of(std::move(*inputs));
    if (!options.save_path.empty()) save_case(op, options.save_path, only.inputs, only.expected);
    verifier.emplace(builder, sizes, std::move(only));
  } else {
    verifier.emplace(builder, sizes, options.seed);
  }
  Testbed& testbed = verifier->testbed();
  for (const codegen::Expected& output : testbed.bounds(0)) {
    result.elements += output.low.count();
    result.vague_elements += codegen::count_vague(codegen::accepted(output));
  }

  const std::vector<tuner::Verdict> compiles = build_for_check(builder, chosen);
  std::vector<Built> kernels;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (compiles[i].ok()) kernels.push_back(chosen[i].kernel);
  }
  const std::vector<Finding> findings = verifier->verify_to_ship(kernels);
  std::map<int, Case> listed_cases;
  for (std::size_t i = 0, next = 0; i < chosen.size(); ++i) {
    const Finding finding = compiles[i].ok() ? findings[next++] : Finding{compiles[i]};
    CheckedConfig& checked = result.configs.emplace_back(
        CheckedConfig{chosen[i].origin, chosen[i].kernel.config, finding.verdict});
    if (!options.listed_mismatches || finding.case_index < 0) continue;
    if (finding.verdict.status != tuner::Status::Wrong && !(finding.verdict.ok() && i == 0)) continue;
    const int index = finding.verdict.ok() ? 0 : finding.case_index;
    if (!listed_cases.contains(index)) listed_cases[index] = case_of(testbed.inputs(index));
    checked.differences = differences_of(op, testbed, chosen[i].kernel, index, listed_cases[index].expected,
                                         *options.listed_mismatches);
  }
  if (options.profile) {
    const WaitingLock quiet_machine = lock_machine(builder.settings());
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (result.configs[i].verdict.ok())
        profile_config(testbed, chosen[i].kernel, *options.profile, result.configs[i]);
    }
    if (op.info().reference == "entry")
      result.reference_ns = op.oracle(builder, sizes)->reference_ns(testbed.inputs(0));
  }
  try {
    if (!workload.is_cut()) withdraw_what_failed(builder, sizes, *verifier, kernels, findings, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unavailable) throw;
    builder.settings().note(
        fmt::format("error: a kernel that failed could not be withdrawn: {}", error.what()));
  }
  return result;
}

void check_pieces(const Workload& model, std::span<const SizeBucket> points, const Settings& settings,
                  CheckOptions options, const std::function<void(const CheckResult&)>& report) {
  options.inputs.clear();
  options.expected.clear();
  options.save_path.clear();
  std::map<const Workload*, Dims> dims;
  for (const SizeBucket& point : points) {
    for (const UnitUse& use : model.units_at(point.sizes)) {
      for (const auto& [name, size] : use.sizes) dims[use.unit][name].push_back(size);
    }
  }
  for (const auto& piece : model.pieces()) {
    options.dims = dims[piece.get()];
    check(*piece, settings, options, [&](CheckResult result) {
      result.piece = piece->info().identifier;
      report(result);
    });
  }
}

}  // namespace

std::string saved_name(const Signature& signature, const TensorSpec& output) {
  const bool replaces_namesake = output.into && signature.inputs[*output.into].name == output.name;
  return replaces_namesake ? output.name + ".out" : output.name;
}

const Tensor* expected_output(const Signature& signature, const TensorSpec& output,
                              const GivenInputs& expected) {
  auto found = expected.find(saved_name(signature, output));
  if (found == expected.end()) found = expected.find(output.name);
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
    const std::string name = saved_name(signature, signature.outputs[i]);
    if (std::ranges::count(tensors, name, &NamedTensor::name) == 0)
      tensors.push_back({name, outputs[i].value});
  }
  write_tensor_file(path, tensors);
}

void check(const Workload& workload, const Settings& settings, const CheckOptions& options,
           const std::function<void(const CheckResult&)>& report) {
  const bool has_own_case =
      !options.inputs.empty() || !options.expected.empty() || !options.save_path.empty();
  if (workload.is_cut() && !has_own_case)
    return check_pieces(workload, workload.plan_sizes(options.dims), settings, options, report);
  workload.require_whole();
  Builder builder(workload.whole(), settings);
  require_results(builder.target());
  std::optional<std::vector<Tensor>> inputs;
  std::vector<SymbolValues> points;
  if (options.inputs.empty()) {
    points = has_own_case ? std::vector{workload.choose_sizes(options.dims)}
                          : sizes_to_check(workload.signature(), options.dims);
  } else {
    BoundInputs bound = bind_inputs(workload.whole(), options.inputs, options.dims);
    inputs = std::move(bound.tensors);
    points = {bound.sizes};
  }
  // Tolerances that suit a model's outputs say nothing of a piece's.
  CheckOptions for_pieces = workload.is_cut() ? options : CheckOptions();
  for_pieces.tolerances = {};
  for (const SymbolValues& sizes : points) {
    require_memory_to_check(workload.signature(), sizes);
    const CheckResult result = check_at(workload, builder, sizes, std::exchange(inputs, {}), options);
    check_pieces(workload, std::array{SizeBucket{sizes}}, settings, for_pieces, report);
    report(result);
  }
}

}  // namespace autotune::driver

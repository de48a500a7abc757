#include "driver/jobs/compile.h"

#include "driver/jobs/op_problem.h"
#include "driver/measure/verifier.h"
#include "driver/results/ready_kernels.h"
#include "driver/workload/join_pieces.h"
#include "driver/workload/make_plan.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver {

namespace {

// Sources whose knobs are all settled.
struct FixedSource : KernelSource {
  codegen::Sources text;
  std::vector<std::string> flags;

  tuner::Space space(const SymbolValues& /*sizes*/) const override { return {}; }
  codegen::Sources sources(const tuner::Config& /*config*/, codegen::TilingMode /*mode*/) const override {
    return text;
  }
  std::vector<std::string> compiler_flags() const override { return flags; }
};

// One library for a CPU, in which each piece has the config that `choice` gives it at the model's sizes.
Compiled compile_pieces(const Workload& model, const Settings& settings, const ConfigChoice& choice,
                        const SymbolValues& sizes, BuildPart part) {
  constexpr auto kMode = codegen::TilingMode::Frozen;
  const std::vector<UnitUse> uses = model.units_at(sizes);
  std::vector<codegen::Sources> pieces;
  auto joined = std::make_unique<FixedSource>();
  const std::string origin =
      choose_pieces(uses, settings, choice, [&](Builder& own, const SymbolValues& at, ChosenKernel& chosen) {
        codegen::GeneratorOptions options = own.generator_options();
        options.is_piece = true;
        const auto source = own.op().kernel_source(own.target(), options);
        // The config may be of another build, whose knobs had other values.
        const tuner::Space space = source->space(at);
        pieces.push_back(source->sources(space.config(space.nearest_point(chosen.kernel.config)), kMode));
        joined->flags = source->compiler_flags();
      });
  joined->text = join_pieces(model.info().identifier, make_plan(model, uses), model.signature(), pieces);
  Builder builder(model.whole(), settings, std::move(joined));
  return compile_config(builder, {.origin = origin, .threads = builder.settings().threads}, kMode, part);
}

}  // namespace

BuildPart parse_build_part(std::string_view name) {
  const std::string stage = ascii_lower(name);
  if (stage != "all" && stage != "host" && stage != "device")
    bad_input("--stage takes all, host or device, not {}", quote_name(stage));
  return stage == "all" ? BuildPart::All : stage == "host" ? BuildPart::Host : BuildPart::Device;
}

Compiled compile(const Workload& workload, const Settings& settings, const ConfigChoice& choice,
                 const Dims& dims, BuildPart part) {
  workload.require_whole();
  const Op& op = workload.whole();
  Settings for_one_target = settings;
  const bool from_bundle = Store(settings.store).is_bundle();
  if (settings.target.empty() && !from_bundle)
    for_one_target.target = op.info().device.empty() ? "cpu" : op.info().device;
  const bool is_part = part != BuildPart::All;
  if (from_bundle && is_part)
    fail(ErrorKind::WorkFailed, "a bundle compiles nothing, and holds only whole libraries");
  Builder builder(op, for_one_target);
  const SymbolValues sizes = workload.choose_sizes(dims);
  if (workload.is_cut()) {
    if (from_bundle)
      fail(ErrorKind::WorkFailed, "a bundle compiles nothing, and holds a model only as its pieces");
    if (builder.target().is_host()) return compile_pieces(workload, for_one_target, choice, sizes, part);
    settings.note(
        "a GPU's library cannot hold a model's tuned pieces, so this is built as one op; `autotune export` "
        "ships those");
  }
  const auto mode = settings.force_unknown ? codegen::TilingMode::Runtime : codegen::TilingMode::Frozen;

  ChosenKernel chosen = choose_kernel(builder, sizes, choice);
  // A kept folder must hold the sources of the very library that is returned.
  const bool keeps_folder = !settings.output_path.empty() && !from_bundle;
  if (!from_bundle &&
      (chosen.from_other_build || keeps_folder || is_part || mode != builder.shipped_mode())) {
    const tuner::Space space = builder.space(sizes);
    chosen = {{"", space.config(space.nearest_point(chosen.kernel.config))},
              chosen.origin,
              builder.settings().threads};
  }
  // Unlike a generated kernel, a user's has no tests of ours behind it.
  if (op.info().is_users_kernel() && !is_part) {
    build_chosen(builder, {&chosen, 1}, mode);
    verify_if_fallback(builder, sizes, choice, chosen);
  }
  return compile_config(builder, std::move(chosen), mode, part);
}

Compiled compile_header(const Workload& workload, const Settings& settings, const ConfigChoice& choice,
                        const Dims& dims) {
  const Op& op = workload.whole();
  if (!op.info().is_users_kernel())
    bad_input("--emit header is for a kernel spec; --output-path keeps the sources of a generated op");
  Builder builder(op, settings);
  std::vector<SizedConfig> buckets;
  ChosenKernel chosen;
  for (const SizeBucket& bucket : plan_buckets(op.signature(), dims)) {
    chosen = choose_kernel(builder, bucket.sizes, choice);
    // Sizes that share a config share a bucket.
    if (!buckets.empty() && buckets.back().config == chosen.kernel.config && bucket.low.size() == 1) {
      buckets.back().high = bucket.high;
      continue;
    }
    if (chosen.kernel.library.empty() && runs_here(builder.target())) {
      build_chosen(builder, {&chosen, 1}, codegen::TilingMode::Frozen);
      require_right_default(builder, bucket.sizes, chosen.kernel);
    }
    buckets.push_back({bucket.low, bucket.high, chosen.kernel.config});
  }
  return {op.header(buckets),
          chosen.kernel.config,
          chosen.origin,
          builder.target().name,
          chosen.threads,
          "",
          {},
          op.info().identifier,
          op.info().id};
}

Compiled compile_config(Builder& builder, ChosenKernel chosen, codegen::TilingMode mode, BuildPart part) {
  build_chosen(builder, {&chosen, 1}, mode, part);
  return {read_library(chosen.kernel.library),
          chosen.kernel.config,
          chosen.origin,
          builder.target().name,
          chosen.threads,
          chosen.folder,
          chosen.resources,
          builder.op().info().identifier,
          builder.op().info().id};
}

}  // namespace autotune::driver

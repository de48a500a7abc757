#include "driver/model/compile_model.h"

#include "driver/model/join_pieces.h"
#include "driver/model/loaded_model.h"
#include "driver/model/make_plan.h"

namespace autotune::driver {
namespace {

// Sources whose knobs are all settled.
class FixedSource : public KernelSource {
 public:
  codegen::Sources text;
  std::vector<std::string> flags;

  tuner::Space space(const SymbolValues& /*sizes*/) const override {
    return tuner::Space(std::vector<tuner::Knob>());
  }
  codegen::Sources sources(const tuner::Config& /*config*/, codegen::TilingMode /*mode*/) const override {
    return text;
  }
  std::vector<std::string> compiler_flags() const override { return flags; }
};

// The model, with these sources in place of generated ones.
class JoinedModel : public Op {
 public:
  JoinedModel(const ModelOp& model, FixedSource source)
      : Op(model.info()), model_(model), source_(std::move(source)) {}

  std::unique_ptr<KernelSource> kernel_source(const Target& /*target*/,
                                              const codegen::GeneratorOptions& /*options*/) const override {
    return std::make_unique<FixedSource>(source_);
  }
  std::vector<Tensor> sample_inputs(const SymbolValues& sizes, std::uint64_t seed) const override {
    return model_.sample_inputs(sizes, seed);
  }
  std::vector<codegen::Expected> expected(const SymbolValues& sizes,
                                          std::span<const Tensor> inputs) const override {
    return model_.expected(sizes, inputs);
  }
  Work work(const SymbolValues& sizes) const override { return model_.work(sizes); }
  std::string stored_source() const override { return model_.stored_source(); }

 private:
  const ModelOp& model_;
  FixedSource source_;
};

}  // namespace

Compiled compile_model(const ModelOp& model, const Settings& settings, const ConfigChoice& choice,
                       const SymbolValues& sizes, BuildStage stage) {
  constexpr auto kMode = codegen::TilingMode::Frozen;
  require_config_of_model(choice);
  Plan plan = make_plan(model);
  std::vector<codegen::Sources> pieces;
  FixedSource joined;
  std::string origin;
  for (const PieceUse& use : model.uses_at(sizes)) {
    for (const std::size_t step : use.steps) plan.steps[step].op = static_cast<int>(pieces.size());
    const Op& piece = *model.pieces()[use.piece];
    Builder builder(piece, settings);
    const ChosenKernel chosen = choose_kernel(builder, use.sizes, choice);
    const auto source = piece.kernel_source(
        builder.target(), {piece.info().identifier, builder.settings().threads, settings.force_unknown});
    // The config may be of another build, whose knobs had other values.
    const tuner::Space space = source->space(use.sizes);
    pieces.push_back(source->sources(space.config(space.nearest_point(chosen.kernel.config)), kMode));
    joined.flags = source->compiler_flags();
    origin = origin.empty() || origin == chosen.origin ? chosen.origin : "best";
  }
  const Signature& signature = model.signature();
  joined.text = join_pieces(model.info().identifier, plan,
                            static_cast<int>(signature.inputs.size() + signature.outputs.size()), pieces);
  const JoinedModel whole(model, std::move(joined));
  Builder builder(whole, settings);
  return compile_config(builder, {.origin = origin, .threads = builder.settings().threads}, kMode, stage);
}

}  // namespace autotune::driver

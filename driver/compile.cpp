#include "driver/compile.h"

#include "driver/measure/op_problem.h"
#include "driver/model/compile_model.h"
#include "driver/model/model_sizes.h"
#include "runtime/base/error.h"

namespace autotune::driver {

Compiled compile(const Op& op, const Settings& settings, const ConfigChoice& choice, const Dims& dims,
                 BuildStage stage) {
  Settings for_one_target = settings;
  const bool from_bundle = Store(settings.store).is_bundle();
  if (settings.target.empty() && !from_bundle)
    for_one_target.target = op.info().device.empty() ? "cpu" : op.info().device;
  const bool is_part = stage != BuildStage::All;
  if (from_bundle && is_part)
    fail(ErrorKind::WorkFailed, "a bundle compiles nothing, and holds only whole libraries");
  Builder builder(op, for_one_target);
  const ModelOp* model = as_model(op);
  const SymbolValues sizes = model ? choose_model_sizes(*model, dims) : choose_sizes(op.signature(), dims);
  if (model) {
    model->require_whole();
    if (from_bundle)
      fail(ErrorKind::WorkFailed, "a bundle compiles nothing, and holds a model only as its pieces");
    if (!builder.target().is_cuda()) return compile_model(*model, for_one_target, choice, sizes, stage);
    settings.note(
        "a GPU's library cannot hold a model's tuned pieces, so this is built as one op; `autotune export` "
        "ships those");
  }
  const auto mode = settings.force_unknown ? codegen::TilingMode::Runtime : codegen::TilingMode::Frozen;

  ChosenKernel chosen = choose_kernel(builder, sizes, choice);
  // A kept folder must hold the sources of the very library that is returned.
  const bool keeps_folder = !settings.output_path.empty() && !from_bundle;
  if (!from_bundle &&
      (chosen.from_other_build || keeps_folder || is_part || mode != shipped_tiling_mode(builder))) {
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
  return compile_config(builder, std::move(chosen), mode, stage);
}

Compiled compile_config(Builder& builder, ChosenKernel chosen, codegen::TilingMode mode, BuildStage stage) {
  build_chosen(builder, {&chosen, 1}, mode, stage);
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

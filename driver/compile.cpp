#include "driver/compile.h"

#include "driver/measure/op_problem.h"
#include "driver/model/model_sizes.h"

namespace autotune::driver {

Compiled compile(const Op& op, const Settings& settings, const ConfigChoice& choice, const Dims& dims) {
  Settings for_one_target = settings;
  const bool from_bundle = Store(settings.store).is_bundle();
  if (settings.target.empty() && !from_bundle) for_one_target.target = "cpu";
  Builder builder(op, for_one_target);
  const ModelOp* model = as_model(op);
  if (model) {
    model->require_whole();
    settings.note(
        "one library cannot hold a model's tuned pieces, so this is built as one op; `autotune export` ships "
        "those");
  }
  const SymbolValues sizes = model ? choose_model_sizes(*model, dims) : choose_sizes(op.signature(), dims);
  const auto mode = settings.force_unknown ? codegen::TilingMode::Runtime : codegen::TilingMode::Frozen;

  ChosenKernel chosen = choose_kernel(builder, sizes, choice);
  // A kept folder must hold the sources of the very library that is returned.
  const bool keeps_folder = !settings.output_path.empty() && !from_bundle;
  if (!from_bundle && (chosen.from_other_build || keeps_folder || mode != shipped_tiling_mode(builder))) {
    const tuner::Space space = builder.space(sizes);
    chosen = {{"", space.config(space.nearest_point(chosen.kernel.config))},
              chosen.origin,
              builder.settings().threads};
  }
  build_chosen(builder, {&chosen, 1}, mode);
  return {read_library(chosen.kernel.library),
          chosen.kernel.config,
          chosen.origin,
          builder.target().name,
          chosen.threads,
          chosen.folder,
          chosen.resources};
}

}  // namespace autotune::driver

#include "driver/results/ready_kernels.h"

#include "driver/workload/make_plan.h"
#include "runtime/base/hash.h"
#include "runtime/store/manifest_json.h"

namespace autotune::driver {
namespace {

// A piece's builder goes before the next is made, since each has compilers of its own. So its library moves.
ChosenKernel ready_plan(const Workload& model, Builder& builder, const SymbolValues& sizes,
                        const ConfigChoice& choice) {
  const std::vector<UnitUse> uses = model.units_at(sizes);
  std::vector<Built> pieces;
  ChosenKernel plan{.threads = builder.settings().threads};
  plan.origin = choose_pieces(
      uses, builder.settings(), choice, [&](Builder& own, const SymbolValues& at, ChosenKernel& chosen) {
        build_chosen(own, {&chosen, 1}, own.shipped_mode());
        verify_if_fallback(own, at, choice, chosen);
        pieces.push_back({keep_library(builder, chosen.kernel.library), chosen.kernel.config});
      });
  plan.kernel = assemble_plan(model, builder, uses, pieces);
  return plan;
}

std::string keep_file(Builder& builder, const std::string& bytes, const std::string& name) {
  std::string path = builder.scratch_folder() + "/" + name;
  if (!path_exists(path)) write_build_file(path, bytes);
  return path;
}

}  // namespace

std::string keep_library(Builder& builder, const std::string& path) {
  const std::string bytes = read_library(path);
  return keep_file(builder, bytes, hash_text(bytes) + ".so");
}

Built assemble_plan(const Workload& model, Builder& builder, std::span<const UnitUse> uses,
                    std::span<const Built> pieces) {
  Built plan;
  Hasher everything;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const BuiltPiece& piece = plan.pieces.emplace_back(
        BuiltPiece{pieces[i].library, uses[i].unit->info().name, write_signature(uses[i].unit->signature()),
                   config_text_for_manifest(pieces[i].config)});
    everything.add(piece.library).add(piece.config);
  }
  plan.library = keep_file(builder, write_plan(make_plan(model, uses)), everything.hex() + ".plan");
  return plan;
}

std::string choose_pieces(std::span<const UnitUse> uses, const Settings& settings, const ConfigChoice& choice,
                          const std::function<void(Builder&, const SymbolValues&, ChosenKernel&)>& take) {
  if (!choice.overrides.empty())
    bad_input(
        "each piece of a model has its own knobs, so its config is best, default, rank:N or random:SEED");
  std::string origin;
  for (const UnitUse& use : uses) {
    Builder builder(use.unit->whole(), settings);
    ChosenKernel chosen = choose_kernel(builder, use.sizes, choice);
    take(builder, use.sizes, chosen);
    origin = origin.empty() || origin == chosen.origin ? chosen.origin : "best";
  }
  return origin;
}

std::vector<ChosenKernel> ready_kernels(const Workload& workload, Builder& builder, const SymbolValues& sizes,
                                        std::span<const ConfigChoice> choices) {
  workload.require_whole();
  std::vector<ChosenKernel> kernels;
  for (const ConfigChoice& choice : choices)
    kernels.push_back(workload.is_cut() ? ready_plan(workload, builder, sizes, choice)
                                        : choose_kernel(builder, sizes, choice));
  build_chosen(builder, kernels, builder.shipped_mode());
  return kernels;
}

}  // namespace autotune::driver

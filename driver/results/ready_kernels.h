// A workload with a kernel for each of its units, ready for the run worker.
#pragma once

#include "driver/results/choose_kernel.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

// One for each choice, compiled where the store lacks it. Nothing is committed. `builder` is that of the
// whole, and keeps the files. A model's origin is "rank:1" or "default" if every piece has that, else "best".
std::vector<ChosenKernel> ready_kernels(const Workload& workload, Builder& builder, const SymbolValues& sizes,
                                        std::span<const ConfigChoice> choices);

// Returns the path of a copy that lasts as long as the builder.
std::string keep_library(Builder& builder, const std::string& path);

// The plan that runs each use with its kernel in `pieces`.
Built assemble_plan(const Workload& model, Builder& builder, std::span<const UnitUse> uses,
                    std::span<const Built> pieces);

// For each of a model's uses in turn, calls `take` with the builder of its piece and the kernel that `choice`
// gives it. Returns their origin. Throws BadInput if the choice names knobs.
std::string choose_pieces(std::span<const UnitUse> uses, const Settings& settings, const ConfigChoice& choice,
                          const std::function<void(Builder&, const SymbolValues&, ChosenKernel&)>& take);

}  // namespace autotune::driver

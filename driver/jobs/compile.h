// Builds one config of an op, with no search and no timing.
#pragma once

#include <string>

#include "driver/core/buckets.h"
#include "driver/results/choose_kernel.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

struct Compiled {
  std::string library;  // the bytes of a shared library with the kernel ABI
  tuner::Config config;
  std::string origin;  // of the config: "rank:1", "default"...
  std::string target;
  int threads = 1;
  std::string folder;          // the build folder, if one was kept
  tuner::Resources resources;  // from the compiler's report, if it compiled for a GPU just now
  std::string name;            // the op's identifier
  std::string op_id;
};

// "all", "host" or "device". Throws BadInput.
BuildPart parse_build_part(std::string_view name);

// The library serves the symbols' whole ranges; `dims` only picks the sizes that its config suits. Its tiling
// knobs are compiled in, unless the settings say force_unknown or the store is a bundle.
Compiled compile(const Workload& workload, const Settings& settings, const ConfigChoice& choice = {},
                 const Dims& dims = {}, BuildPart part = BuildPart::All);

// For a user's kernel: the chosen config as a C header. With symbols and no `dims`, that of each committed
// bucket.
Compiled compile_header(const Workload& workload, const Settings& settings, const ConfigChoice& choice,
                        const Dims& dims);

// Builds `chosen` unless it has its library already.
Compiled compile_config(Builder& builder, ChosenKernel chosen, codegen::TilingMode mode, BuildPart part);

}  // namespace autotune::driver

// Which config a job uses when it does not search, and the library for it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "driver/measure/testbed.h"
#include "driver/results/result.h"

namespace autotune::driver {

struct ConfigChoice {
  enum class Kind { Best, Default, Rank, Random };
  Kind kind = Kind::Best;                        // the committed winner, or without one the default
  std::uint64_t number = 0;                      // the rank, or the seed
  std::map<std::string, std::string> overrides;  // knobs to change in that config
};

// "best", "default", "rank:2" or "random:7", and after it or alone "KNOB=VALUE,KNOB=VALUE"; or a JSON object
// of knobs. Throws BadInput.
ConfigChoice parse_config_choice(std::string_view text);

// The intact ranks that serve these sizes: of this very build, or else of the build that the runtime would
// take. Throws WorkFailed where a bundle has none, since nothing may be compiled in its place.
std::optional<TuneResult> find_committed(const Builder& builder, const SymbolValues& sizes);

struct ChosenKernel {
  Built kernel;                   // its library is a committed one, or else empty until build_chosen()
  std::string origin;             // "rank:1", "default", "random:7", "default,UNROLL=4"
  int threads = 1;                // that it was made for
  std::string folder;             // the build folder, if it was compiled and one was kept
  bool from_other_build = false;  // committed with other threads or options, or by another release
  tuner::Resources resources;     // if it was compiled
};

ChosenKernel choose_kernel(Builder& builder, const SymbolValues& sizes, const ConfigChoice& choice);

// Compiles those that have no library. Throws WorkFailed with the compiler's message.
void build_chosen(Builder& builder, std::span<ChosenKernel> kernels, codegen::TilingMode mode,
                  BuildPart part = BuildPart::All);

// Where the best kernel was asked for and the default stands in, as none is committed: throws WorkFailed
// unless that passes verification.
void verify_if_fallback(Builder& builder, const SymbolValues& sizes, const ConfigChoice& choice,
                        const ChosenKernel& chosen);

// Throws Unavailable.
std::string read_library(const std::string& path);

}  // namespace autotune::driver

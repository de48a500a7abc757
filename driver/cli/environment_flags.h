// The options that a graph compiler passes in AUTOFUSE_FLAGS and AUTOFUSE_DFX_FLAGS.
#pragma once

#include "driver/cli/command.h"

namespace autotune::cli {

inline constexpr const char* kFlags = "AUTOFUSE_FLAGS";
inline constexpr const char* kDebugFlags = "AUTOFUSE_DFX_FLAGS";

// A graph compiler's name for one of our options.
struct Alias {
  std::string_view name;
  std::string_view option;
  std::string_view variable;  // the only one that it is read from, if any
};
inline constexpr Alias kAliases[] = {{"soc-version", "target", ""},
                                     {"autofuse-enable-pgo", "search", kFlags},
                                     {"codegen-compile-debug", "keep-build-folder", kDebugFlags},
                                     {"autofuse-pgo-topn", "topn", kDebugFlags}};

// Fills in those of `options` that the command line left out and that the environment may give. The variables
// are shared with other programs, so an unknown key is passed over, and a bad value only warns.
void add_environment_flags(const std::vector<Option>& options, Arguments& arguments);

// Turns --keep-build-folder into an --output-path, and says where that is. Throws Unavailable.
void choose_kept_folder(Arguments& arguments);

}  // namespace autotune::cli

// The options that a graph compiler passes in AUTOFUSE_FLAGS and AUTOFUSE_DFX_FLAGS.
#pragma once

#include "driver/cli/command.h"

namespace autotune::cli {

// Our name for an option that is spelt with dashes: --soc-version is --target.
std::string_view canonical_option(std::string_view name);

// Fills in those of `options` that the command line left out and that the environment may give. The variables
// are shared with other programs, so an unknown key is passed over, and a bad value only warns.
void add_environment_flags(const std::vector<Option>& options, Arguments& arguments);

// Turns --keep-build-folder into an --output-path, and says where that is. Throws Unavailable.
void choose_kept_folder(Arguments& arguments);

}  // namespace autotune::cli

// The command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/cli/command.h"

namespace autotune::cli {

struct Invocation {
  const Command* command = nullptr;
  Arguments arguments;
};

// The first command is the one meant when none is named. Nothing if it printed the help or the version.
// Throws BadInput.
std::optional<Invocation> parse_command_line(const std::vector<Command>& commands,
                                             std::vector<std::string> words);

}  // namespace autotune::cli

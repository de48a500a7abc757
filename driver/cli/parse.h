// The command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/cli/command.h"

namespace autotune::cli {

inline constexpr std::string_view kPurpose =
    "compiles fused tensor ops, and searches for their fastest kernels";
inline constexpr std::string_view kUsage = "autotune [COMMAND] [OPTIONS] [OP...]";

// Its own, and those that every command takes.
std::vector<Option> all_options_of(const Command& command);
std::string usage_of(const Command& command);

struct Invocation {
  const Command* command = nullptr;
  Arguments arguments;
};

// The first command is the one meant when none is named. Nothing if it printed the help or the version.
// Throws BadInput.
std::optional<Invocation> parse_command_line(const std::vector<Command>& commands,
                                             std::vector<std::string> words);

}  // namespace autotune::cli

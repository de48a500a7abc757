// The manual page, made from the commands' tables.
#include <fmt/format.h>

#include "driver/cli/parse.h"
#include "driver/cli/print.h"

namespace autotune::cli {
namespace {

// As a line of text, whatever it starts with.
std::string roff(std::string_view text) {
  std::string result = "\\&";
  for (const char letter : text) {
    result += letter == '\\'   ? "\\e"
              : letter == '-'  ? "\\-"
              : letter == '\'' ? "\\(aq"
              : letter == '`'  ? "\\(ga"
                               : std::string(1, letter);
  }
  return result;
}

std::string roff_options(const std::vector<Option>& options) {
  std::string text;
  for (const Option& known : options) {
    text += fmt::format(".TP\n\\fB\\-\\-{}\\fR \\fI{}\\fR\n{}\n", roff(known.name), roff(known.value),
                        roff(known.help));
  }
  return text;
}

int print_manual(const Arguments& /*arguments*/) {
  const std::vector<Command> commands = all_commands();
  std::string page = fmt::format(R"(.TH AUTOTUNE 1 "" "autotune {}" "User Commands"
.SH NAME
autotune \- {}
.SH SYNOPSIS
{}
.SH OPTIONS
Every command takes these.
{}.SH COMMANDS
With none named, the command is {}.
)",
                                 AUTOTUNE_VERSION, roff(kPurpose), roff(kUsage),
                                 roff_options(all_options_of({})), commands.front().name);
  for (const Command& command : commands) {
    page += fmt::format(".SS {}\n{}.\n{}", roff(usage_of(command)), roff(command.summary),
                        roff_options(command.options));
  }
  page += R"(.SH EXIT STATUS
0 on success, 1 if the work failed, 2 for bad input, 3 if the machine lacks something, and 130 if interrupted.
)";
  print_document(page);
  return 0;
}

}  // namespace

Command man_command() { return {"man", "Print the manual page, for `man -l -`", "", 0, 0, {}, print_manual}; }

}  // namespace autotune::cli

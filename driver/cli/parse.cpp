#include "driver/cli/parse.h"

#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "codegen/graph/names.h"
#include "driver/cli/environment_flags.h"
#include "driver/cli/print.h"
#include "runtime/base/error.h"

namespace autotune::cli {
namespace {

std::vector<Option> all_options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.push_back(
      {"store", "DIR", "a store or a bundle (default: $AUTOTUNE_HOME, or autotune in the user's cache)"});
  options.push_back({"json", "", "print one JSON object a line"});
  return options;
}

// Spells each long option as one word, "--name=value", with dashes for underscores and a value for every
// flag. The parser then takes a value such as -O3 for what it is.
std::vector<std::string> join_options(const std::vector<std::string>& words,
                                      const std::vector<Option>& options) {
  std::vector<std::string> joined;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      joined.insert(joined.end(), word, words.end());
      break;
    }
    std::string& text = joined.emplace_back(*word);
    if (!text.starts_with("--")) continue;
    std::replace(text.begin(), std::ranges::find(text, '='), '_', '-');
    const std::string name = text.substr(0, text.find('=')).substr(2);
    if (std::ranges::count(options, canonical_option(name), &Option::name) > 0)
      text.replace(2, name.size(), canonical_option(name));
    const auto option = std::ranges::find(options, std::string_view(text).substr(2), &Option::name);
    if (option == options.end()) continue;
    const bool is_flag = option->value.empty();
    if (word + 1 != words.end() && (!is_flag || parse_boolean(word[1]))) {
      text += "=" + *++word;
    } else {
      text += is_flag ? "=true" : "=";
    }
  }
  return joined;
}

// Takes the command's name out of `words`, where it is the first that is not an option.
const Command* take_command(const std::vector<Command>& commands, std::vector<std::string>& words) {
  std::vector<Option> options;
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    std::ranges::copy(all_options_of(command), std::back_inserter(options));
    names.push_back(command.name);
  }
  for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
    const std::vector<std::string> so_far = join_options({words.begin(), word + 1}, options);
    if (so_far.back().starts_with('-') && so_far.back() != "-") continue;
    if (const auto command = std::ranges::find(commands, *word, &Command::name); command != commands.end()) {
      words.erase(word);
      return &*command;
    }
    if (word->find_first_of("./-") == std::string::npos && access(word->c_str(), F_OK) != 0) {
      bad_input("{} is neither a command nor a file{}", codegen::quote_name(*word),
                codegen::did_you_mean(*word, names));
    }
    break;
  }
  return nullptr;
}

void print_overview(const std::vector<Command>& commands) {
  print_line("autotune compiles fused tensor ops, and searches for their fastest kernels.\n");
  print_line(fmt::format("Usage: autotune [COMMAND] [OPTIONS] [OP...]\n\nCommands ({} if none is named):",
                         commands.front().name));
  std::vector<std::vector<std::string>> rows;
  rows.reserve(commands.size());
  for (const Command& command : commands)
    rows.push_back({std::string(command.name), std::string(command.summary)});
  print_table(rows, "ll");
  print_line("\n`autotune COMMAND --help` lists a command's options.\n");
}

void check_options(const Command& command, const std::vector<Option>& options,
                   const std::vector<std::string>& words) {
  std::vector<std::string_view> names = {"help", "version"};
  for (const Option& option : options) names.push_back(option.name);
  for (const std::string& word : words) {
    if (word == "--") break;
    if (!word.starts_with("--")) continue;
    const std::size_t equals = word.find('=');
    const std::string name = word.substr(0, equals).substr(2);
    if (std::ranges::count(names, name) == 0) {
      if (name == "tiling-def" || name == "host-tiling" || name == "kernel")
        bad_input("{}", kGivenSourcesNeedSpec);
      bad_input("{} has no option {}{}", command.name, codegen::quote_name("--" + name),
                codegen::did_you_mean(name, names));
    }
    if (equals == word.size() - 1) bad_input("--{} needs a value", name);
  }
}

}  // namespace

std::optional<Invocation> parse_command_line(const std::vector<Command>& commands,
                                             const std::vector<std::string>& given) {
  std::vector<std::string> words = given;
  if (!words.empty() && words.front() == "help") words.front() = "--help";
  const Command* named = take_command(commands, words);
  const Command& command = named != nullptr ? *named : commands.front();
  const std::vector<Option> options = all_options_of(command);
  words = join_options(words, options);
  // A graph compiler passes these whether or not it has any.
  std::erase(words, "--compile-options=");
  if (command.name == "compile") std::erase(words, "--config-file=");
  check_options(command, options, words);

  CLI::App app(std::string(command.summary), fmt::format("autotune {}", command.name));
  app.set_version_flag("--version", "autotune " AUTOTUNE_VERSION);
  app.get_formatter()->column_width(28);
  app.get_formatter()->label("Positionals", "Operands");
  Invocation invocation{&command};
  std::vector<std::string>& operands = invocation.arguments.operands;
  if (command.most_operands == 1) {
    const auto keep = [&](const std::string& operand) { operands = {operand}; };
    app.add_option_function<std::string>(std::string(command.operand), keep)->option_text(" ");
  } else if (command.most_operands > 1) {
    app.add_option(std::string(command.operand), operands)->option_text(" ");
  }
  for (const Option& option : options) {
    app.add_option(fmt::format("--{}", option.name))
        ->description(std::string(option.help))
        ->option_text(option.value.empty() ? " " : std::string(option.value))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    if (named == nullptr) print_overview(commands);
    print_line(app.help());
    return std::nullopt;
  } catch (const CLI::CallForVersion& version) {
    print_line(version.what());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    bad_input("{}; see `autotune {} --help`", error.what(), command.name);
  }

  for (const Option& option : options) {
    const std::vector<std::string>& results = app.get_option(fmt::format("--{}", option.name))->results();
    if (!results.empty()) invocation.arguments.values[std::string(option.name)] = results;
    if (option.value.empty()) invocation.arguments.flag(option.name);  // refuses a bad value before any work
  }
  const auto count = static_cast<int>(operands.size());
  if (count < command.least_operands)
    bad_input("{0} needs {1}; see `autotune {0} --help`", command.name, command.operand);
  if (count > command.most_operands) {
    bad_input("{} takes at most {} {}, and was given {}", command.name, command.most_operands,
              command.operand, count);
  }
  add_environment_flags(command.options, invocation.arguments);
  choose_kept_folder(invocation.arguments);
  return invocation;
}

}  // namespace autotune::cli

#include "driver/cli/parse.h"

#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "driver/cli/environment_flags.h"
#include "driver/cli/print.h"
#include "driver/workload/wrong_files.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

struct Word {
  enum class Kind { Operand, Option, Unknown };
  Kind kind;
  std::string name;  // an option's own, or as it was typed
  std::string value;
  int position = 0;
};

// An option may be spelt with underscores, and a flag may be followed by true or false.
std::vector<Word> scan(std::vector<std::string> words, const std::vector<Option>& options) {
  constexpr int kOperand = 1, kFirstOption = 256;
  std::deque<std::string> spellings;
  std::vector<option> table;
  const auto add = [&](std::string_view name, std::string_view meant) {
    const auto known = std::ranges::find(options, meant, &Option::name);
    if (known == options.end()) return;
    for (const char joint : {'-', '_'}) {
      std::ranges::replace(spellings.emplace_back(name), '-', joint);
      table.push_back({spellings.back().c_str(), known->value.empty() ? optional_argument : required_argument,
                       nullptr, kFirstOption + static_cast<int>(known - options.begin())});
    }
  };
  for (const Option& known : options) add(known.name, known.name);
  for (const Alias& alias : kAliases) add(alias.name, alias.option);
  table.emplace_back();

  std::vector<char*> argv(words.size() + 1);  // the first is the program's name
  std::ranges::transform(words, argv.begin() + 1, [](std::string& word) { return word.data(); });
  const auto argc = static_cast<int>(argv.size());
  std::vector<Word> found;
  optind = 0;
  for (int at = 1, code = 0; (code = getopt_long(argc, argv.data(), "-:h", table.data(), nullptr)) != -1;
       at = optind) {
    const std::string typed = words[at - 1].substr(0, words[at - 1].find('='));
    if (code == ':') code = optopt;  // its value is missing
    if (code == kOperand) {
      found.push_back({Word::Kind::Operand, "", optarg, at - 1});
    } else if (code == 'h') {
      found.push_back({Word::Kind::Option, "help", "true"});
    } else if (code < kFirstOption || std::ranges::count(spellings, typed.substr(2)) == 0) {
      found.push_back({Word::Kind::Unknown, typed});  // or abbreviated, which a later option could change
    } else {
      const Option& known = options[code - kFirstOption];
      const char* value = optarg;
      if (value == nullptr && known.value.empty())
        value = optind < argc && parse_boolean(argv[optind]) ? argv[optind++] : "true";
      found.push_back({Word::Kind::Option, std::string(known.name), value != nullptr ? value : ""});
    }
  }
  for (; optind < argc; ++optind) found.push_back({Word::Kind::Operand, "", argv[optind], -1});  // after --
  return found;
}

// Takes the command's name out of `words`, where it is the first that is not an option.
const Command* take_command(const std::vector<Command>& commands, std::vector<std::string>& words) {
  std::vector<Option> options;
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    std::ranges::copy(all_options_of(command), std::back_inserter(options));
    names.push_back(command.name);
  }
  const std::vector<Word> found = scan(words, options);
  const auto first = std::ranges::find(found, Word::Kind::Operand, &Word::kind);
  if (first == found.end() || first->position < 0) return nullptr;
  if (const auto command = std::ranges::find(commands, first->value, &Command::name);
      command != commands.end()) {
    words.erase(words.begin() + first->position);
    return &*command;
  }
  if (first->value.find_first_of("./-") == std::string::npos && access(first->value.c_str(), F_OK) != 0) {
    const std::vector<std::string> files = driver::op_files_beside(first->value);
    names.insert(names.end(), files.begin(), files.end());
    const std::string hint = did_you_mean(first->value, names);
    bad_input(
        "{} is neither a command nor a file{}", quote_name(first->value),
        hint.empty() ? "; give the path of an op's .json or .onnx file, or see `autotune --help`" : hint);
  }
  return nullptr;
}

void print_overview(const std::vector<Command>& commands) {
  print_line(fmt::format("autotune {}.\n", kPurpose));
  print_line(fmt::format("Usage: {}\n\nCommands ({} if none is named):", kUsage, commands.front().name));
  std::vector<std::vector<std::string>> rows;
  rows.reserve(commands.size());
  for (const Command& command : commands)
    rows.push_back({std::string(command.name), std::string(command.summary)});
  print_table(rows, "lw");
  print_line("\n`autotune COMMAND --help` lists a command's options.\n");
}

void print_help(const Command& command) {
  print_paragraph(command.summary);
  print_line(fmt::format("Usage: {}\n\nOptions:", usage_of(command)));
  std::vector<std::vector<std::string>> rows;
  for (const Option& known : all_options_of(command))
    rows.push_back({fmt::format("--{} {}", known.name, known.value), std::string(known.help)});
  print_table(rows, "lw");
}

std::string see_help(const Command& command) {
  return fmt::format("; see `autotune {} --help`", command.name);
}

[[noreturn]] void refuse_option(const Command& command, const std::vector<Option>& options,
                                const std::string& typed) {
  std::string name(trimmed(typed, "-"));
  std::ranges::replace(name, '_', '-');
  if (name == "tiling-def" || name == "host-tiling" || name == "kernel")
    bad_input("{}", kGivenSourcesNeedSpec);
  std::vector<std::string_view> names;
  std::ranges::transform(options, std::back_inserter(names), &Option::name);
  std::string hint = did_you_mean(name, names);
  hint = hint.empty() ? see_help(command) : hint.insert(hint.find('\'') + 1, "--");
  bad_input("{} has no option {}{}", command.name, quote_name(typed), hint);
}

}  // namespace

std::vector<Option> all_options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.insert(
      options.end(),
      {{"store", "DIR", "a store or a bundle (default: $AUTOTUNE_HOME, or autotune in the user's cache)"},
       {"json", "", "print one JSON object a line"},
       {"help", "", "print this"},
       {"version", "", "print the version"}});
  return options;
}

std::string usage_of(const Command& command) {
  std::string operands = fmt::format("{}{}", command.operand, command.most_operands > 1 ? "..." : "");
  if (command.least_operands == 0 && !operands.empty()) operands = "[" + operands + "]";
  return fmt::format("autotune {} [OPTIONS]{}{}", command.name, operands.empty() ? "" : " ", operands);
}

std::optional<Invocation> parse_command_line(const std::vector<Command>& commands,
                                             std::vector<std::string> words) {
  if (!words.empty() && (words.front() == "help" || words.front() == "version"))
    words.front().insert(0, "--");
  const Command* named = take_command(commands, words);
  const Command& command = named != nullptr ? *named : commands.front();
  const std::vector<Option> options = all_options_of(command);
  Invocation invocation{&command};
  Arguments& arguments = invocation.arguments;
  for (const Word& word : scan(words, options)) {
    if (word.kind == Word::Kind::Unknown) refuse_option(command, options, word.name);
    if (word.kind == Word::Kind::Operand) {
      arguments.operands.push_back(word.value);
    } else if (!word.value.empty()) {
      arguments.values[word.name].push_back(word.value);
    } else if (word.name != "compile-options" && (word.name != "config-file" || command.name != "compile")) {
      // A graph compiler passes those two whether or not it has any.
      bad_input("--{} needs a value{}", word.name, see_help(command));
    }
  }
  if (arguments.text("version")) {
    print_line("autotune " AUTOTUNE_VERSION);
    return std::nullopt;
  }
  if (arguments.text("help")) {
    if (named == nullptr) print_overview(commands);
    print_help(command);
    return std::nullopt;
  }
  for (const Option& known : options) {
    if (known.value.empty()) arguments.flag(known.name);  // refuses a bad value before any work
  }
  const auto count = static_cast<int>(arguments.operands.size());
  if (count < command.least_operands)
    bad_input("{} needs {}{}", command.name, command.operand, see_help(command));
  if (count > command.most_operands) {
    bad_input("{} takes {}, and was also given {}{}", command.name,
              command.most_operands == 0 ? "only options" : fmt::format("one {}", command.operand),
              quote_name(arguments.operands[command.most_operands]), see_help(command));
  }
  add_environment_flags(command.options, arguments);
  choose_kept_folder(arguments);
  return invocation;
}

}  // namespace autotune::cli

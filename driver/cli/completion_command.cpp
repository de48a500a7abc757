// Scripts for shells, made from the commands' tables.
#include <fmt/ranges.h>

#include "driver/cli/parse.h"
#include "driver/cli/print.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

// What a placeholder of the help tells of the word that goes there.
struct Offer {
  explicit Offer(std::string_view placeholder) {
    if (placeholder.find('|') != std::string_view::npos) {
      kind = Words;
      words = fmt::format("{}", fmt::join(split_words(placeholder, "|"), " "));
    } else if (placeholder == "DIR") {
      kind = Folders;
    }
    for (const std::string_view file : {"FILE", "OP", "LOG", "SOURCE", "HEADER", "MODEL", "SPACE"}) {
      if (placeholder.ends_with(file)) kind = Files;
    }
  }

  enum { Nothing, Words, Files, Folders } kind = Nothing;
  std::string words;
};

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

std::string names_of(const std::vector<Command>& commands, std::string_view between) {
  std::string names;
  for (const Command& command : commands)
    names += fmt::format("{}{}", names.empty() ? "" : between, command.name);
  return names;
}

std::string bash_offer(std::string_view placeholder) {
  const Offer offer(placeholder);
  if (offer.kind == Offer::Words) return fmt::format("(-W '{}')", offer.words);
  return offer.kind == Offer::Files ? "(-f)" : offer.kind == Offer::Folders ? "(-d)" : "(-W '')";
}

std::string bash_script(const std::vector<Command>& commands) {
  std::string cases;
  for (const Command& command : commands) {
    std::string names, values;
    for (const Option& known : all_options_of(command)) {
      names += fmt::format(" --{}", known.name);
      if (!known.value.empty())
        values += fmt::format("        --{}) offer={} ;;\n", known.name, bash_offer(known.value));
    }
    cases += fmt::format(R"sh(    {})
      options='{}'
      case $previous in
{}        *) offer={} is_value= ;;
      esac ;;
)sh",
                         command.name, names.substr(1), values, bash_offer(command.operand));
  }
  return fmt::format(R"sh(_autotune() {{
  local word command= options offer is_value=1 current=$2 previous=$3
  # Bash parts --name=value at the sign.
  [[ $current == = ]] && current=
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD - 1}}"; do
    case $word in {}) command=$word; break ;; esac
  done
  case ${{command:-{}}} in
{}  esac
  [[ -z $is_value && $current == -* ]] && offer=(-W "$options")
  [[ -z $is_value$command && $current != -* ]] && offer+=(-W '{}')
  mapfile -t COMPREPLY < <(compgen "${{offer[@]}}" -- "$current")
}}
complete -o filenames -F _autotune autotune
)sh",
                     names_of(commands, "|"), commands.front().name, cases, names_of(commands, " "));
}

std::string zsh_quoted(std::string_view text) {
  return fmt::format("\"{}\"", with_backslashes(text, "\"$`\\"));
}

std::string zsh_offer(std::string_view placeholder) {
  const Offer offer(placeholder);
  const std::string action = offer.kind == Offer::Words     ? "(" + offer.words + ")"
                             : offer.kind == Offer::Files   ? "_files"
                             : offer.kind == Offer::Folders ? "_files -/"
                                                            : " ";
  return fmt::format(":{}:{}", with_backslashes(placeholder, ":"), action);
}

std::string zsh_script(const std::vector<Command>& commands) {
  std::string summaries, cases;
  for (const Command& command : commands) {
    summaries += fmt::format("    {}\n", zsh_quoted(fmt::format("{}:{}", command.name, command.summary)));
    cases += fmt::format("    {}) _arguments", command.name);
    for (const Option& known : all_options_of(command)) {
      const bool is_flag = known.value.empty();
      cases += " \\\n      " + zsh_quoted(fmt::format("*--{}{}[{}]{}", known.name, is_flag ? "" : "=",
                                                      with_backslashes(known.help, "[]\\"),
                                                      is_flag ? "" : zsh_offer(known.value)));
    }
    if (command.most_operands > 0)
      cases +=
          " \\\n      " + zsh_quoted((command.most_operands > 1 ? "*" : "1") + zsh_offer(command.operand));
    cases += " ;;\n";
  }
  return fmt::format(R"sh(#compdef autotune
_autotune() {{
  local command={} at=${{words[(i)({})]}}
  local -a summaries=(
{}  )
  if ((at < CURRENT)); then
    command=$words[at]
    words[at]=()
    ((CURRENT--))
  elif [[ $PREFIX != -* && $words[CURRENT-1] != -* ]]; then
    _describe command summaries
  fi
  case $command in
{}  esac
}}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _autotune "$@"; else compdef _autotune autotune; fi
)sh",
                     commands.front().name, names_of(commands, "|"), summaries, cases);
}

std::string fish_quoted(std::string_view text) { return fmt::format("'{}'", with_backslashes(text, "'\\")); }

std::string fish_offer(std::string_view placeholder) {
  const Offer offer(placeholder);
  if (offer.kind == Offer::Words) return "-f -a " + fish_quoted(offer.words);
  if (offer.kind == Offer::Folders) return "-f -a '(__fish_complete_directories)'";
  return offer.kind == Offer::Files ? "-F" : "-f";
}

std::string fish_script(const std::vector<Command>& commands) {
  std::string script = fmt::format(R"sh(function __autotune_has_command
    __fish_seen_subcommand_from {}
end
)sh",
                                   names_of(commands, " "));
  for (const Command& command : commands) {
    script += fmt::format("complete -c autotune -n 'not __autotune_has_command' -a {} -d {}\n", command.name,
                          fish_quoted(command.summary));
    const std::string start =
        fmt::format("complete -c autotune -n '__fish_seen_subcommand_from {}{}'", command.name,
                    &command == &commands.front() ? "; or not __autotune_has_command" : "");
    if (Offer(command.operand).kind != Offer::Files)
      script += fmt::format("{} {}\n", start, fish_offer(command.operand));
    for (const Option& known : all_options_of(command)) {
      script += fmt::format("{} -l {} -d {}{}\n", start, known.name, fish_quoted(known.help),
                            known.value.empty() ? "" : " -r " + fish_offer(known.value));
    }
  }
  return script;
}

int print_completion(const Arguments& arguments) {
  const std::string& shell = arguments.operands.front();
  const auto script = shell == "bash"   ? bash_script
                      : shell == "zsh"  ? zsh_script
                      : shell == "fish" ? fish_script
                                        : nullptr;
  if (script == nullptr) bad_input("completion takes bash, zsh or fish, not {}", quote_name(shell));
  print_document(script(all_commands()));
  return 0;
}

}  // namespace

Command completion_command() {
  return {"completion", "Print a shell's completion script", "bash|zsh|fish", 1, 1, {}, print_completion};
}

}  // namespace autotune::cli

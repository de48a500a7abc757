#include "driver/cli/environment_flags.h"

#include <algorithm>
#include <cstdlib>

#include "driver/cli/print.h"
#include "driver/core/folders.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

constexpr const char* kUsualTopN = "5";

std::string_view unquoted(std::string_view text) {
  const bool is_quoted =
      text.size() > 1 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

// A value in quotes may hold a semicolon.
std::string_view first_item(std::string_view list) {
  const std::size_t equals = list.find('='), end = list.find(';');
  if (equals >= end || equals + 1 >= list.size() || (list[equals + 1] != '"' && list[equals + 1] != '\''))
    return list.substr(0, end);
  const std::size_t close = list.find(list[equals + 1], equals + 2);
  return list.substr(0, close == std::string_view::npos ? end : list.find(';', close));
}

std::string checked_value(const Option& option, std::string_view variable, std::string_view key,
                          std::string value) {
  const Arguments alone{.values = {{std::string(option.name), {value}}}};
  try {
    if (option.value.empty()) alone.flag(option.name);
    if (option.name == "topn") alone.integer(option.name);
    return value;
  } catch (const Error&) {
    const char* fallback = option.value.empty() ? "false" : kUsualTopN;
    print_note(
        fmt::format("warning: {}: {} cannot be {}, so it is {}", variable, key, quote_name(value), fallback));
    return fallback;
  }
}

}  // namespace

void add_environment_flags(const std::vector<Option>& options, Arguments& arguments) {
  Arguments found;
  for (const char* variable : {kFlags, kDebugFlags}) {
    const char* text = std::getenv(variable);
    for (std::string_view rest = unquoted(trimmed(text != nullptr ? text : "")); !rest.empty();) {
      const std::string_view item = first_item(rest);
      rest.remove_prefix(std::min(item.size() + 1, rest.size()));
      const std::size_t equals = item.find('=');
      const std::string_view key = trimmed(item.substr(0, equals), " \t\r\n-");
      std::string name(key);
      std::ranges::replace(name, '_', '-');
      const auto* alias = std::ranges::find(kAliases, name, &Alias::name);
      if (alias != std::end(kAliases) && !alias->variable.empty() && alias->variable != variable) continue;
      const auto option =
          std::ranges::find(options, alias != std::end(kAliases) ? alias->option : name, &Option::name);
      if (option == options.end() || arguments.values.contains(option->name)) continue;
      if (option->given != Given::AlsoInEnvironment) {
        print_note(
            fmt::format("warning: {}: {} is ignored, since this command takes --{} only on its command line",
                        variable, key, option->name));
        continue;
      }
      const std::string_view value = equals != std::string_view::npos
                                         ? unquoted(trimmed(item.substr(equals + 1)))
                                     : option->value.empty() ? "true"
                                                             : "";
      std::string checked = checked_value(*option, variable, key, std::string(value));
      if (!checked.empty()) found.values[std::string(option->name)].push_back(std::move(checked));
    }
  }
  arguments.values.merge(found.values);
}

void choose_kept_folder(Arguments& arguments) {
  if (!arguments.flag("keep-build-folder")) return;
  if (!arguments.text("output-path"))
    arguments.values["output-path"] = {driver::make_temporary_folder("autotune-kept-")};
  print_note("keeping the build folder in " + *arguments.text("output-path"));
}

}  // namespace autotune::cli

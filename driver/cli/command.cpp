#include "driver/cli/command.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fmt/ranges.h>
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "driver/cli/print.h"
#include "driver/core/flags.h"
#include "driver/jobs/tune.h"
#include "runtime/base/error.h"
#include "runtime/system/files.h"
#include "runtime/text/words.h"

namespace autotune::cli {

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = ascii_lower(text);
  if (word == "true" || word == "1" || word == "yes" || word == "y") return true;
  if (word == "false" || word == "0" || word == "no" || word == "n") return false;
  return std::nullopt;
}

std::vector<std::string> Arguments::texts(std::string_view name) const {
  const auto found = values.find(name);
  return found == values.end() ? std::vector<std::string>() : found->second;
}

std::vector<std::string> Arguments::list(std::string_view name) const {
  return split_words(fmt::format("{}", fmt::join(texts(name), ",")), ", ");
}

std::optional<std::string> Arguments::text(std::string_view name) const {
  const std::vector<std::string> all = texts(name);
  return all.empty() ? std::nullopt : std::optional(all.back());
}

bool Arguments::flag(std::string_view name) const {
  const std::string given = text(name).value_or("false");
  const std::optional<bool> value = parse_boolean(given);
  if (!value) bad_input("--{} takes true or false, not {}", name, quote_name(given));
  return *value;
}

std::optional<int> Arguments::integer(std::string_view name, int least, int most) const {
  const auto given = text(name);
  if (!given) return std::nullopt;
  const auto value = parse_number<int>(*given);
  if (!value || *value < least || *value > most) {
    bad_input("--{} takes a whole number from {} to {}, not {}", name, least, most, quote_name(*given));
  }
  return value;
}

std::optional<double> Arguments::number(std::string_view name) const {
  const auto given = text(name);
  if (!given) return std::nullopt;
  const auto value = parse_number<double>(*given);
  if (!value || !std::isfinite(*value) || *value < 0) {
    bad_input("--{} takes a number of 0 or more, not {}", name, quote_name(*given));
  }
  return value;
}

std::optional<double> Arguments::seconds(std::string_view name) const {
  const auto given = text(name);
  if (!given) return std::nullopt;
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1}, {"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"m", 60}, {"min", 60}, {"h", 3600}};
  const std::string lower = ascii_lower(*given);
  for (const auto& [unit, scale] : kUnits) {
    if (!lower.ends_with(unit)) continue;
    const auto value = parse_number<double>(std::string_view(lower).substr(0, lower.size() - unit.size()));
    if (value && std::isfinite(*value * scale) && *value >= 0) return *value * scale;
  }
  bad_input("--{} takes a time such as 10s, 500ms or 2m, not {}", name, quote_name(*given));
}

std::optional<std::uint64_t> Arguments::given_seed() const {
  const auto given = text("seed");
  if (!given) return std::nullopt;
  const auto value = parse_number<std::uint64_t>(*given);
  if (!value) bad_input("--seed takes a whole number of 0 or more, not {}", quote_name(*given));
  return value;
}

std::vector<Option> with_build_options(std::vector<Option> options) {
  using enum Given;
  options.insert(
      options.end(),
      {
          {"target", "TARGET",
           "or --soc-version: cpu (the default), cpu:x86-64[-v2|-v3|-v4], cpu:aarch64, cuda, cuda:sm_90",
           AlsoInEnvironment},
          {"threads", "N", "threads for the kernel (default: the cores that this process may use)",
           AlsoInEnvironment},
          {"dim", "NAME=N", "a symbol's value", AlsoInEnvironment},
          {"force-unknown", "", "keep a static op's sizes and tiling as run-time values", AlsoInEnvironment},
          {"same-bits", "", "give the same results with any config, threads and x86 level",
           AlsoInEnvironment},
          {"timeout", "TIME", "the limit for one call of a candidate", AlsoInEnvironment},
          {"output-path", "DIR", "keep the build folders here", AlsoInEnvironment},
          {"keep-build-folder", "", "with no --output-path, keep them in a new temporary folder",
           AlsoInEnvironment},
          {"graph-name", "NAME", "a name for the op, in place of its own"},
          kCompileOptionsOption,
      });
  return options;
}

std::vector<Option> with_search_options(std::vector<Option> options) {
  using enum Given;
  options.insert(
      options.end(),
      {
          {"topn", "N", "how many kernels to rank and commit (default 5; 0 is all)", AlsoInEnvironment},
          {"budget", "TIME",
           "for each op or bucket, or for all of a model or of the pending ops (default 10s each, or "
           "none with --trials)",
           AlsoInEnvironment},
          {"trials", "N", "the most configs to try", AlsoInEnvironment},
          {"strategy", "NAME", "model (the default), random, exhaustive or anneal", AlsoInEnvironment},
          {"seed", "S", "for the strategy's choices", AlsoInEnvironment},
      });
  return options;
}

driver::TuneOptions search_options_from(const Arguments& arguments) {
  return {.topn = arguments.integer("topn"),
          .budget_seconds = arguments.seconds("budget"),
          .trials = arguments.integer("trials", 1),
          .strategy = arguments.text("strategy"),
          .seed = arguments.given_seed()};
}

driver::Settings reading_settings(const Arguments& arguments) {
  driver::Settings settings{
      .store = arguments.text("store").value_or(""), .cancelled = interrupted, .on_note = print_note};
  for (const std::string& flags : arguments.texts("compile-options")) {
    std::ranges::move(driver::split_flags(flags), std::back_inserter(settings.compile_options));
  }
  return settings;
}

driver::Settings settings_from(const Arguments& arguments) {
  driver::Settings settings = reading_settings(arguments);
  settings.target = arguments.text("target").value_or("");
  settings.threads = arguments.integer("threads", 1, 1024).value_or(0);
  settings.force_unknown = arguments.flag("force-unknown");
  settings.same_bits = arguments.flag("same-bits");
  settings.timeout_seconds = arguments.seconds("timeout");
  settings.output_path = arguments.text("output-path").value_or("");
  if (settings.timeout_seconds == 0) bad_input("--timeout must be more than 0");
  const std::string cache = ascii_lower(arguments.text("cache").value_or("hot"));
  if (cache != "hot" && cache != "cold") bad_input("--cache takes hot or cold, not {}", quote_name(cache));
  settings.cache = cache == "cold" ? driver::CacheMode::Cold : driver::CacheMode::Hot;
  return settings;
}

driver::Dims dims_from(const Arguments& arguments) {
  driver::Dims dims;
  for (const std::string& given : arguments.texts("dim")) {
    std::string symbol;
    for (const std::string& word : split_words(given, ", ")) {
      const std::size_t equals = word.rfind('=');
      if (equals != std::string::npos) symbol = word.substr(0, equals);
      const auto value = parse_number<std::int64_t>(std::string_view(word).substr(equals + 1));
      if (symbol.empty() || !value) bad_input("--dim takes NAME=N, as in T=512, not {}", quote_name(given));
      dims[symbol].push_back(*value);
    }
  }
  return dims;
}

driver::Dims dims_for(const driver::Workload& op, driver::Dims dims,
                      const std::vector<std::unique_ptr<driver::Workload>>& ops) {
  std::erase_if(dims, [&](const auto& dim) {
    const auto has = [&](const driver::Workload& some) {
      return std::ranges::count(some.signature().symbols, dim.first, &Symbol::name) > 0;
    };
    return !has(op) && std::ranges::any_of(ops, [&](const auto& other) { return has(*other); });
  });
  return dims;
}

BuildFilter::BuildFilter(const Arguments& arguments)
    : target(arguments.text("target") ? driver::target_pattern(*arguments.text("target")) : ""),
      threads(arguments.integer("threads", 1)) {}

bool BuildFilter::admits(std::string_view built_for, int tuned_threads) const {
  return (target.empty() || driver::matches_target(target, built_for)) &&
         threads.value_or(tuned_threads) == tuned_threads;
}

bool is_standard_output(const std::string& path) {
  if (path == "-") return true;
  struct stat named{};
  struct stat output{};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &output) == 0 &&
         named.st_dev == output.st_dev && named.st_ino == output.st_ino;
}

void refuse_to_overwrite(const std::string& output, const std::vector<std::string>& sources) {
  struct stat written{};
  if (output == "-" || stat(output.c_str(), &written) != 0 || !S_ISREG(written.st_mode)) return;
  for (const std::string& source : sources) {
    struct stat read{};
    if (stat(source.c_str(), &read) == 0 && read.st_dev == written.st_dev && read.st_ino == written.st_ino) {
      bad_input("the output would overwrite {}", source);
    }
  }
}

std::vector<std::string> expand_folders(const std::vector<std::string>& paths) {
  const auto is_folder = [](const std::string& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
  };
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (!is_folder(path)) {
      files.push_back(path);
      continue;
    }
    const std::size_t before = files.size();
    for (const std::string& name : list_folder(path)) {
      if (name.starts_with('.') || !(name.ends_with(".json") || name.ends_with(".onnx"))) continue;
      files.push_back(path + (path.ends_with('/') ? "" : "/") + name);
    }
    if (files.size() == before) bad_input("{} is a folder with no .json or .onnx file", path);
  }
  return files;
}

}  // namespace autotune::cli

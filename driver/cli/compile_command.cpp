#include <unistd.h>

#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/config_file.h"
#include "driver/cli/print.h"
#include "driver/core/output_file.h"
#include "driver/jobs/compile.h"
#include "driver/jobs/given_sources.h"
#include "driver/jobs/tune.h"
#include "driver/workload/read_op.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/store/store.h"
#include "runtime/text/json.h"
#include "runtime/text/quoting.h"
#include "runtime/text/words.h"
#include "tuner/log/log.h"
#include "tuner/recorded/recording.h"
#include "tuner/recorded/text_log.h"

namespace autotune::cli {
namespace {

using driver::BuildPart;

// A search writes the file, so before one it may be missing or empty.
std::optional<tuner::ConfigFile> config_file_from(const Arguments& arguments) {
  const std::optional<std::string> path = arguments.text("config-file");
  if (!path) return std::nullopt;
  const std::string text =
      access(path->c_str(), F_OK) == 0 || *path == "-" ? tuner::read_log_bytes(*path) : "";
  if (!text.empty()) return tuner::parse_config_file(text, *path);
  if (!arguments.flag("search"))
    print_note(fmt::format("{} holds no config yet, so none is taken from it", *path));
  return std::nullopt;
}

bool emits_header(const Arguments& arguments) {
  const std::string form = ascii_lower(arguments.text("emit").value_or("library"));
  if (form != "library" && form != "header")
    bad_input("--emit takes library or header, not {}", quote_name(form));
  return form == "header";
}

// The search's times, and then those of its final round, each with the default last.
void write_search_log(const std::string& path, const driver::TuneResult& result,
                      const driver::Settings& settings) {
  const tuner::Log log(Store(settings.store).database_path(), tuner::Log::Access::Read);
  const std::vector<tuner::Trial> trials = log.trials(result.key);
  tuner::require_times_rank(trials);
  std::vector<tuner::LogLine> lines = tuner::to_log_lines(trials);
  for (const driver::RankedResult& ranked : result.top) {
    if (!ranked.is_default)
      lines.push_back({driver::config_text_for_manifest(ranked.config), ranked.time_ns});
  }
  lines.push_back({driver::config_text_for_manifest(result.default_config), result.default_ns});
  std::string text;
  for (const tuner::LogLine& line : lines) text += format_log_line(line) + "\n";
  driver::write_output_file(path, text);
}

// Nothing, and no search, if the config file has the answer.
std::optional<tuner::Config> search_first(const driver::Workload& op, driver::Settings settings,
                                          const Arguments& arguments,
                                          const std::optional<tuner::ConfigFile>& file) {
  settings.output_path.clear();  // only the winner's folder is wanted
  driver::TuneOptions options = search_options_from(arguments);
  op.require_whole();
  options.dims =
      emits_header(arguments) ? dims_from(arguments) : driver::dims_at(op.choose_sizes(dims_from(arguments)));
  const std::optional<std::string> path = arguments.text("config-file");
  if (file && stands_for_search(*file, *path, op, settings, options)) {
    if (arguments.text("search-log")) print_note(*path + " has the answer, so there is no search to log");
    return std::nullopt;
  }
  print_note("tuning " + op.info().identifier);
  const driver::TuneResult result = driver::tune(op, settings, options).back();
  if (result.top.empty()) return tuner::Config();
  const driver::RankedResult& winner = result.top.front();
  if (path) {
    const tuner::LogLine line{driver::config_text_for_manifest(winner.config), winner.time_ns};
    driver::write_output_file(*path,
                              tuner::format_config_file({line, !result.provisional, tuned_for(result)}));
  }
  if (const auto log = arguments.text("search-log")) write_search_log(*log, result, settings);
  return winner.config;
}

// A text log's times are ignored, so one may list them.
std::vector<tuner::Config> candidates_from(const Arguments& arguments) {
  std::vector<tuner::Config> candidates;
  for (const std::string& path : arguments.texts("candidates")) {
    for (const std::string& line : split_words(tuner::read_log_bytes(path), "\r\n")) {
      const std::string_view config = trimmed(std::string_view(line).substr(0, line.rfind('#')));
      if (!config.empty() && !config.starts_with('#')) candidates.push_back(tuner::parse_config_text(config));
    }
    if (candidates.empty()) bad_input("{} lists no candidate", path);
  }
  return candidates;
}

std::optional<tuner::Config> search_given(driver::GivenSources given, const Arguments& arguments,
                                          const driver::Settings& settings,
                                          const std::optional<tuner::ConfigFile>& file) {
  const std::optional<std::string> path = arguments.text("spec");
  if (!path && !arguments.text("candidates")) {
    print_note("given sources are searched only with --spec or --candidates, so these are built as they are");
    return std::nullopt;
  }
  for (const auto& [source, name] :
       {std::pair(&given.host, "host-tiling"), std::pair(&given.kernel, "kernel")}) {
    if (!arguments.text(name)) bad_input("a search of given sources needs --{}", name);
    *source = *arguments.text(name);
  }
  const nlohmann::ordered_json spec = driver::spec_for_given(
      given, path ? parse_json_text(driver::read_op_bytes(*path), *path) : nlohmann::ordered_json(),
      candidates_from(arguments), settings);
  return search_first(*op_from(json_text(spec), path.value_or(given.kernel), {}, arguments), settings,
                      arguments, file);
}

driver::Compiled compile_sources(const Arguments& arguments, const driver::Settings& settings,
                                 BuildPart stage) {
  if (!arguments.operands.empty()) bad_input("compile takes an OP or given sources, not both");
  if (arguments.text("config") || emits_header(arguments))
    bad_input("given sources take a config as --tiling or --config-file, and give a library");
  const auto path_of = [&](std::string_view name, bool is_needed) {
    if (is_needed && !arguments.text(name)) bad_input("with given sources, this stage needs --{}", name);
    return is_needed ? *arguments.text(name) : "";
  };
  const std::optional<tuner::ConfigFile> file = config_file_from(arguments);
  driver::GivenSources given{path_of("tiling-def", true), path_of("host-tiling", stage != BuildPart::Device),
                             path_of("kernel", stage != BuildPart::Host),
                             arguments.text("graph-name").value_or(""),
                             arguments.text("tiling").value_or(file ? file->line.config : "")};
  if (arguments.flag("search") && !arguments.text("tiling")) {
    if (const std::optional<tuner::Config> winner = search_given(given, arguments, settings, file))
      given.config = driver::config_text_for_manifest(*winner);
  }
  return driver::compile_given(given, settings, stage);
}

driver::Compiled compile_op(const Arguments& arguments, const driver::Settings& settings, BuildPart stage) {
  using Kind = driver::ConfigChoice::Kind;
  if (arguments.operands.empty())
    bad_input("compile needs OP, or --tiling-def, --host-tiling and --kernel; see `autotune compile --help`");
  if (arguments.text("config") && arguments.text("config-file"))
    bad_input("give --config or --config-file, not both");
  if (arguments.text("tiling") && (arguments.text("config") || arguments.text("config-file")))
    bad_input("--tiling is the config, so give no other");
  if (arguments.text("spec") || arguments.text("candidates"))
    bad_input("--spec and --candidates are for given sources");
  driver::ConfigChoice choice = driver::parse_config_choice(arguments.text("config").value_or("best"));
  if (const auto tiling = arguments.text("tiling")) choice = choice_in({{*tiling}});
  const std::optional<tuner::ConfigFile> file = config_file_from(arguments);
  const auto op = op_from(arguments.operands.front(), arguments);
  if (op->is_cut() && arguments.text("config-file"))
    bad_input("each piece of a model has its own knobs, which one --config-file cannot hold");
  const bool may_search =
      arguments.flag("search") && choice.kind != Kind::Default && choice.kind != Kind::Random;
  const bool searched = may_search && search_first(*op, settings, arguments, file);
  const bool uses_file = file && !searched;
  if (uses_file) {
    require_tuned_for(*file, *arguments.text("config-file"), *op, settings);
    choice = choice_in(*file);
  }
  driver::Compiled compiled = emits_header(arguments)
                                  ? driver::compile_header(*op, settings, choice, dims_from(arguments))
                                  : driver::compile(*op, settings, choice, dims_from(arguments), stage);
  if (uses_file) compiled.origin = "file";
  return compiled;
}

int compile(const Arguments& arguments) {
  const driver::Settings settings = settings_from(arguments);
  const BuildPart stage = driver::parse_build_part(arguments.text("stage").value_or("all"));
  const std::optional<std::string> output = arguments.text("output-file");
  if (!output && emits_header(arguments)) bad_input("--emit header needs --output-file FILE");
  if (!output && settings.output_path.empty())
    bad_input("compile needs --output-file FILE, or --output-path DIR for the sources");
  std::vector<std::string> sources;
  for (const char* name : {"tiling-def", "host-tiling", "kernel"}) {
    if (const auto path = arguments.text(name)) sources.push_back(*path);
  }
  for (const auto& read : {sources, arguments.operands, arguments.texts("config-file"),
                           arguments.texts("spec"), arguments.texts("candidates")}) {
    for (const char* written : {"output-file", "search-log"})
      refuse_to_overwrite(arguments.text(written).value_or(""), read);
  }
  const driver::Compiled compiled =
      (sources.empty() ? compile_op : compile_sources)(arguments, settings, stage);
  if (!output && compiled.folder.empty())
    bad_input("a bundle has no sources, so compile needs --output-file FILE");
  const std::string_view suffix =
      stage == BuildPart::Device ? driver::parse_target(compiled.target).toolchain->traits.device_part_suffix
                                 : "so";
  const std::string path = output.value_or(fmt::format("{}/{}.{}", compiled.folder, compiled.name, suffix));
  driver::write_output_file(path, compiled.library);
  if (is_standard_output(path)) return 0;

  if (arguments.flag("json")) {
    nlohmann::ordered_json line = {{"name", compiled.name},
                                   {"op_id", compiled.op_id},
                                   {"target", compiled.target},
                                   {"threads", compiled.threads},
                                   {"origin", compiled.origin},
                                   {"config", tuner::config_to_json(compiled.config)},
                                   {emits_header(arguments) ? "header" : "library", path}};
    if (!compiled.folder.empty()) line["folder"] = compiled.folder;
    for (const auto& [name, amount] : compiled.resources)
      line["resources"][name] = static_cast<std::int64_t>(amount);
    print_json(line);
  } else {
    print_line(fmt::format("{}: {} for {} ({}{}{})", path, compiled.name, compiled.target, compiled.origin,
                           compiled.config.empty() ? "" : ": ", tuner::to_text(compiled.config)));
    if (!compiled.folder.empty()) print_line("sources: " + compiled.folder);
  }
  return 0;
}

}  // namespace

Command compile_command() {
  return {"compile",
          "Build the best known config, or the default, with no timing",
          "OP",
          0,
          1,
          with_build_options(with_search_options({
              {"output-file", "FILE", "the shared library or the header to write"},
              {"emit", "library|header", "a header has a spec's knobs as macros, for your own build"},
              {"stage", "all|host|device", "which of the sources to build", Given::AlsoInEnvironment},
              kConfigOption,
              {"config-file", "FILE", "build the config in this file; a search writes its winner there"},
              {"tiling-def", "HEADER", "in place of an OP: the tiling struct,"},
              {"host-tiling", "SOURCE", "the host's tiling function"},
              {"kernel", "SOURCE", "and the kernel, to be built as they are"},
              {"tiling", "TEXT", "build this config: a JSON object, or NAME=VALUE pairs"},
              {"spec", "FILE", "to search given sources: their arguments, and the ranges of their knobs"},
              {"candidates", "FILE", "to search given sources: a config on each line"},
              {"search-log", "FILE", "write a search's times, and then its final round's, as a text log"},
              kShapeInputOption,
              {"search", "", "tune first, with the next five options as for tune", Given::AlsoInEnvironment},
          })),
          compile};
}

}  // namespace autotune::cli

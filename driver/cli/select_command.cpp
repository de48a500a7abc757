#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/cli/config_file.h"
#include "driver/cli/print.h"
#include "driver/cli/recordings.h"
#include "driver/core/output_file.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"
#include "tuner/recorded/objective.h"
#include "tuner/recorded/text_log.h"

namespace autotune::cli {
namespace {

using tuner::LogLine;

constexpr int kSelectedByDefault = 5;

// Other tools' logs name no default. It is each knob's first value, as in a kernel spec, or else the first
// trial.
void mark_default_trial(tuner::Recording& recording) {
  std::vector<tuner::Trial>& trials = recording.trials;
  if (std::ranges::any_of(trials, &tuner::Trial::is_default)) return;
  tuner::Config first_values;
  for (const tuner::Knob& knob : recording.subject.knobs) {
    if (!knob.values.empty()) first_values[knob.name] = knob.values[0];
  }
  const auto found = std::ranges::find(trials, first_values, &tuner::Trial::config);
  (found == trials.end() ? trials.front() : *found).is_default = true;
}

struct Aim {
  std::string objective = "time";
  tuner::Goal goal = tuner::Goal::Least;
};

Aim aim_of(const tuner::Recording& recording, const Arguments& arguments) {
  const std::optional<std::string> least = arguments.text("minimize"), greatest = arguments.text("maximize");
  if (least && greatest) bad_input("give --minimize or --maximize, not both");
  std::vector<std::string> names = {"'time'"};
  for (const tuner::Objective& one : recording.objectives) {
    if (one.name != "time") names.push_back(quote_name(one.name));
  }
  if (least || greatest) {
    Aim aim{least ? *least : *greatest, least ? tuner::Goal::Least : tuner::Goal::Greatest};
    if (std::ranges::count(names, quote_name(aim.objective)) == 0)
      bad_input("the log has no objective {}; it has {}", quote_name(aim.objective), fmt::join(names, ", "));
    return aim;
  }
  if (recording.objectives.empty()) return {};
  const auto goal = recording.objectives.size() == 1 ? usual_goal(recording.objectives[0]) : std::nullopt;
  if (!goal) {
    bad_input("the log does not say which results are better: give --minimize or --maximize, with one of {}",
              fmt::join(names, ", "));
  }
  return {recording.objectives[0].name, *goal};
}

std::vector<LogLine> lines_by_aim(const tuner::Recording& recording, const Aim& aim) {
  const auto cost = [&](const tuner::Trial& trial) {
    const auto measured = trial.resources.find(aim.objective);
    const double value = aim.objective == "time"             ? trial.time_ns
                         : measured != trial.resources.end() ? measured->second
                                                             : NAN;
    return aim.goal == tuner::Goal::Least ? value : -value;
  };
  std::vector<LogLine> lines = to_log_lines(recording.trials, cost);
  if (aim.objective == "time") return lines;
  if (std::ranges::none_of(lines, &LogLine::ok))
    bad_input("no correct result has both a time and a value of {}", quote_name(aim.objective));
  print_note(fmt::format("ranking by the {} {}", aim.goal == tuner::Goal::Least ? "least" : "greatest",
                         quote_name(aim.objective)));
  return lines;
}

struct OneSearch {
  std::vector<LogLine> lines;
  tuner::Subject subject;
};

OneSearch read_one_search(const std::string& path, const Arguments& arguments) {
  std::vector<tuner::Recording> recordings;
  if (tuner::is_database_path(path)) {
    recordings = tuner::read_recordings(path);
  } else {
    const std::string bytes = tuner::read_log_bytes(path);
    if (tuner::is_text_log(bytes)) {
      std::vector<LogLine> lines = tuner::parse_text_log(
          bytes, path, arguments.flag("provisional") ? tuner::Growth::MayGoOn : tuner::Growth::Ended);
      if (const std::optional<int> last = arguments.integer("last", 1)) {
        lines.erase(lines.begin(), lines.end() - std::min<std::ptrdiff_t>(*last, std::ssize(lines)));
      } else if (std::vector<LogLine> retimed = tuner::retimed_lines(lines); !retimed.empty()) {
        print_note(fmt::format("the last {} lines time the leaders again, so the winner is among them",
                               retimed.size()));
        lines = std::move(retimed);
      }
      if (aim_of({}, arguments).goal == tuner::Goal::Greatest) {
        for (LogLine& line : lines) line.cost = -line.time;
      }
      return {std::move(lines)};
    }
    recordings = tuner::parse_recordings(bytes, path);
  }
  tuner::Recording recording = one_recording(std::move(recordings), arguments.text("op"), "with --op");
  mark_default_trial(recording);
  tuner::find_cost_objective(recording);
  return {lines_by_aim(recording, aim_of(recording, arguments)), recording.subject};
}

void print_selection(const std::vector<LogLine>& lines, const std::vector<LogLine>& top,
                     const LogLine& winner, bool json) {
  const LogLine& fallback = lines.back();
  if (json) {
    auto ranks = nlohmann::ordered_json::array();
    for (const LogLine& line : top) {
      ranks.push_back({{"rank", ranks.size() + 1},
                       {"config", line.config},
                       {"time", line.time},
                       {"default", line.config == fallback.config}});
    }
    return print_json({{"trials", lines.size()},
                       {"failed", lines.size() - std::ranges::count_if(lines, &LogLine::ok)},
                       {"config", winner.config},
                       {"default_time", fallback.time},
                       {"top", ranks}});
  }
  for (const LogLine& line : top) print_line(format_log_line(line));
}

int select_winner(const Arguments& arguments) {
  const std::string& path = arguments.operands.at(0);
  const int topn = arguments.integer("topn").value_or(kSelectedByDefault);
  const std::optional<std::string> output = arguments.text("config-file");
  if (output) refuse_to_overwrite(*output, {path});
  const auto [lines, subject] = read_one_search(path, arguments);
  if (lines.empty()) bad_input("{} has no line of the form CONFIG # TIME", path);

  const std::vector<LogLine> top = select_lines(lines, topn);
  if (top.empty()) print_note(fmt::format("every config in {} failed, so the default stays", path));
  const LogLine& winner = top.empty() ? lines.back() : top.front();
  if (output)
    driver::write_output_file(
        *output, tuner::format_config_file({winner, !arguments.flag("provisional"), tuned_for(subject)}));
  if (output && is_standard_output(*output)) return 0;
  print_selection(lines, top, winner, arguments.flag("json"));
  return 0;
}

}  // namespace

Command select_command() {
  return {"select",
          "Pick the winner of a recorded log: text, T4, Kernel Tuner's or our own",
          "LOG",
          1,
          1,
          {{"config-file", "FILE", "write the winner here, atomically"},
           {"topn", "N", "how many to print (5; 0 is all)", Given::AlsoInEnvironment},
           {"last", "N", "of a text log, choose among the last N lines alone"},
           {"provisional", "", "mark the config file as not final"},
           {"minimize", "NAME", "rank by the time or by one of the log's objectives, the least first"},
           {"maximize", "NAME", "the same, the greatest first"},
           kRecordedOpOption},
          select_winner};
}

}  // namespace autotune::cli

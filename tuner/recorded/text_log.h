// The two text forms: a log of CONFIG # TIME lines, and a config file. CONFIG is opaque here.
#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/space/trial.h"

namespace autotune::tuner {

struct LogLine {
  std::string config;
  double time = NAN;      // NaN for a failure
  std::string time_text;  // as it was written, if it was read
  double cost = time;     // what ranks it

  bool ok() const { return !std::isnan(time); }
};

// Blank lines, and lines that start with #, are skipped. Throws BadInput for a time that is ambiguous. That
// includes one which would win and has no line end, unless the log may still be growing: then it is left out.
enum class Growth { Ended, MayGoOn };
std::vector<LogLine> parse_text_log(std::string_view text, const std::string& source_name,
                                    Growth growth = Growth::Ended);
std::string format_log_line(const LogLine& line);  // with no newline

// A line for each distinct config, in nanoseconds, with the default last. A `cost` of NaN is a failure.
std::vector<LogLine> to_log_lines(const std::vector<Trial>& trials,
                                  const std::function<double(const Trial&)>& cost = &Trial::time_ns);

// Throws BadInput for trials that an objective ranks, since a text log would rank them by their times.
void require_times_rank(const std::vector<Trial>& trials);

// CONFIG as we write it, a JSON object, or as NAME=VALUE pairs. Throws BadInput.
Config parse_config_text(std::string_view text);

// The correct lines, least cost first, at most `topn` (0 is all). The last line is the default: it wins ties.
std::vector<LogLine> select_lines(const std::vector<LogLine>& lines, int topn);

// The lines at a log's end that time its leaders again: two or more distinct configs that all stand earlier,
// with the best of those among them. One that ever failed is a failure. Empty if it does not end so.
std::vector<LogLine> retimed_lines(const std::vector<LogLine>& lines);

struct ConfigFile {
  LogLine line;
  bool is_final = false;
  std::string tuned_for;  // the text of its comment `# tuned for`, if it has one
};
std::string format_config_file(const ConfigFile& file);
// Throws BadInput.
ConfigFile parse_config_file(std::string_view text, const std::string& source_name);

}  // namespace autotune::tuner

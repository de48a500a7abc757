#include "tuner/recorded/text_log.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/base/error.h"
#include "runtime/text/json.h"
#include "runtime/text/quoting.h"
#include "runtime/text/words.h"
#include "tuner/recorded/recording.h"

namespace autotune::tuner {
namespace {

constexpr std::string_view kFailureText = "1.79769e+308";
constexpr double kFailureTime = 1e308;
constexpr std::size_t kLongestConfig = 1 << 20;
constexpr std::string_view kTunedForMark = "# tuned for ";
constexpr std::string_view kBlanks = " \t\r\n\x1a";

std::string_view trim_blanks(std::string_view text) { return trimmed(text, kBlanks); }

// NaN for a failure. Nothing for a number with more after it: "1,5" or "3 ms" must not be read as 1 or 3.
std::optional<double> parse_logged_time(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double time = NAN;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), time);
  if (error != std::errc() || !std::isfinite(time)) return NAN;
  if (end != text.data() + text.size()) return std::nullopt;
  return time > 0 && time < kFailureTime ? time : NAN;
}

// Calls `take` with the number and the trimmed text of each line that is neither blank nor a comment.
template <typename Take>
void for_each_line(std::string_view text, const Take& take) {
  const char newline = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  std::int64_t number = 1;
  for (std::size_t at = 0; at < text.size(); ++number) {
    const std::size_t end = text[at] == newline ? at : std::min(text.find(newline, at), text.size());
    const std::string_view line = end == at ? "" : trim_blanks(text.substr(at, end - at));
    if (!line.empty() && !line.starts_with('#')) take(number, line);
    at = end + 1;
  }
}

std::pair<std::string_view, std::string_view> config_and_time(std::string_view line) {
  const std::size_t mark = std::min(line.rfind('#'), line.size());
  return {trim_blanks(line.substr(0, mark)), trim_blanks(line.substr(std::min(mark + 1, line.size())))};
}

// Such a line is no failure: the start of one config may be the whole of another.
bool ends_before_its_time(std::string_view line) {
  const std::string_view time = config_and_time(line).second;
  return time.find_first_not_of("0123456789.eE+-") == std::string_view::npos &&
         (time.empty() || !parse_logged_time(time));
}

LogLine parse_log_line(std::string_view line, std::int64_t number, const std::string& source_name) {
  const auto [config, time_text] = config_and_time(line);
  const auto time = parse_logged_time(time_text);
  if (!time)
    bad_input("{}:{}: the time '{:.80}' must be a plain number, such as 1234.5, with no unit or comma",
              source_name, number, time_text);
  return {std::string(config), *time, std::string(time_text)};
}

}  // namespace

std::vector<LogLine> parse_text_log(std::string_view text, const std::string& source_name, Growth growth) {
  std::size_t count = 0;
  for_each_line(text, [&](std::int64_t, std::string_view) { limit_trials(++count, source_name); });
  std::vector<LogLine> lines;
  lines.reserve(count);
  for_each_line(text, [&](std::int64_t number, std::string_view line) {
    const bool may_be_cut = !lines.empty() && line.data() + line.size() == text.data() + text.size();
    if (may_be_cut && (growth == Growth::MayGoOn || ends_before_its_time(line))) return;
    lines.push_back(parse_log_line(line, number, source_name));
    const std::vector<LogLine> best = may_be_cut ? select_lines(lines, 1) : std::vector<LogLine>();
    if (best.empty() || best[0].config != lines.back().config || best[0].time != lines.back().time) return;
    bad_input(
        "{}:{}: this line would win, but it has no line end, so its time may be cut short: end the line "
        "if it is whole, or else delete it",
        source_name, number);
  });
  return lines;
}

std::string format_log_line(const LogLine& line) {
  if (!line.ok()) return fmt::format("{} # {}", line.config, kFailureText);
  return fmt::format("{} # {}", line.config,
                     line.time_text.empty() ? fmt::format("{}", line.time) : line.time_text);
}

std::vector<LogLine> to_log_lines(const std::vector<Trial>& trials,
                                  const std::function<double(const Trial&)>& cost) {
  std::vector<Trial> distinct = distinct_trials(trials);
  std::ranges::stable_partition(distinct, [](const Trial& trial) { return !trial.is_default; });
  std::vector<LogLine> lines;
  lines.reserve(distinct.size());
  for (const Trial& trial : distinct) {
    lines.push_back({json_text(config_to_json(trial.config)),
                     trial.ok() && !std::isnan(cost(trial)) ? trial.time_ns : NAN, "", cost(trial)});
  }
  return lines;
}

void require_times_rank(const std::vector<Trial>& trials) {
  if (std::ranges::any_of(trials, [](const Trial& trial) { return trial.resources.contains(kCostName); }))
    bad_input(
        "a text log holds only times, and an objective ranks these trials: use `log --format t4` or json");
}

Config parse_config_text(std::string_view text) {
  if (text.size() > kLongestConfig)
    bad_input("a config is longer than the limit of {} MiB", kLongestConfig >> 20);
  if (text.starts_with('{')) {
    const auto object = parse_shallow_json(text).value_or(nullptr);
    if (!object.is_object()) bad_input("the config '{:.80}' is not valid JSON", text);
    return config_from_json(object);
  }
  Config config;
  for (const std::string& pair : split_words(text, " \t,;")) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string_view::npos)
      bad_input("the config '{:.80}' is neither a JSON object nor NAME=VALUE pairs", text);
    const auto value = parse_shallow_json(pair.substr(equals + 1));
    config[std::string(pair.substr(0, equals))] =
        value ? value_from_json(*value) : Value(std::string(pair.substr(equals + 1)));
  }
  return config;
}

std::vector<LogLine> select_lines(const std::vector<LogLine>& lines, int topn) {
  if (lines.empty()) return {};
  std::set<std::string_view> excluded;  // a config that failed even once is not to be trusted
  for (const LogLine& line : lines) {
    if (!line.ok()) excluded.insert(line.config);
  }
  std::vector<const LogLine*> order{&lines.back()};
  for (std::size_t i = 0; i + 1 < lines.size(); ++i) order.push_back(&lines[i]);
  std::erase_if(order, [](const LogLine* line) { return !line->ok(); });
  std::ranges::stable_sort(order, {}, &LogLine::cost);

  std::vector<LogLine> top;
  for (const LogLine* line : order) {
    if ((topn == 0 || top.size() < topn) && excluded.insert(line->config).second) top.push_back(*line);
  }
  return top;
}

std::vector<LogLine> retimed_lines(const std::vector<LogLine>& lines) {
  std::map<std::string_view, int> counts;
  for (const LogLine& line : lines) ++counts[line.config];
  std::set<std::string_view> retimed;
  auto first = lines.end();
  while (first != lines.begin() && counts[first[-1].config] > 1 && retimed.insert(first[-1].config).second)
    --first;
  const std::vector<LogLine> best = select_lines({lines.begin(), first}, 1);
  if (retimed.size() < 2 || best.empty() || !retimed.contains(best[0].config)) return {};
  std::vector<LogLine> again(first, lines.end());
  for (const LogLine& line : lines) {
    if (!line.ok() && retimed.contains(line.config))
      *std::ranges::find(again, line.config, &LogLine::config) = line;
  }
  return again;
}

std::string format_config_file(const ConfigFile& file) {
  const std::string text = fmt::format("{}\n{}\n", file.is_final ? 1 : 0, format_log_line(file.line));
  return file.tuned_for.empty() ? text : fmt::format("{}{}{}\n", text, kTunedForMark, file.tuned_for);
}

ConfigFile parse_config_file(std::string_view text, const std::string& source_name) {
  std::vector<LogLine> lines;
  for_each_line(text, [&](std::int64_t number, std::string_view line) {
    if (lines.size() <= 2) lines.push_back(parse_log_line(line, number, source_name));
  });
  if (lines.size() != 2 || (lines[0].config != "0" && lines[0].config != "1"))
    bad_input("{} is not a config file, which has a line 1 or 0 and then a line CONFIG # TIME", source_name);
  ConfigFile file{lines[1], lines[0].config == "1"};
  if (const std::size_t mark = text.rfind(kTunedForMark); mark != std::string_view::npos) {
    const std::string_view rest = text.substr(mark + kTunedForMark.size());
    // A person's own comment may start with the same words.
    if (rest.starts_with('{')) file.tuned_for = rest.substr(0, rest.find_first_of("\r\n"));
  }
  return file;
}

}  // namespace autotune::tuner

#include "tuner/recorded/csv_log.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"
#include "tuner/recorded/text_log.h"

namespace autotune::tuner {
namespace {

using CsvRow = std::vector<std::string>;

constexpr std::size_t kHeaderReach = 1024;  // bytes in which to look for the header, below any title

std::string csv_cell(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  const bool is_formula = first != std::string_view::npos &&
                          (std::string_view("=+-@").find(text[first]) != std::string_view::npos ||
                           text[0] == '\t' || text[0] == '\r');
  std::string cell = is_formula ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return text.find_first_of(",;\t\"\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

std::string csv_number(double value) { return std::isfinite(value) ? fmt::format("{}", value) : ""; }

std::string plain_word(std::string_view text) {
  std::string word;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) word += static_cast<char>(std::tolower(c));
  }
  return word;
}

std::vector<CsvRow> split_csv(std::string_view text, char separator) {
  std::vector<CsvRow> rows{{""}};
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      if (!is_quoted && at > 0 && text[at - 1] == '"') rows.back().back() += c;
      is_quoted = !is_quoted;
    } else if (!is_quoted && c == separator) {
      rows.back().emplace_back();
    } else if (!is_quoted && (c == '\n' || c == '\r')) {
      if (c == '\r' || at == 0 || text[at - 1] != '\r') rows.push_back({""});
    } else if (is_quoted || c != ' ' || !rows.back().back().empty()) {
      rows.back().back() += c;
    }
  }
  return rows;
}

bool is_csv_header(const CsvRow& row) {
  return std::ranges::count(row, "config", plain_word) > 0 &&
         std::ranges::count(row, "timens", plain_word) > 0;
}

std::optional<char> find_separator(std::string_view text) {
  for (const char separator : {',', ';', '\t', '|'}) {
    if (std::ranges::any_of(split_csv(text.substr(0, kHeaderReach), separator), is_csv_header))
      return separator;
  }
  return std::nullopt;
}

double parse_csv_time(std::string text, char separator) {
  text.erase(text.find_last_not_of(' ') + 1);
  if (separator == ';' && text.find('.') == std::string::npos) std::ranges::replace(text, ',', '.');
  double time = NAN;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), time);
  if (error != std::errc() || end != text.data() + text.size() || !(time > 0) || std::isinf(time)) {
    bad_input("time_ns '{}' must be a plain positive number, such as 1234.5", text);
  }
  return time;
}

}  // namespace

std::string format_csv_log(const std::vector<Recording>& recordings) {
  std::string text =
      "op_name,op_key,stage,config,status,time_ns,default,samples,compile_seconds,verify_seconds,timing_"
      "seconds,message\n";
  for (const auto& [subject, trials] : recordings) {
    for (const Trial& trial : trials) {
      text += fmt::format("{},{},{},{},{},{},{},{},{},{},{},{}\n", csv_cell(subject.name),
                          csv_cell(subject.key), stage_name(trial.stage),
                          csv_cell(config_to_json(trial.config).dump()), status_name(trial.verdict.status),
                          csv_number(trial.time_ns), int{trial.is_default}, trial.samples_ns.size(),
                          csv_number(trial.compile_seconds), csv_number(trial.verify_seconds),
                          csv_number(trial.timing_seconds), csv_cell(trial.verdict.message));
    }
  }
  return text;
}

bool is_csv_log(std::string_view text) { return find_separator(text).has_value(); }

std::vector<Recording> parse_csv_log(std::string_view text, const std::string& source_name) {
  const char separator = find_separator(text).value_or(',');
  const std::vector<CsvRow> rows = split_csv(text, separator);
  const auto header = std::ranges::find_if(rows, is_csv_header);
  std::vector<Recording> recordings;
  for (auto row = header; row != rows.end(); ++row) {
    const auto cell = [&](std::string_view name) {
      const std::size_t column = std::ranges::find(*header, name, plain_word) - header->begin();
      return column < std::min(header->size(), row->size()) ? (*row)[column] : "";
    };
    if (cell("config").find_first_not_of(' ') == std::string::npos || is_csv_header(*row)) continue;
    auto recording = std::ranges::find_if(
        recordings, [&](const Recording& other) { return other.subject.key == cell("opkey"); });
    if (recording == recordings.end())
      recording = recordings.insert(recordings.end(), {{.name = cell("opname"), .key = cell("opkey")}});
    Trial& trial = recording->trials.emplace_back();
    try {
      trial.stage = plain_word(cell("stage")) == stage_name(Stage::Final) ? Stage::Final : Stage::Search;
      trial.config = parse_config_text(cell("config"));
      const std::string is_default = plain_word(cell("default"));
      trial.is_default = is_default.starts_with('1') || is_default == "true" || is_default == "yes";
      const std::string status = plain_word(cell("status"));
      if (!status.empty() && !parse_status(status)) bad_input("unknown status '{:.40}'", status);
      trial.verdict.status =
          parse_status(status).value_or(cell("timens").empty() ? Status::Crash : Status::Ok);
      if (trial.verdict.ok()) trial.time_ns = parse_csv_time(cell("timens"), separator);
    } catch (const Error& error) {
      bad_input("{}, row {}: {}", source_name, row - rows.begin() + 1, error.what());
    }
  }
  return recordings;
}

}  // namespace autotune::tuner

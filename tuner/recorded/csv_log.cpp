#include "tuner/recorded/csv_log.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"
#include "tuner/recorded/text_log.h"

namespace autotune::tuner {
namespace {

using CsvRow = std::vector<std::string>;

constexpr std::size_t kHeaderReach = 1024;    // bytes in which to look for the header, below any title
constexpr std::size_t kMostColumns = 16'384;  // as many as a spreadsheet has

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

// Holds one row at a time, and passes over those with nothing in them.
class CsvRows {
 public:
  CsvRows(std::string_view text, char separator) : text_(text), separator_(separator) {}

  bool next() {
    std::size_t start = at_;
    for (; at_ < text_.size(); ++at_) {
      if (is_line_end(text_[at_])) {
        number_ += text_[at_] == '\r' || at_ == 0 || text_[at_ - 1] != '\r' ? 1 : 0;
        start = at_ + 1;
      } else if (text_[at_] != ' ' && text_[at_] != separator_) {
        break;
      }
    }
    if (at_ == text_.size()) return false;
    at_ = start;
    read_cells();
    return true;
  }

  const CsvRow& cells() const { return cells_; }
  std::int64_t number() const { return number_; }
  bool has_line_end() const { return at_ < text_.size(); }

 private:
  static bool is_line_end(char c) { return c == '\n' || c == '\r'; }

  void read_cells() {
    cells_.assign(1, "");
    for (bool is_quoted = false; at_ < text_.size() && (is_quoted || !is_line_end(text_[at_])); ++at_) {
      const char c = text_[at_];
      if (c == '"') {
        if (!is_quoted && at_ > 0 && text_[at_ - 1] == '"') cells_.back() += c;
        is_quoted = !is_quoted;
      } else if (!is_quoted && c == separator_) {
        if (cells_.size() == kMostColumns)
          bad_input("it has more columns than the limit of {}", kMostColumns);
        cells_.emplace_back();
      } else if (is_quoted || c != ' ' || !cells_.back().empty()) {
        cells_.back() += c;
      }
    }
  }

  std::string_view text_;
  char separator_;
  std::size_t at_ = 0;
  std::int64_t number_ = 1;
  CsvRow cells_;
};

bool is_csv_header(const CsvRow& row) {
  return std::ranges::count(row, "config", plain_word) > 0 &&
         std::ranges::count(row, "timens", plain_word) > 0;
}

std::optional<char> find_separator(std::string_view text) {
  for (const char separator : {',', ';', '\t', '|'}) {
    for (CsvRows rows(text.substr(0, kHeaderReach), separator); rows.next();) {
      if (is_csv_header(rows.cells())) return separator;
    }
  }
  return std::nullopt;
}

double parse_csv_time(std::string text, char separator) {
  text.erase(text.find_last_not_of(' ') + 1);
  if (separator == ';' && text.find('.') == std::string::npos) std::ranges::replace(text, ',', '.');
  double time = NAN;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), time);
  if (error != std::errc() || end != text.data() + text.size() || !(time > 0) || std::isinf(time)) {
    bad_input("time_ns '{:.80}' must be a plain positive number, such as 1234.5", text);
  }
  return time;
}

class CsvLogReader {
 public:
  explicit CsvLogReader(char separator) : separator_(separator) {}

  void take(const CsvRows& rows) {
    const CsvRow& row = rows.cells();
    if (is_csv_header(row)) {
      columns_.clear();
      for (std::size_t i = 0; i < row.size(); ++i) columns_.try_emplace(plain_word(row[i]), i);
      width_ = row.size();
      return;
    }
    const auto cell = [&](const std::string& name) -> std::string {
      const auto column = columns_.find(name);
      return column != columns_.end() && column->second < row.size() ? row[column->second] : "";
    };
    if (cell("config").find_first_not_of(' ') == std::string::npos) return;
    const bool may_be_cut = !rows.has_line_end() && !recordings_.empty();
    if (may_be_cut && row.size() < width_ && row.size() <= last_column_that_counts() + 1) return;

    const auto [place, is_new] = places_.try_emplace(cell("opkey"), recordings_.size());
    if (is_new) recordings_.push_back({{.name = cell("opname"), .key = cell("opkey")}});
    std::vector<Trial>& trials = recordings_[place->second].trials;
    Trial trial{.stage = plain_word(cell("stage")) == stage_name(Stage::Final) ? Stage::Final : Stage::Search,
                .config = parse_config_text(cell("config"))};
    const std::string is_default = plain_word(cell("default"));
    trial.is_default = is_default.starts_with('1') || is_default == "true" || is_default == "yes";
    const std::string status = plain_word(cell("status"));
    if (!status.empty() && !parse_status(status)) bad_input("unknown status '{:.40}'", status);
    trial.verdict.status = parse_status(status).value_or(cell("timens").empty() ? Status::Crash : Status::Ok);
    if (trial.verdict.ok()) trial.time_ns = parse_csv_time(cell("timens"), separator_);

    const auto is_faster = [&](const Trial& other) { return other.ok() && other.time_ns < trial.time_ns; };
    if (may_be_cut && trial.ok() && columns_.at("timens") + 1 == row.size() && !trials.empty() &&
        std::ranges::none_of(trials, is_faster)) {
      bad_input(
          "this row would win, but it has no line end, so its time may be cut short: end the line if it "
          "is whole, or else delete it");
    }
    trials.push_back(std::move(trial));
  }

  std::vector<Recording> finish() && { return std::move(recordings_); }

 private:
  std::size_t last_column_that_counts() const {
    const auto status = columns_.find("status");
    return std::max(
        {columns_.at("config"), columns_.at("timens"), status == columns_.end() ? 0 : status->second});
  }

  char separator_;
  std::map<std::string, std::size_t> columns_;
  std::size_t width_ = 0;
  std::vector<Recording> recordings_;
  std::map<std::string, std::size_t> places_;  // in recordings_, by key
};

}  // namespace

std::string format_csv_log(const std::vector<Recording>& recordings) {
  std::string text =
      "op_name,op_key,stage,config,status,time_ns,default,samples,compile_seconds,verify_seconds,timing_"
      "seconds,message\n";
  for (const Recording& recording : recordings) {
    const Subject& subject = recording.subject;
    for (const Trial& trial : recording.trials) {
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
  const auto for_each_row = [&](const auto& take) {
    CsvRows rows(text, separator);
    try {
      while (rows.next()) take(rows);
    } catch (const Error& error) {
      bad_input("{}, row {}: {}", source_name, rows.number(), error.what());
    }
  };
  std::size_t count = 0;
  for_each_row([&](const CsvRows&) { limit_trials(count++, "it"); });
  CsvLogReader reader(separator);
  for_each_row([&](const CsvRows& rows) { reader.take(rows); });
  return std::move(reader).finish();
}

}  // namespace autotune::tuner

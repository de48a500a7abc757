#include "tuner/recorded/csv_log.h"

#include <csv.h>
#include <algorithm>
#include <charconv>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/text/quoting.h"
#include "runtime/text/words.h"
#include "tuner/recorded/text_log.h"

namespace autotune::tuner {
namespace {

using CsvRow = std::vector<std::string>;

constexpr std::size_t kHeaderReach = 1024;    // bytes in which to look for the header, below any title
constexpr std::size_t kMostColumns = 16'384;  // as many as a spreadsheet has

std::string csv_number(double value) { return std::isfinite(value) ? fmt::format("{}", value) : ""; }

std::string plain_word(std::string_view text) {
  std::string word;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) word += static_cast<char>(std::tolower(c));
  }
  return word;
}

struct NumberedRow {
  CsvRow cells;
  std::int64_t number = 1;
  bool has_line_end = false;
};

// Holds one row at a time, and passes over those with nothing in them. Errors get the row's number.
void for_each_csv_row(std::string_view text, char separator,
                      const std::function<void(const NumberedRow&)>& take) {
  struct Reading {
    const std::function<void(const NumberedRow&)>& take;
    NumberedRow row;
    int last_end = 0;
  } reading{take};
  const auto on_cell = [](void* bytes, std::size_t size, void* state) {
    CsvRow& cells = static_cast<Reading*>(state)->row.cells;
    if (cells.size() == kMostColumns) bad_input("it has more columns than the limit of {}", kMostColumns);
    cells.emplace_back(static_cast<const char*>(bytes), size);
  };
  const auto on_row = [](int end, void* state) {
    auto& [take_row, row, last_end] = *static_cast<Reading*>(state);
    const bool ends_same_line = std::exchange(last_end, end) == '\r' && end == '\n' && row.cells.empty();
    row.has_line_end = end >= 0;
    if (!std::ranges::all_of(row.cells, &std::string::empty)) take_row(row);
    row.cells.clear();
    row.number += ends_same_line ? 0 : 1;
  };
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> freeing(&parser, csv_free);
  csv_set_delim(&parser, separator);
  csv_set_blk_size(&parser, text.size() + 1);  // or a long cell would be copied over and over
  try {
    if (csv_parse(&parser, text.data(), text.size(), on_cell, on_row, &reading) < text.size())
      throw std::bad_alloc();
    csv_fini(&parser, on_cell, on_row, &reading);
  } catch (const Error& error) {
    bad_input("row {}: {}", reading.row.number, error.what());
  }
}

bool is_csv_header(const CsvRow& row) {
  return std::ranges::count(row, "config", plain_word) > 0 &&
         std::ranges::count(row, "timens", plain_word) > 0;
}

// A spreadsheet's language decides it.
std::optional<char> find_separator(std::string_view text) {
  std::optional<char> found;
  for (const char separator : {'|', '\t', ';', ','}) {
    for_each_csv_row(text.substr(0, kHeaderReach), separator, [&](const NumberedRow& row) {
      if (is_csv_header(row.cells)) found = separator;
    });
  }
  return found;
}

double parse_csv_time(std::string text, char separator) {
  if (separator == ';' && text.find('.') == std::string::npos) std::ranges::replace(text, ',', '.');
  const double time = parse_number<double>(trimmed(text)).value_or(NAN);
  if (!(time > 0) || std::isinf(time)) {
    bad_input("time_ns '{:.80}' must be a plain positive number, such as 1234.5", text);
  }
  return time;
}

class CsvLogReader {
 public:
  explicit CsvLogReader(char separator) : separator_(separator) {}

  void take(const NumberedRow& numbered) {
    const CsvRow& row = numbered.cells;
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
    const bool may_be_cut = !numbered.has_line_end && !recordings_.empty();
    if (may_be_cut && row.size() < width_ && row.size() <= last_column_that_counts() + 1) return;

    const auto [place, is_new] = places_.try_emplace(cell("opkey"), recordings_.size());
    if (is_new) recordings_.push_back({{.name = cell("opname"), .key = cell("opkey")}});
    std::vector<Trial>& trials = recordings_[place->second].trials;
    Trial trial{.phase = plain_word(cell("stage")) == phase_name(Phase::Final) ? Phase::Final : Phase::Search,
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
      text += fmt::format(
          "{},{},{},{},{},{},{},{},{},{},{},{}\n", csv_field(subject.name), csv_field(subject.key),
          phase_name(trial.phase), csv_field(json_text(config_to_json(trial.config))),
          status_name(trial.verdict.status), csv_number(trial.time_ns), int{trial.is_default},
          trial.samples_ns.size(), csv_number(trial.compile_seconds), csv_number(trial.verify_seconds),
          csv_number(trial.timing_seconds), csv_field(trial.verdict.message));
    }
  }
  return text;
}

bool is_csv_log(std::string_view text) { return find_separator(text).has_value(); }

std::vector<Recording> parse_csv_log(std::string_view text, const std::string& source_name) {
  const char separator = find_separator(text).value_or(',');
  CsvLogReader reader(separator);
  try {
    std::size_t count = 0;
    for_each_csv_row(text, separator, [&](const NumberedRow&) { limit_trials(count++, "it"); });
    for_each_csv_row(text, separator, [&](const NumberedRow& row) { reader.take(row); });
  } catch (const Error& error) {
    bad_input("{}, {}", source_name, error.what());
  }
  return std::move(reader).finish();
}

}  // namespace autotune::tuner

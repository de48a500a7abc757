#include "driver/cli/print.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "driver/cli/print_model.h"
#include "driver/cli/wrap.h"
#include "driver/core/buckets.h"
#include "driver/results/result.h"
#include "runtime/text/printable.h"
#include "runtime/text/quoting.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

constexpr std::string_view kLayout = "\n\t";

bool status_is_shown = false;

void write_to(std::FILE* stream, std::string_view text) {
  if (std::exchange(status_is_shown, false)) std::fputs("\r\033[K", stderr);
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

std::string wrapped_note(std::string_view text) {
  return wrapped("autotune: ", printable(text), 2, width_of(stderr));
}

std::string failures_text(const tuner::FailureCounts& failed) {
  std::string text;
  for (const auto& [count, cause] : {std::pair{failed.compile, "did not compile"},
                                     {failed.crash, "crashed"},
                                     {failed.timeout, "timed out"},
                                     {failed.wrong, "wrong"}}) {
    if (count > 0) text += fmt::format(", {} {}", count, cause);
  }
  return text;
}

// Where the configs would not all fit their lines, the others are told by how they differ from the default.
void print_ranking(const driver::TuneResult& result) {
  constexpr std::size_t kFiguresWidth = 40;
  const auto is_long = [&](const tuner::Config& config) {
    return kFiguresWidth + tuner::to_text(config).size() > width_of(stdout);
  };
  const bool as_changes = std::ranges::any_of(result.top, is_long, &driver::RankedResult::config);
  std::vector<std::vector<std::string>> rows = {
      {"rank", "time", "95% interval", "gain", as_changes ? "changes to the default" : "config"}};
  const std::string default_text =
      as_changes ? "(default)" : tuner::to_text(result.default_config) + " (default)";
  for (const driver::RankedResult& ranked : result.top) {
    tuner::Config shown = ranked.config;
    std::erase_if(shown, [&](const auto& knob) {
      const auto usual = result.default_config.find(knob.first);
      return as_changes && usual != result.default_config.end() && usual->second == knob.second;
    });
    const double gain = result.default_ns / ranked.time_ns;
    rows.push_back({std::to_string(rows.size()), time_text(ranked.time_ns),
                    interval_text(ranked.low_ns, ranked.high_ns),
                    std::isfinite(gain) ? fmt::format("{:.2f}x", gain) : "-",
                    tuner::to_text(shown) + (ranked.is_default ? " (default)" : "")});
  }
  if (std::ranges::none_of(result.top, &driver::RankedResult::is_default)) {
    const bool timed = std::isfinite(result.default_ns);
    rows.push_back(
        {"-", timed ? time_text(result.default_ns) : "failed", "", timed ? "1.00x" : "-", default_text});
  }
  print_table(rows, "rrrrw");
  if (as_changes) print_table({{"default:", tuner::to_text(result.default_config)}}, "lw");
}

}  // namespace

std::string interval_text(double low_ns, double high_ns) {
  const std::string low = time_text(low_ns), high = time_text(high_ns);
  const std::size_t unit = low.find(' ');
  const bool shares_unit = unit != std::string::npos && high.ends_with(low.substr(unit));
  return fmt::format("{}-{}", shares_unit ? low.substr(0, unit) : low, high);
}

void print_line(std::string_view text) { print_coloured_line(printable(text, kLayout)); }

void print_coloured_line(std::string_view text) { write_to(stdout, std::string(text) + '\n'); }

void print_document(std::string_view text) {
  write_to(stdout, isatty(STDOUT_FILENO) != 0 ? printable(text, kLayout) : std::string(text));
}

void print_json(const nlohmann::ordered_json& object) { print_line(json_text(object)); }

void print_paragraph(std::string_view text, std::size_t indent) {
  print_line(
      wrapped(std::string(indent, ' '), printable(text), std::max<std::size_t>(indent, 2), width_of(stdout)));
}

void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  constexpr std::size_t kNarrowestColumn = 24, kIndentBelow = 6;
  const bool wraps = alignment.back() == 'w' || (alignment.back() == 'l' && isatty(STDOUT_FILENO) != 0);
  const std::size_t width = width_of(stdout);
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths.at(i) = std::max(widths.at(i), printable(row[i]).size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]), padding(widths[i] - cell.size(), ' ');
      line += "  ";
      if (!wraps || i + 1 < alignment.size()) {
        line += alignment[i] == 'r' ? padding + cell : cell + padding;
      } else if (line.size() + std::min(widths[i], kNarrowestColumn) <= width) {
        line = wrapped(line, cell, line.size(), width);
      } else if (!cell.empty()) {
        print_line(line.erase(line.find_last_not_of(' ') + 1));
        line = wrapped(std::string(kIndentBelow, ' '), cell, kIndentBelow, width);
      }
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

void print_result(const driver::TuneResult& result, bool json) {
  if (json) return print_json(driver::to_json(result));
  print_paragraph(
      fmt::format("{}{}{} on {}, {}: {} in {:.1f} s{}{}", result.name, result.sizes.empty() ? "" : " at ",
                  driver::sizes_text(result.sizes), result.target, count_text(result.threads, "thread"),
                  count_text(result.trials, "trial"), result.seconds, failures_text(result.failed),
                  result.provisional ? " (provisional)"
                  : result.cached    ? " (cached)"
                                     : ""));
  if (result.model) return print_model_result(result);
  print_ranking(result);
  if (!result.explanation.empty()) print_paragraph(result.explanation, 2);
  if (result.reference == "default")
    print_paragraph("the spec has no reference, so the default config's output was the reference", 2);
  for (std::size_t i = 0; i < result.top.size(); ++i) {
    if (!result.top[i].folder.empty())
      print_line(fmt::format("  sources of rank {}: {}", i + 1, result.top[i].folder));
  }
}

void print_note(const std::string& text) {
  // What follows the first line is laid out already, as a compiler's messages are.
  const std::size_t laid_out = isatty(STDERR_FILENO) != 0 ? std::min(text.find('\n'), text.size()) : 0;
  const std::string start = laid_out == 0 ? "autotune: " : wrapped_note(text.substr(0, laid_out));
  write_to(stderr, start + printable(text.substr(laid_out), kLayout) + '\n');
}

void print_progress(std::string_view text) { write_to(stderr, wrapped_note(text) + '\n'); }

bool shows_status() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

void show_status(std::string_view title, std::string_view figures) {
  constexpr std::size_t kShortestTitle = 12;
  if (!shows_status()) return;
  const std::size_t width = width_of(stderr) - 1;
  const std::size_t room = std::max(kShortestTitle, width - std::min(width, figures.size()));
  std::string text = printable(title);
  if (text.size() > room) text.replace(room - 3, std::string::npos, "...");
  text += figures;
  status_is_shown = false;
  write_to(stderr, fmt::format("\r{}\033[K", text.substr(0, width)));
  status_is_shown = !text.empty();
}

}  // namespace autotune::cli

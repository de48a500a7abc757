#include "driver/cli/print.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "driver/cli/print_model.h"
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

}  // namespace

void print_line(std::string_view text) { print_coloured_line(printable(text, kLayout)); }

void print_coloured_line(std::string_view text) { write_to(stdout, std::string(text) + '\n'); }

void print_document(std::string_view text) {
  write_to(stdout, isatty(STDOUT_FILENO) != 0 ? printable(text, kLayout) : std::string(text));
}

void print_json(const nlohmann::ordered_json& object) { print_line(json_text(object)); }

void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths.at(i) = std::max(widths.at(i), printable(row[i]).size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]), padding(widths[i] - cell.size(), ' ');
      line += "  " + (alignment[i] == 'r' ? padding + cell : cell + padding);
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

void print_result(const driver::TuneResult& result, bool json) {
  if (json) return print_json(driver::to_json(result));
  print_line(fmt::format("{}{}{} on {}, {}: {} in {:.1f} s{}{}", result.name,
                         result.sizes.empty() ? "" : " at ", driver::sizes_text(result.sizes), result.target,
                         count_text(result.threads, "thread"), count_text(result.trials, "trial"),
                         result.seconds, failures_text(result.failed),
                         result.provisional ? " (provisional)"
                         : result.cached    ? " (cached)"
                                            : ""));
  if (result.model) return print_model_result(result);
  std::vector<std::vector<std::string>> rows = {{"rank", "time", "95% interval", "gain", "config"}};
  bool has_default = false;
  for (const driver::RankedResult& ranked : result.top) {
    has_default |= ranked.is_default;
    const double gain = result.default_ns / ranked.time_ns;
    rows.push_back({std::to_string(rows.size()), time_text(ranked.time_ns),
                    time_text(ranked.low_ns) + " - " + time_text(ranked.high_ns),
                    std::isfinite(gain) ? fmt::format("{:.2f}x", gain) : "-",
                    tuner::to_text(ranked.config) + (ranked.is_default ? " (default)" : "")});
  }
  if (!has_default) {
    const bool timed = std::isfinite(result.default_ns);
    rows.push_back({"-", timed ? time_text(result.default_ns) : "failed", "", timed ? "1.00x" : "-",
                    tuner::to_text(result.default_config) + " (default)"});
  }
  print_table(rows, "rrrrl");
  if (!result.explanation.empty()) print_line("  " + result.explanation);
  if (result.reference == "default")
    print_line("  the spec has no reference, so the default config's output was the reference");
  for (std::size_t i = 0; i < result.top.size(); ++i) {
    if (!result.top[i].folder.empty())
      print_line(fmt::format("  sources of rank {}: {}", i + 1, result.top[i].folder));
  }
}

void print_note(const std::string& text) { write_to(stderr, "autotune: " + printable(text, kLayout) + '\n'); }

bool shows_status() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

void show_status(std::string_view text) {
  if (!shows_status()) return;
  winsize window{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1;
  status_is_shown = false;
  write_to(stderr, fmt::format("\r{}\033[K", printable(text).substr(0, known ? window.ws_col - 1 : 79)));
  status_is_shown = !text.empty();
}

}  // namespace autotune::cli

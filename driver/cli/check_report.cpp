#include "driver/cli/check_report.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "driver/cli/print.h"
#include "runtime/text/printable.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

enum class Ink { Red = 31, Green = 32, Yellow = 33 };

std::string inked(Ink ink, const std::string& text) {
  const char* refused = std::getenv("NO_COLOR");
  if (isatty(STDOUT_FILENO) == 0 || (refused != nullptr && *refused != '\0')) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(ink), text);
}

double share_of(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<std::int64_t>(whole, 1));
}

std::string range_text(const driver::ValueRange& range) {
  if (range.low > range.high) return range.nans > 0 ? "all nan" : "none";
  return fmt::format("{:.7g} to {:.7g}{}", range.low, range.high,
                     range.nans > 0 ? fmt::format(", {} nan", range.nans) : "");
}

void print_differences(const driver::Differences& found) {
  print_line(fmt::format("    {}: {} of {} elements mismatch ({:.3g}%)", quote_name(found.output),
                         found.mismatches, found.elements, 100 * share_of(found.mismatches, found.elements)));
  if (!found.listed.empty())
    print_line(fmt::format("      {:<20} {:>24} {:>24} {:>12}", "index", "actual", "expected", "delta"));
  for (const driver::Mismatch& one : found.listed) {
    print_coloured_line(
        fmt::format("      {:<20} {} {} {}", fmt::format("[{}]", fmt::join(one.index, ", ")),
                    inked(Ink::Red, fmt::format("{:>24}", one.actual)),
                    inked(Ink::Green, fmt::format("{:>24}", one.expected)),
                    inked(Ink::Yellow, fmt::format("{:>12.3g}", std::isnan(one.delta) ? NAN : one.delta))));
  }
  if (found.mismatches > found.listed.size())
    print_line(fmt::format("      and {} more", found.mismatches - found.listed.size()));
  print_line(fmt::format("      ranges: actual {}; expected {}; delta {}", range_text(found.actual),
                         range_text(found.expected), range_text(found.delta)));
}

// JSON has no NaN or infinity, so those are strings, as in a graph.
nlohmann::ordered_json real_json(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

nlohmann::ordered_json element_json(const std::string& text) {
  return nlohmann::ordered_json::accept(text) ? nlohmann::ordered_json::parse(text)
                                              : nlohmann::ordered_json(text);
}

nlohmann::ordered_json differences_json(const driver::Differences& found) {
  const auto range = [](const driver::ValueRange& values) {
    return values.low > values.high
               ? nlohmann::ordered_json()
               : nlohmann::ordered_json::array({real_json(values.low), real_json(values.high)});
  };
  auto listed = nlohmann::ordered_json::array();
  for (const driver::Mismatch& one : found.listed) {
    listed.push_back({{"index", one.index},
                      {"actual", element_json(one.actual)},
                      {"expected", element_json(one.expected)},
                      {"delta", real_json(one.delta)}});
  }
  return {{"name", found.output},
          {"elements", found.elements},
          {"mismatches", found.mismatches},
          {"share", share_of(found.mismatches, found.elements)},
          {"listed", listed},
          {"actual_range", range(found.actual)},
          {"expected_range", range(found.expected)},
          {"delta_range", range(found.delta)}};
}

}  // namespace

int count_failures(const driver::CheckResult& result) {
  return static_cast<int>(
      std::ranges::count_if(result.configs, [](const auto& one) { return !one.verdict.ok(); }));
}

void print_check_text(const CheckSubject& subject, const driver::CheckResult& result) {
  const std::size_t failures = count_failures(result), total = result.configs.size();
  std::string title = result.piece.empty() ? subject.name : result.piece;
  for (const std::string& part : {subject.dtype, subject.layout, driver::sizes_text(result.sizes)}) {
    if (!part.empty()) title += " " + part;
  }
  print_coloured_line(fmt::format("{} {} on {}: {} of {} config{} {}",
                                  failures > 0 ? inked(Ink::Red, "FAIL") : inked(Ink::Green, "ok  "),
                                  printable(title), result.target, failures > 0 ? failures : total, total,
                                  total == 1 ? "" : "s", failures > 0 ? "failed" : "passed"));
  if (const double share = share_of(result.vague_elements, result.elements); share > 0.01) {
    print_line(fmt::format("  note: for {:.3g}% of the elements, a wide range of answers counts as correct",
                           100 * share));
  }
  if (result.reference_ns)
    print_line(fmt::format("  the reference: {} a call", time_text(*result.reference_ns)));
  for (const driver::CheckedConfig& one : result.configs) {
    if (one.verdict.ok() && !one.time_ns && one.differences.empty()) continue;
    print_line(fmt::format("  {} ({})", one.origin, tuner::to_text(one.config)));
    if (one.time_ns)
      print_line(fmt::format("    {} a call, over {} calls", time_text(*one.time_ns), one.iterations));
    if (!one.verdict.ok())
      print_line(fmt::format("    {}: {}", tuner::status_name(one.verdict.status), one.verdict.message));
    for (const driver::Differences& found : one.differences) print_differences(found);
  }
}

void print_check_json(const CheckSubject& subject, const driver::CheckResult& result) {
  nlohmann::ordered_json line = {{"name", result.piece.empty() ? subject.name : result.piece}};
  if (!subject.dtype.empty()) line["dtype"] = subject.dtype;
  if (!subject.layout.empty()) line["layout"] = subject.layout;
  line.update({{"target", result.target},
               {"threads", result.threads},
               {"dims", result.sizes},
               {"ok", count_failures(result) == 0},
               {"checked", result.configs.size()},
               {"failed", {{"compile", 0}, {"crash", 0}, {"timeout", 0}, {"wrong", 0}}},
               {"elements", result.elements},
               {"vague_elements", result.vague_elements}});
  if (result.reference_ns) line["reference_ns"] = *result.reference_ns;
  for (const driver::CheckedConfig& one : result.configs) {
    const std::string status(tuner::status_name(one.verdict.status));
    nlohmann::ordered_json entry = {
        {"origin", one.origin}, {"config", tuner::config_to_json(one.config)}, {"status", status}};
    if (!one.verdict.ok()) {
      entry["message"] = one.verdict.message;
      line["failed"][status] = line["failed"][status].get<int>() + 1;
    }
    if (one.time_ns) entry.update({{"time_ns", *one.time_ns}, {"iterations", one.iterations}});
    for (const driver::Differences& found : one.differences)
      entry["outputs"].push_back(differences_json(found));
    line["configs"].push_back(std::move(entry));
  }
  print_json(line);
}

}  // namespace autotune::cli

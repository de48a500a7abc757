#include <charconv>
#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>

#include "driver/bundle/gc.h"
#include "driver/cli/print.h"
#include "driver/cli/recordings.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

using Units = std::map<std::string, double>;

// A number and a unit, in any case, perhaps with a space between them.
std::optional<double> quantity_from(const Arguments& arguments, std::string_view option, const Units& units,
                                    std::string_view examples) {
  const std::optional<std::string> given = arguments.text(option);
  if (!given) return std::nullopt;
  double number = NAN;
  const char* last = given->data() + given->size();
  const auto [end, error] = std::from_chars(given->data(), last, number);
  std::string word = ascii_lower({end, last});
  word.erase(0, word.find_first_not_of(' '));
  const auto unit = units.find(word);
  if (error != std::errc() || unit == units.end() || !std::isfinite(number) || number < 0)
    bad_input("--{} takes {}, not {}", option, examples, quote_name(*given));
  return number * unit->second;
}

Units size_units() {
  Units units = {{"", 1}, {"b", 1}};
  int power = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    units[prefix] = units[prefix + "b"] = std::pow(1000, ++power);
    units[prefix + "i"] = units[prefix + "ib"] = std::pow(1024, power);
  }
  return units;
}

Units age_units() {
  constexpr double kDay = 86400;
  return {{"", 1},     {"ms", 1e-3}, {"s", 1},      {"m", 60},      {"min", 60},
          {"h", 3600}, {"d", kDay},  {"day", kDay}, {"days", kDay}, {"w", 7 * kDay}};
}

void print_collected(const driver::GcResult& result, bool dry_run, bool json) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  nlohmann::ordered_json removed = nlohmann::ordered_json::array();
  std::vector<std::vector<std::string>> rows = {{"kind", "name", "target", "days unused"}};
  for (const driver::StoreItem& item : result.removed) {
    removed.push_back({{"kind", item.kind},
                       {"name", item.name},
                       {"op_id", item.op_id},
                       {"target", item.target},
                       {"last_used", item.last_used}});
    rows.push_back({item.kind, item.name, item.target,
                    fmt::format("{:.1f}", std::max(now.count() - item.last_used, 0.0) / 86400)});
  }
  if (json) {
    return print_json({{"dry_run", dry_run},
                       {"bytes_before", result.bytes_before},
                       {"bytes_after", result.bytes_after},
                       {"removed", removed}});
  }
  print_line(fmt::format("{} {}; the store {} from {} to {}", dry_run ? "would remove" : "removed",
                         count_text(std::ssize(result.removed), "item"), dry_run ? "would go" : "went",
                         bytes_text(result.bytes_before), bytes_text(result.bytes_after)));
  if (!result.removed.empty()) print_table(rows, "lllr");
}

int collect(const Arguments& arguments) {
  driver::GcOptions options{
      .max_age_seconds = quantity_from(arguments, "max-age", age_units(), "a time such as 30d, 12h or 2w"),
      .dry_run = arguments.flag("dry-run")};
  if (const auto bytes = quantity_from(arguments, "max-size", size_units(), "a size such as 500MB or 2GiB"))
    options.max_bytes = static_cast<std::int64_t>(std::min(*bytes, 1e18));
  const driver::GcResult result = driver::collect_garbage(settings_from(arguments), options);
  print_collected(result, options.dry_run, arguments.flag("json"));
  if (options.max_bytes && result.bytes_after > *options.max_bytes)
    print_note("what is left is the log's own tables, searches in progress, or from a later release");
  return 0;
}

}  // namespace

Command gc_command() {
  return {"gc",
          "Bound the store by size or age; with neither, remove only what nothing can use",
          "",
          0,
          0,
          {{"max-size", "SIZE", "remove what was used least recently until the store fits, as in 500MB"},
           {"max-age", "TIME", "remove what has not been used for this long, as in 30d"},
           {"dry-run", "", "list what would go, and remove nothing"}},
          collect};
}

}  // namespace autotune::cli

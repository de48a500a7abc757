#include <nlohmann/json.hpp>

#include "driver/bundle/import.h"
#include "driver/cli/print.h"
#include "driver/cli/recordings.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

int import_sources(const Arguments& arguments) {
  const driver::Settings settings = settings_from(arguments);
  int exit_code = 0;
  for (const std::string& source : arguments.operands) {
    const driver::ImportResult result = driver::import_into_store(source, settings);
    for (const std::string& line : result.skipped) print_note("not imported: " + line);
    if (!result.skipped.empty()) exit_code = 1;
    if (arguments.flag("json")) {
      print_json({{"source", source},
                  {"trials", result.trials},
                  {"results", result.results},
                  {"remarks", result.remarks},
                  {"skipped", result.skipped}});
    } else {
      print_line(fmt::format("{}: {} and {}", source, count_text(result.trials, "new trial"),
                             count_text(result.results, "new result")));
    }
  }
  return exit_code;
}

}  // namespace

Command import_command() {
  return {"import",      "Merge other stores, bundles or logs into the store", "SOURCE", 1, INT_MAX, {},
          import_sources};
}

}  // namespace autotune::cli

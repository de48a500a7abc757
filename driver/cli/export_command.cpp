#include <algorithm>
#include <nlohmann/json.hpp>

#include "codegen/graph/names.h"
#include "driver/bundle/export.h"
#include "driver/cli/named_ops.h"
#include "driver/cli/print.h"
#include "driver/cli/recordings.h"
#include "driver/results/bundle_index.h"
#include "driver/results/session_records.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

void print_exported(std::vector<Manifest> builds, const std::string& folder, bool json) {
  std::ranges::sort(builds, {}, [](const Manifest& one) {
    return std::tie(one.op.name, one.op.id, one.build.target, one.build.threads);
  });
  std::vector<std::vector<std::string>> rows = {{"op", "target", "threads", "buckets", "ranks", ""}};
  for (const Manifest& manifest : builds) {
    nlohmann::ordered_json entry = driver::index_entry(manifest);
    entry["name"] = codegen::snake_case_identifier(manifest.op.name);
    if (json) print_json(entry);
    rows.push_back({entry["name"], manifest.build.target, entry["threads"].dump(), entry["buckets"].dump(),
                    entry["ranks"].dump(), entry["provisional"] ? "provisional" : ""});
  }
  if (json) return;
  print_line(fmt::format("{}: {}", folder, count_text(std::ssize(builds), "build")));
  print_table(rows, "llrrrl");
}

int export_ops(const Arguments& arguments) {
  driver::Settings settings = settings_from(arguments);
  settings.target.clear();
  driver::ExportOptions options{.to = arguments.text("to").value_or(""),
                                .targets = arguments.list("target"),
                                .topn = arguments.integer("topn").value_or(0),
                                .with_source = arguments.flag("with-source")};
  const Store store(settings.store);
  for (const std::string& word : expand_folders(arguments.operands)) {
    const driver::SessionOps served = driver::session_ops_of(store, word);
    options.companions.insert(options.companions.end(), served.ids.begin(), served.ids.end());
    if (served.has_own_ops) continue;  // it may be a model that only a session can read
    std::optional<NamedOp> op = op_named_by(word, store, arguments);
    if (!op) {
      fail(ErrorKind::WorkFailed,
           "{} is no file, and nothing is committed under that name in {}: `autotune show` lists what is, "
           "and the bundle's folder goes after --to",
           quote_name(word), store.root());
    }
    options.ops.push_back(std::move(*op));
  }
  driver::ExportResult result = driver::export_bundle(settings, options);
  print_exported(std::move(result.builds), options.to, arguments.flag("json"));
  for (const std::string& line : result.skipped) print_note("not exported: " + line);
  return result.skipped.empty() ? 0 : 1;
}

}  // namespace

Command export_command() {
  return {
      "export",
      "Make a bundle to deploy, of every committed op or of those given by file or name",
      "OP",
      0,
      INT_MAX,
      {{"to", "DIR", "the bundle: a new or empty folder, or a bundle to add to"},
       {"topn", "N", "at most this many kernels for each op (default: all that are committed)"},
       {"target", "TARGET,...", "only these targets; an op that was not tuned for one is compiled for it"},
       {"with-source", "", "keep the source of the kernels that you wrote"},
       kThreadsFilterOption,
       kShapeInputOption,
       kRangeDimOption},
      export_ops};
}

}  // namespace autotune::cli

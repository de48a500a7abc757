#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/jobs/defer.h"

namespace autotune::cli {
namespace {

std::vector<driver::DeferredOp> distinct_ops(const std::vector<std::unique_ptr<driver::Workload>>& ops,
                                             const driver::Dims& dims) {
  std::vector<driver::DeferredOp> distinct;
  for (const auto& op : ops) {
    const auto seen = std::ranges::find(distinct, op->info().id,
                                        [](const driver::DeferredOp& other) { return other.op->info().id; });
    if (seen != distinct.end()) {
      ++seen->calls;
    } else {
      op->require_whole();
      distinct.push_back({&op->whole(), driver::choose_sizes(op->signature(), dims_for(*op, dims, ops))});
    }
  }
  return distinct;
}

int defer_ops(const Arguments& arguments) {
  const std::vector<std::unique_ptr<driver::Workload>> ops = ops_from(arguments.operands, arguments);
  const std::vector<driver::DeferredOp> distinct = distinct_ops(ops, dims_from(arguments));
  const std::vector<driver::Deferral> deferrals = driver::defer(distinct, settings_from(arguments));
  int exit_code = 0;
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    const std::string& name = distinct[i].op->info().identifier;
    const std::optional<driver::TuneResult>& result = deferrals[i].result;
    if (!result) {
      print_note(fmt::format("error: {}: {}", name, deferrals[i].failure));
      exit_code = 1;
    } else if (arguments.flag("json")) {
      print_json({{"name", name},
                  {"op_id", result->op_id},
                  {"build_id", result->build_id},
                  {"target", result->target},
                  {"threads", result->threads},
                  {"dims", distinct[i].sizes},
                  {"cached", result->cached},
                  {"provisional", result->provisional}});
    } else {
      print_line(fmt::format("{}: {}", name, result->provisional ? "pending" : "already tuned"));
    }
  }
  return exit_code;
}

}  // namespace

Command defer_command() {
  return {"defer",  "Commit each op's default kernel untimed, and leave the op pending",
          "OP",     1,
          INT_MAX,  with_build_options({kShapeInputOption}),
          defer_ops};
}

}  // namespace autotune::cli

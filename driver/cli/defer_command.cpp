#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/jobs/defer.h"
#include "driver/jobs/tune.h"
#include "driver/results/session_records.h"
#include "runtime/store/manifest_json.h"

namespace autotune::cli {
namespace {

using Ops = std::vector<std::unique_ptr<driver::Workload>>;

// Those of --dim, and then those of the given inputs.
SymbolValues sizes_to_defer(const driver::Workload& op, const Ops& ops, const Arguments& arguments,
                            const driver::GivenInputs& inputs) {
  driver::Dims dims = dims_for(op, dims_from(arguments), ops);
  for (const TensorSpec& spec : op.signature().inputs) {
    const auto given = inputs.find(spec.name);
    for (const Symbol& symbol : op.signature().symbols) {
      const std::size_t axis = std::ranges::find(spec.shape, Size::of(symbol)) - spec.shape.begin();
      if (given != inputs.end() && axis < std::min(spec.shape.size(), given->second.shape.size()))
        dims.try_emplace(symbol.name, std::vector{given->second.shape[axis]});
    }
  }
  return op.choose_sizes(dims);
}

void print_deferred(const driver::Workload& op, const SymbolValues& sizes, const driver::TuneResult& result,
                    bool json) {
  const bool is_pending =
      result.provisional ||
      (result.model && std::ranges::any_of(result.model->pieces, &driver::PieceSummary::pending));
  if (!json)
    return print_line(fmt::format("{}: {}", op.info().identifier, is_pending ? "pending" : "already tuned"));
  print_json({{"name", op.info().identifier},
              {"op_id", result.op_id},
              {"build_id", result.build_id},
              {"target", result.target},
              {"threads", result.threads},
              {"dims", sizes},
              {"cached", result.cached},
              {"provisional", is_pending},
              {"signature", nlohmann::ordered_json::parse(write_signature(op.signature()))}});
}

int defer_ops(const Arguments& arguments) {
  const Ops ops = ops_from(arguments.operands, arguments);
  const driver::GivenInputs inputs = read_inputs(arguments.texts("input"));
  const driver::Settings settings = settings_from(arguments);
  std::vector<const driver::Workload*> lone, models;
  std::vector<driver::DeferredOp> distinct;
  for (const auto& op : ops) {
    op->require_whole();
    const auto seen = std::ranges::find(distinct, op->info().id,
                                        [](const driver::DeferredOp& other) { return other.op->info().id; });
    if (op->is_cut()) {
      models.push_back(op.get());
    } else if (seen != distinct.end()) {
      ++seen->calls;
    } else {
      lone.push_back(op.get());
      distinct.push_back({&op->whole(), sizes_to_defer(*op, ops, arguments, inputs)});
    }
  }
  const std::vector<driver::Deferral> deferrals = driver::defer(distinct, settings);
  int exit_code = 0;
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    if (deferrals[i].result) {
      driver::publish_session_entry(Store(settings.store), lone[i]->session_entry());
      print_deferred(*lone[i], distinct[i].sizes, *deferrals[i].result, arguments.flag("json"));
    } else {
      print_note(fmt::format("error: {}: {}", lone[i]->info().identifier, deferrals[i].failure));
      exit_code = 1;
    }
  }
  for (const driver::Workload* model : models) {
    const SymbolValues sizes = sizes_to_defer(*model, ops, arguments, inputs);
    const driver::TuneOptions no_search{.budget_seconds = 0, .dims = driver::dims_at(sizes)};
    print_deferred(*model, sizes, driver::tune(*model, settings, no_search).back(), arguments.flag("json"));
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

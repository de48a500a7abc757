#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/bundle/parcel.h"
#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/pending/pending.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"

namespace autotune::cli {
namespace {

driver::Dims dims_of(const driver::Workload& op, driver::Dims dims) {
  std::erase_if(dims, [&](const auto& dim) {
    return std::ranges::count(op.signature().symbols, dim.first, &Symbol::name) == 0;
  });
  op.plan_sizes(dims);  // refuses sizes that the op cannot have
  return dims;
}

nlohmann::ordered_json pack_one(const driver::Workload& op, const Arguments& arguments) {
  const driver::Parcel parcel = driver::write_parcel(op, settings_from(arguments), *arguments.text("to"));
  if (!arguments.flag("json"))
    print_line(fmt::format("{}/{}: {}", parcel.folder, parcel.file, op.info().identifier));
  nlohmann::ordered_json line = {
      {"name", op.info().identifier}, {"op_id", op.info().id}, {"file", parcel.file}};
  for (const auto& piece : op.pieces()) line["pieces"].push_back(pack_one(*piece, arguments));
  return line;
}

// `options` are those of `tune` that the op is to be searched with.
void pack_for_search(const driver::Workload& op, const driver::Dims& asked, nlohmann::ordered_json options,
                     const Arguments& arguments) {
  const driver::Dims dims = dims_of(op, asked);
  nlohmann::ordered_json line = pack_one(op, arguments);
  line["device"] = op.info().device;
  line["dims"] = dims;
  line["other_dims"] = nlohmann::ordered_json::array();
  for (const auto& [symbol, sizes] : asked) {
    if (!dims.contains(symbol)) line["other_dims"].push_back(symbol);
  }
  line["options"] = std::move(options);
  line["store"] = Store(settings_from(arguments).store).root();
  if (arguments.flag("json")) print_json(line);
}

void pack_pending(const Arguments& arguments) {
  if (!dims_from(arguments).empty()) bad_input("pending ops have the sizes that ran, so --dim needs an OP");
  const driver::PendingList list = driver::find_pending(settings_from(arguments));
  if (list.ops.empty() && list.unrunnable > 0)
    fail(ErrorKind::Unavailable, "no pending op can run on this machine, so name the ops");
  if (list.ops.empty() && list.unknown > 0) fail(ErrorKind::WorkFailed, "no pending op can be read");
  for (const driver::PendingOp& pending : list.ops) {
    const driver::Dims dims = pending.bucket ? driver::dims_at(pending.bucket->sizes) : driver::Dims();
    const driver::Settings& served = pending.settings;
    nlohmann::ordered_json options = nlohmann::ordered_json::object();
    if (!served.target.empty()) options["target"] = served.target;
    if (served.threads > 0) options["threads"] = served.threads;
    if (served.force_unknown) options["force-unknown"] = true;
    if (served.same_bits) options["same-bits"] = true;
    if (served.cache == driver::CacheMode::Cold) options["cache"] = "cold";
    pack_for_search(*pending.op, dims, std::move(options), arguments);
  }
}

int pack_ops(const Arguments& arguments) {
  if (!arguments.text("to")) bad_input("pack needs --to DIR");
  if (arguments.operands.empty()) {
    pack_pending(arguments);
    return 0;
  }
  for (const auto& op : ops_from(arguments.operands, arguments))
    pack_for_search(*op, dims_from(arguments), nlohmann::ordered_json::object(), arguments);
  return 0;
}

}  // namespace

Command pack_command() {
  return {"pack",
          "Write each op whole, with what the store knows of it, to be tuned elsewhere",
          "OP",
          0,
          INT_MAX,
          {{"to", "DIR", "it gets a folder for each op id"},
           kShapeInputOption,
           kRangeDimOption,
           kCompileOptionsOption},
          pack_ops};
}

}  // namespace autotune::cli

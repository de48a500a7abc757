#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/bundle/parcel.h"
#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "runtime/base/error.h"

namespace autotune::cli {
namespace {

driver::Dims dims_of(const driver::Op& op, driver::Dims dims) {
  std::erase_if(dims, [&](const auto& dim) {
    return std::ranges::count(op.signature().symbols, dim.first, &Symbol::name) == 0;
  });
  driver::plan_buckets(op.signature(), dims);  // refuses sizes that the op cannot have
  return dims;
}

int pack_ops(const Arguments& arguments) {
  const std::optional<std::string> folder = arguments.text("to");
  if (!folder) bad_input("pack needs --to DIR");
  const driver::Settings settings = settings_from(arguments);
  const driver::Dims asked = dims_from(arguments);
  for (const auto& op : ops_from(arguments.operands, arguments)) {
    const driver::Dims dims = dims_of(*op, asked);
    const driver::Parcel parcel = driver::write_parcel(*op, settings, *folder);
    if (!arguments.flag("json")) {
      print_line(fmt::format("{}/{}: {}", parcel.folder, parcel.file, op->info().identifier));
      continue;
    }
    nlohmann::ordered_json line = {{"name", op->info().identifier},
                                   {"op_id", op->info().id},
                                   {"file", parcel.file},
                                   {"dims", dims},
                                   {"other_dims", nlohmann::ordered_json::array()},
                                   {"store", Store(settings.store).root()}};
    for (const auto& [symbol, sizes] : asked) {
      if (!dims.contains(symbol)) line["other_dims"].push_back(symbol);
    }
    print_json(line);
  }
  return 0;
}

}  // namespace

Command pack_command() {
  return {"pack",  "Write each op whole, with what the store knows of it, to be tuned elsewhere",
          "OP",    1,
          INT_MAX, {{"to", "DIR", "it gets a folder for each op id"}, kShapeInputOption, kRangeDimOption},
          pack_ops};
}

}  // namespace autotune::cli

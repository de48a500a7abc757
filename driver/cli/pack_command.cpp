#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/bundle/parcel.h"
#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/model/model_sizes.h"
#include "runtime/base/error.h"

namespace autotune::cli {
namespace {

driver::Dims dims_of(const driver::Op& op, driver::Dims dims) {
  std::erase_if(dims, [&](const auto& dim) {
    return std::ranges::count(op.signature().symbols, dim.first, &Symbol::name) == 0;
  });
  // These refuse sizes that the op cannot have.
  if (const driver::ModelOp* model = driver::as_model(op)) {
    driver::plan_model_sizes(*model, dims);
  } else {
    driver::plan_buckets(op.signature(), dims);
  }
  return dims;
}

nlohmann::ordered_json pack_one(const driver::Op& op, const Arguments& arguments) {
  const driver::Parcel parcel = driver::write_parcel(op, settings_from(arguments), *arguments.text("to"));
  if (!arguments.flag("json"))
    print_line(fmt::format("{}/{}: {}", parcel.folder, parcel.file, op.info().identifier));
  nlohmann::ordered_json line = {
      {"name", op.info().identifier}, {"op_id", op.info().id}, {"file", parcel.file}};
  if (const driver::ModelOp* model = driver::as_model(op)) {
    line["pieces"] = nlohmann::ordered_json::array();
    for (const auto& piece : model->pieces()) line["pieces"].push_back(pack_one(*piece, arguments));
  }
  return line;
}

int pack_ops(const Arguments& arguments) {
  if (!arguments.text("to")) bad_input("pack needs --to DIR");
  const driver::Dims asked = dims_from(arguments);
  for (const auto& op : ops_from(arguments.operands, arguments)) {
    const driver::Dims dims = dims_of(*op, asked);
    nlohmann::ordered_json line = pack_one(*op, arguments);
    line["device"] = op->info().device;
    line["dims"] = dims;
    line["other_dims"] = nlohmann::ordered_json::array();
    for (const auto& [symbol, sizes] : asked) {
      if (!dims.contains(symbol)) line["other_dims"].push_back(symbol);
    }
    line["store"] = Store(settings_from(arguments).store).root();
    if (arguments.flag("json")) print_json(line);
  }
  return 0;
}

}  // namespace

Command pack_command() {
  return {"pack",
          "Write each op whole, with what the store knows of it, to be tuned elsewhere",
          "OP",
          1,
          INT_MAX,
          {{"to", "DIR", "it gets a folder for each op id"},
           kShapeInputOption,
           kRangeDimOption,
           kCompileOptionsOption},
          pack_ops};
}

}  // namespace autotune::cli

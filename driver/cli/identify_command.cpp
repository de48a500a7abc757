#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/core/output_file.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/store/manifest_json.h"
#include "runtime/system/files.h"

namespace autotune::cli {
namespace {

void write_shipped_values(const driver::Op::Info& info, const std::string& folder) {
  make_folders(folder, Access::Umask);
  for (std::size_t i = 0; i < info.values.size(); ++i)
    publish_file(fmt::format("{}/{}.bin", folder, i), info.values[i]->as_text(), Access::Umask);
}

void print_signature(const driver::Op::Info& info) {
  const Signature& signature = info.signature;
  std::vector<std::vector<std::string>> rows;
  const auto add_tensor = [&](const char* role, const TensorSpec& spec) {
    std::string text = fmt::format("{} {}", dtype_name(spec.dtype), shape_text(spec.shape));
    if (spec.strides != row_major_strides(spec.shape)) text += ", strides " + shape_text(spec.strides);
    if (spec.into) text += ", into " + signature.inputs[*spec.into].name;
    rows.push_back({role, spec.name, text});
  };
  for (const TensorSpec& spec : signature.inputs) {
    const bool shipped = rows.size() + info.values.size() >= signature.inputs.size();
    add_tensor(shipped ? "shipped" : spec.constant ? "constant" : "input", spec);
  }
  for (const TensorSpec& spec : signature.outputs) add_tensor("output", spec);
  for (const Symbol& symbol : signature.symbols) {
    rows.push_back({"symbol", symbol.name, fmt::format("{} to {}", symbol.min, symbol.max)});
  }
  print_line(fmt::format("{} {}", info.id, info.identifier));
  print_table(rows, "lll");
}

int identify_op(const Arguments& arguments) {
  const auto op = op_from(arguments.operands.front(), arguments);
  op->require_whole();
  const driver::Op::Info& info = op->info();
  if (const auto folder = arguments.text("values-to")) write_shipped_values(info, *folder);
  if (const auto path = arguments.text("source-to")) driver::write_output_file(*path, op->stored_source());
  if (!arguments.flag("json")) {
    print_signature(info);
    return 0;
  }
  print_json({{"name", info.name},
              {"identifier", info.identifier},
              {"op_id", info.id},
              {"signature", nlohmann::ordered_json::parse(write_signature(info.signature))},
              {"values", info.values.size()}});
  return 0;
}

}  // namespace

Command identify_command() {
  return {"identify",
          "Print an op's id and the tensors that it takes and gives",
          "OP",
          1,
          1,
          {{"values-to", "DIR", "write the values that ship with the op there, as 0.bin, 1.bin..."},
           {"source-to", "FILE", "write the op there, as a manifest holds it"},
           {"release", "VERSION", "read the op as this release did, before any mend changed its id"},
           kCompileOptionsOption,
           kShapeInputOption,
           kRangeDimOption},
          identify_op};
}

}  // namespace autotune::cli

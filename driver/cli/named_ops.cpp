#include "driver/cli/named_ops.h"

#include <unistd.h>

#include "runtime/store/manifest_json.h"

namespace autotune::cli {

std::optional<NamedOp> op_named_by(const std::string& word, const Store& store, const Arguments& arguments) {
  if (word != "-" && access(word.c_str(), F_OK) != 0) return store.find_name(word);
  const auto op = op_from(word, arguments);
  return NamedOp{op->info().id, op->info().name, write_signature(op->signature()), op->naming()};
}

}  // namespace autotune::cli

// Ops of a store as the user knows them, for `show`, `export` and `report`.
#pragma once

#include <optional>
#include <string>

#include "driver/cli/command.h"
#include "runtime/store/store.h"

namespace autotune::cli {

// By its file or by a name. With only an id, it has no name or signature. Nothing if the word is no file, and
// the store has no such op.
std::optional<NamedOp> op_named_by(const std::string& word, const Store& store, const Arguments& arguments);

}  // namespace autotune::cli

// What a store keeps so that sessions find the ops of a model.
#pragma once

#include <string>
#include <vector>

#include "driver/onnx/read_onnx.h"
#include "runtime/store/store.h"

namespace autotune::driver {

// Its outline, and its step if it has a model's id. Nothing is written for an entry with no ids, or to a
// store that cannot be written.
void publish_session_entry(const Store& store, const SessionEntry& entry);

struct SessionOps {
  std::vector<std::string> ids;  // of the records, and of every op that they name
  bool has_own_ops = false;      // sessions have made some
};
// Empty unless the store has records of the model in this file.
SessionOps session_ops_of(const Store& store, const std::string& path);

}  // namespace autotune::driver

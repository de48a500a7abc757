// A session's model as its store and the command know it. Nothing here reads ONNX.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/session/array.h"
#include "runtime/store/store.h"
#include "runtime/system/child_process.h"

namespace autotune {

struct SessionSettings {
  std::string store;
  int threads = 1;
  std::string command = "autotune";
  std::uint64_t seed = 0;
};

// Its methods throw what the command reports.
class ModelSource {
 public:
  // The model is `bytes` if `path` is empty.
  ModelSource(const std::string& path, std::string_view bytes, const SessionSettings& settings);

  const Store& store() const { return store_; }
  const Outline& outline() const { return outline_; }
  // Those that the store has now.
  std::vector<StepRecord> recorded_steps() const;
  // Has the command read the model for these values, and commit default kernels.
  StepRecord make_step(const std::string& scope, const Values& values) const;

 private:
  std::string ask_command(const StepRequest& request) const;

  SessionSettings settings_;
  Store store_;
  std::string path_;  // absolute
  std::unique_ptr<MemoryFile> bytes_;
  std::string file_id_, model_id_;
  Outline outline_;
};

}  // namespace autotune

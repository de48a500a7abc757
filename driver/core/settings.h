// What every job of the driver takes.
//
// The driver prints nothing and keeps no global state, so jobs may run on several threads at once. Each calls
// its callbacks on the thread that started it, and reports a failure by throwing autotune::Error.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "driver/core/worker.h"

namespace autotune::driver {

enum class CacheMode {
  Hot,   // every timed call has the same buffers
  Cold,  // calls rotate through more buffers than the caches hold
};

struct Settings {
  std::string store;   // empty for the default store
  std::string target;  // empty for this machine's CPU, and for any committed kernel that runs on it
  int threads = 0;     // 0 for the cores that the process may use
  bool force_unknown = false;
  bool same_bits = false;
  CacheMode cache = CacheMode::Hot;
  // The op is a piece of a model whose weights outgrow the caches, so each timed call fetches its own.
  bool has_cold_constants = false;
  std::vector<std::string> compile_options;
  // For one call of a candidate. Without it, the limit follows the candidates that came before.
  std::optional<double> timeout_seconds;
  std::string output_path;  // where build folders are kept; empty to keep none

  Cancelled cancelled;
  std::function<void(const std::string&)> on_note;  // something that the user should know, such as a wait

  void note(const std::string& text) const {
    if (on_note) on_note(text);
  }
};

}  // namespace autotune::driver

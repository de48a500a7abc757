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

// How the op's caller leaves its tensors, and so how candidates are timed.
struct CallConditions {
  bool has_cold_constants = false;  // so much else is read between calls that each fetches its own
  bool has_cold_inputs = false;     // the same for the others
  bool is_misaligned = false;       // they start 16 bytes into a cache line, as `malloc` leaves them
  bool has_reader = false;          // another op reads the outputs next, and would find them in a cache

  bool is_cold() const { return has_cold_constants || has_cold_inputs; }
};

struct Settings {
  std::string store;   // empty for the default store
  std::string target;  // empty for this machine's CPU, and for any committed kernel that runs on it
  int threads = 0;     // 0 for the cores that the process may use
  bool force_unknown = false;
  bool same_bits = false;
  CacheMode cache = CacheMode::Hot;
  CallConditions conditions;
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

// What serving asked for and no tuned kernel gave. docs/guides/profiling.md describes the files.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/store.h"
#include "runtime/system/files.h"

namespace autotune {

struct Demand {
  std::string op_id;  // empty for a miss that knew only a name
  std::string name;
  std::string reason;  // miss, default, provisional or distant
  std::string target;  // of the build that served; for a miss, one that the machine could have run
  int threads = 1;
  std::vector<std::int64_t> sizes;  // in the order of the symbols; none for a miss
  std::string machine;              // for a miss, this_machine()

  std::int64_t calls = 0;
  std::int64_t timed_calls = 0;  // those of them that a profiler timed
  std::int64_t timed_ns = 0;
  // Of the timed calls, those that found their tensors so. Only a profile counts these.
  std::int64_t misaligned_calls = 0;
  std::int64_t cold_input_calls = 0;
  std::int64_t cold_constant_calls = 0;

  // Equal for demands whose counts add up.
  std::string key() const;
  void add_counts(const Demand& other);
};

// Equal on machines whose CPUs run the same builds equally fast.
std::string this_machine();

// A JSON list.
std::string write_demands(std::span<const Demand> demands);
// Those under the key "pending" of a JSON object. Throws BadInput.
std::vector<Demand> read_demands(std::string_view text);

// The store's list. One that is damaged is empty, since serving fills it again.
std::vector<Demand> spooled_demands(const Store& store);
// Changes the list under its lock. Throws Unavailable.
void edit_spooled_demands(const Store& store, const std::function<void(std::vector<Demand>&)>& edit);
// Adds to the list without reading it. The next edit takes it in. Throws Unavailable.
void append_spooled_demand(const Store& store, const Demand& demand);
bool has_appended_demands(const Store& store);
std::string spool_folder(const Store& store);

// An op, for a tuner whose store does not have it. It is kept under `folder`/ops/.
struct OpCopy {
  std::string source;               // StoredOp::source; in a profile, empty for a user's kernel
  std::string signature;            // for read_signature()
  std::vector<std::string> values;  // the bytes of each value that ships with it
};
// Whether a StoredOp::source is anything but a graph or a model, which hold no text that a user wrote.
bool is_users_kernel(std::string_view source);
bool has_op_copy(const std::string& folder, const std::string& op_id);
// Throws Unavailable.
void save_op_copy(const std::string& folder, const std::string& op_id, const OpCopy& op);
// Nothing if it is absent or cut short.
std::optional<OpCopy> load_op_copy(const std::string& folder, const std::string& op_id);
void remove_op_copy(const std::string& folder, const std::string& op_id);

}  // namespace autotune

// What a store's folders hold, as the things that gc may remove.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "runtime/store/store.h"

namespace autotune::driver {

// What is removed as one.
struct StoreItem {
  std::string kind;  // "build", "trials", "remarks", "pending" or "damaged log"
  std::string name;
  std::string op_id;
  std::string target;
  std::string path;               // a folder or a file; empty for trials alone
  std::vector<std::string> keys;  // of its trials in the log
  std::vector<std::string> pieces;
  std::vector<std::string> values;
  double last_used = 0;    // seconds since 1970
  bool is_loaded = false;  // by a process that is running
};

struct Inventory {
  std::vector<StoreItem> items;
  // What nothing can use: temporary files, unlisted libraries and values, and damaged manifests.
  std::vector<std::string> litter;
  // The ops with a build that cannot be read, as one of a later release cannot. Their shared files stay.
  std::set<std::string> opaque_ops;
};

// It reads no library, and follows no link. The caller keeps writers out.
Inventory take_inventory(const Store& store);

// The files under names/ that are temporary or damaged, or name an op that is not among these.
std::vector<std::string> dead_names(const Store& store, const std::set<std::string>& op_ids);

// Of the files at or under the path.
std::int64_t bytes_under(const std::string& path);

}  // namespace autotune::driver

#include "driver/bundle/gc.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <map>
#include <memory>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/layout.h"
#include "runtime/store/usage.h"
#include "runtime/system/files.h"
#include "runtime/system/no_room.h"
#include "tuner/log/log.h"
#include "tuner/log/sqlite.h"

namespace autotune::driver {
namespace {

constexpr std::int64_t kEmptyLogBytes = 36 << 10;

bool is_locked(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0) return false;
  const bool locked = flock(descriptor, LOCK_SH | LOCK_NB) != 0;
  close(descriptor);
  return locked;
}

// Returns whether the disk had room for the work. A full disk is when gc is needed most.
template <typename Work>
bool if_there_is_room(const Work& work) {
  try {
    work();
    return true;
  } catch (const NoRoomError&) {
    return false;
  }
}

// The folder may hold the user's own files too.
std::int64_t store_bytes(const Store& store) {
  std::int64_t bytes = 0;
  for (const std::string& name : list_folder(store.root())) {
    if (name == "kernels" || name == "names" || name == "pending" || name.starts_with("search.db"))
      bytes += bytes_under(store.root() + "/" + name);
  }
  return bytes;
}

class Collector {
 public:
  Collector(const Store& store, const Settings& settings, const GcOptions& options)
      : store_(store), settings_(settings), options_(options) {}

  GcResult run() {
    open_log();  // before anything is touched, since a log of a later release is refused
    result_.bytes_before = bytes_ = store_bytes(store_);
    // What trials take of the log is an estimate, so it may take further passes.
    while (collect() && (is_too_large() || !had_lock_)) {
    }
    if (!unerased_.empty()) {
      std::erase_if(result_.removed, [&](const StoreItem& item) {
        return item.kind == "trials" && unerased_.contains(item.keys.front());
      });
      settings_.note("the disk is too full to remove trials from the log; run gc again when it has room");
    }
    result_.bytes_after = options_.dry_run ? bytes_ : store_bytes(store_);
    return std::move(result_);
  }

 private:
  bool is_too_large() const { return options_.max_bytes && bytes_ > *options_.max_bytes; }

  // As a reader, since a writer's upgrade or repair takes room.
  void open_log() {
    if (!path_exists(store_.database_path())) return;
    const auto open_if_sound = [&] {
      log_.emplace(store_.database_path(), tuner::Log::Access::Read).check();
    };
    try {
      return open_if_sound();
    } catch (const NoRoomError&) {
      return log_.reset();  // a killed writer's work cannot be rolled back yet
    } catch (const tuner::sqlite::Failure& failure) {
      if (!failure.is_damage() || options_.dry_run) throw;
      log_.reset();
    }
    if_there_is_room([&] {
      tuner::Log repaired(store_.database_path());
      repaired.check();
      if (repaired.set_aside()) settings_.note("the log was damaged, and is now " + *repaired.set_aside());
      open_if_sound();
    });
  }

  // False if it removed no item.
  bool collect() {
    const std::size_t removed_before = result_.removed.size();
    std::vector<std::string> keys;
    {
      // If its file cannot be made, no writer has the lock. One may start as soon as there is room, so such a
      // pass removes only one item.
      std::unique_ptr<FileLock> no_writers;
      if_there_is_room([&] {
        // NOLINTNEXTLINE(modernize-make-unique): a lock cannot be moved
        no_writers.reset(new FileLock(layout::lock_writers(store_.root(), FileLock::Kind::Exclusive)));
      });
      had_lock_ = no_writers != nullptr || options_.dry_run;
      Inventory inventory = take_inventory(store_);
      add_trials(inventory.items);
      for (const std::string& path : inventory.litter) remove(path);
      remove_items(inventory, keys);
    }
    if (options_.dry_run) return false;
    erase_trials(keys);
    for (const std::string& key : keys) {
      if (!is_being_searched(key) && is_hash(key)) unlink(lock_path(key).c_str());
    }
    bytes_ = store_bytes(store_);
    // Builds must not go in place of trials that only wait for room.
    for (const std::string& key : unerased_) bytes_ -= trial_bytes_[key];
    return result_.removed.size() > removed_before;
  }

  void erase_trials(const std::vector<std::string>& keys) {
    if (!log_) return;
    unerased_.insert(keys.begin(), keys.end());
    if_there_is_room([&] {
      if (!unerased_.empty()) log_->erase_all(std::vector(unerased_.begin(), unerased_.end()));
      unerased_.clear();
      log_->compact();
    });
  }

  std::string lock_path(const std::string& key) const { return store_.root() + "/locks/" + key; }
  bool is_being_searched(const std::string& key) const { return is_hash(key) && is_locked(lock_path(key)); }

  void add_trials(std::vector<StoreItem>& items) {
    if (!log_) return;
    std::map<std::string, std::size_t> owners;
    for (std::size_t i = 0; i < items.size(); ++i) {
      for (const std::string& key : items[i].keys) owners[key] = i;
    }
    const std::vector<tuner::Log::Footprint> footprints = log_->footprints();
    double estimated = 0;
    for (const tuner::Log::Footprint& one : footprints) estimated += static_cast<double>(one.bytes);
    // Too low an estimate would remove more than the limit asks.
    const double scale =
        std::max(1.0, (bytes_under(store_.database_path()) - kEmptyLogBytes) / (estimated + 1));
    for (const tuner::Log::Footprint& one : footprints) {
      trial_bytes_[one.key] = static_cast<std::int64_t>(scale * one.bytes);
      if (!owners.contains(one.key) && !unerased_.contains(one.key))
        items.push_back({.kind = "trials", .name = one.name, .keys = {one.key}, .last_used = one.unix_time});
    }
  }

  // Least recently used first. A piece is used whenever its model is, so it comes after that.
  static void sort_for_removal(std::vector<StoreItem>& items) {
    std::map<std::string, double> used_by_model;
    for (const StoreItem& item : items) {
      for (const std::string& piece : item.pieces)
        used_by_model[piece] = std::max(used_by_model[piece], item.last_used);
    }
    for (StoreItem& item : items) {
      if (const auto found = used_by_model.find(item.op_id); found != used_by_model.end())
        item.last_used = std::max(item.last_used, found->second);
    }
    std::ranges::stable_sort(
        items, {}, [](const StoreItem& item) { return std::pair(item.last_used, item.pieces.empty()); });
  }

  void remove_items(Inventory& inventory, std::vector<std::string>& keys) {
    sort_for_removal(inventory.items);
    for (const StoreItem& item : inventory.items) count_uses(item, 1);
    for (const std::string& op_id : inventory.opaque_ops) ++items_of_op_[op_id];
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    for (StoreItem& item : inventory.items) {
      throw_if_cancelled(settings_.cancelled);
      const bool too_old = !item.is_loaded && options_.max_age_seconds &&
                           now.count() - item.last_used > *options_.max_age_seconds;
      // The process may be killed, and then leaves no note of its own.
      if (item.is_loaded && !options_.dry_run) usage::start_record(item.path);
      if (!too_old && !is_too_large()) continue;
      const auto searched = [&](const std::string& key) { return is_being_searched(key); };
      if (models_of_piece_[item.op_id] > 0 || std::ranges::any_of(item.keys, searched)) continue;
      remove_item(item, inventory.opaque_ops.contains(item.op_id));
      std::ranges::copy(item.keys, std::back_inserter(keys));
      result_.removed.push_back(std::move(item));
      if (!had_lock_) break;
    }
    std::set<std::string> op_ids;
    for (const auto& [op_id, items] : items_of_op_) {
      if (items > 0) op_ids.insert(op_id);
    }
    for (const std::string& path : dead_names(store_, op_ids)) remove(path);
    items_of_op_.clear();
    models_of_piece_.clear();
    builds_of_value_.clear();
  }

  void count_uses(const StoreItem& item, int change) {
    items_of_op_[item.op_id] += change;
    for (const std::string& piece : item.pieces) models_of_piece_[piece] += change;
    for (const std::string& checksum : item.values)
      builds_of_value_[store_.value_path(item.op_id, checksum)] += change;
  }

  void remove_item(const StoreItem& item, bool keep_values) {
    if (item.kind == "build") {
      // With the manifest gone first, a crash leaves only litter.
      remove(item.path + "/manifest.json");
      if (!options_.dry_run) if_there_is_room([&] { sync_folder(item.path); });
    }
    if (!item.path.empty()) remove(item.path);
    for (const std::string& key : item.keys) bytes_ -= trial_bytes_[key];
    count_uses(item, -1);
    for (const std::string& checksum : item.values) {
      const std::string path = store_.value_path(item.op_id, checksum);
      if (builds_of_value_[path] == 0 && !keep_values) remove(path);
    }
    if (!item.op_id.empty() && items_of_op_[item.op_id] == 0)
      remove(layout::op_folder(store_.root(), item.op_id));
  }

  void remove(const std::string& path) {
    if (options_.dry_run) return pretend_to_remove(path);
    bytes_ -= bytes_under(path);
    std::error_code error;
    std::filesystem::remove_all(path, error);
    // Servers add pending ops without the writers' lock.
    if (error && error != std::errc::no_such_file_or_directory && error != std::errc::directory_not_empty)
      fail(ErrorKind::Unavailable, "cannot remove {}: {}", path, error.message());
  }

  // A folder is removed after some of its files, which must not count twice.
  void pretend_to_remove(const std::string& path) {
    if (pretended_.contains(path)) return;
    std::int64_t bytes = bytes_under(path);
    for (auto inside = pretended_.lower_bound(path + "/");
         inside != pretended_.end() && inside->first.starts_with(path + "/"); ++inside) {
      bytes -= inside->second;
    }
    bytes_ -= pretended_[path] = bytes;
  }

  const Store& store_;
  const Settings& settings_;
  const GcOptions& options_;
  std::optional<tuner::Log> log_;
  GcResult result_;
  std::int64_t bytes_ = 0;
  bool had_lock_ = false;                            // in the latest pass
  std::set<std::string> unerased_;                   // keys whose trials should go
  std::map<std::string, std::int64_t> trial_bytes_;  // by key
  std::map<std::string, std::int64_t> pretended_;    // by path
  std::map<std::string, int> items_of_op_, models_of_piece_, builds_of_value_;
};

}  // namespace

GcResult collect_garbage(const Settings& settings, const GcOptions& options) {
  const Store store(settings.store);
  store.require_readable();
  if (!store.is_bundle() && !path_exists(store.root() + "/kernels") && !path_exists(store.database_path()) &&
      !path_exists(store.root() + "/pending")) {
    return {};
  }
  if_there_is_room([&] { store.create(); });
  return Collector(store, settings, options).run();
}

}  // namespace autotune::driver

#include "driver/pending/demands.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "driver/results/sources.h"
#include "driver/workload/read_op.h"
#include "runtime/base/error.h"
#include "runtime/store/manifest_json.h"

namespace autotune::driver {
namespace {

namespace fs = std::filesystem;

// Ranks may each have a folder of their own.
std::vector<fs::path> summaries_in(const std::string& profile) {
  std::vector<fs::path> files;
  try {
    if (fs::is_regular_file(profile)) return {fs::canonical(profile)};
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(profile)) {
      const std::string name = entry.path().filename();
      if (name.ends_with(".summary.json") && !name.starts_with('.')) files.push_back(fs::canonical(entry));
    }
  } catch (const fs::filesystem_error& error) {
    bad_input(
        "cannot read the profile {}: {}; a program that serves with AUTOTUNE_PROFILE_DIR=DIR writes one",
        error.path1().string(), error.code().message());
  }
  if (files.empty())
    bad_input("{} has no *.summary.json: serve with AUTOTUNE_PROFILE_DIR set to it", profile);
  return files;
}

std::vector<Demand> demands_of_summary(const std::string& path) {
  const std::optional<std::string> text = try_read_file(path);
  if (!text) bad_input("cannot read {}: {}", path, std::strerror(errno));
  try {
    return read_demands(*text);
  } catch (const Error& error) {
    bad_input("{} is not a profile's summary: {}", path, error.what());
  }
}

std::unique_ptr<Workload> restore_copy(const OpCopy& copy) {
  const std::vector<TensorSpec> inputs = read_signature(copy.signature).inputs;
  if (copy.values.size() > inputs.size()) fail(ErrorKind::WorkFailed, "it has more values than inputs");
  std::vector<std::shared_ptr<const Tensor>> values;
  for (const std::string& bytes : copy.values) {
    const TensorSpec& spec = inputs[inputs.size() - copy.values.size() + values.size()];
    if (spec.dense_bytes() != std::ssize(bytes)) {
      fail(ErrorKind::WorkFailed, "the value of '{}' does not fit its shape", spec.name);
    }
    values.push_back(
        std::make_shared<const Tensor>(Tensor::of_text(spec.dtype, evaluate(spec.shape, {}), bytes)));
  }
  return restore_op(copy.source, values);
}

}  // namespace

Demands::Demands(const Store& store, const PendingSources& sources)
    : store_(store), sources_(sources), copy_folders_{spool_folder(store)} {
  std::set<fs::path> summaries;
  for (const std::string& profile : sources.profiles) {
    for (fs::path& path : summaries_in(profile)) summaries.insert(std::move(path));
  }
  std::map<std::string, Demand> by_key;
  for (const fs::path& path : summaries) {
    copy_folders_.insert(path.parent_path());
    for (const Demand& demand : demands_of_summary(path)) {
      if (const auto [place, is_new] = by_key.try_emplace(demand.key(), demand); !is_new) {
        place->second.add_counts(demand);
      }
    }
  }
  // A process that could write to the store has told both of the same calls.
  for (const Demand& demand : spooled_demands(store)) {
    Demand& known = by_key.try_emplace(demand.key(), demand).first->second;
    known.calls = std::max(known.calls, demand.calls);
  }
  for (auto& [key, demand] : by_key) demands_.push_back(std::move(demand));
  std::ranges::stable_sort(demands_, std::greater(), &Demand::calls);
}

std::shared_ptr<const Workload> Demands::op(const std::string& op_id) {
  std::shared_ptr<const Workload>& known = ops_[op_id];
  if (known) return known;
  try {
    std::unique_ptr<Workload> op = restore(op_id);
    op->set_naming({.force = Naming::Force::Weak});  // its name may have moved on since it was served
    known = std::move(op);
  } catch (const Error&) {
    const std::shared_ptr<const Workload> given = sources_.find_op ? sources_.find_op(op_id) : nullptr;
    if (!given || given->info().id != op_id) throw;
    known = given;
  }
  return known;
}

std::unique_ptr<Workload> Demands::restore(const std::string& op_id) const {
  std::string why = "neither the store nor a profile has a copy of it";
  const auto attempt = [&](const auto& make) -> std::unique_ptr<Workload> {
    try {
      if (std::unique_ptr<Workload> op = make(); op->info().id == op_id) return op;
      why = "its copy is of another op";
    } catch (const Error& error) {
      why = fmt::format("its copy is damaged: {}", error.what());
    }
    return nullptr;
  };
  const auto can_compile = [&](const std::string& source) {
    if (!lacks_source({.source = source})) return true;
    why = "bundles and profiles do not hold a kernel's source, so give `tune --profile DIR` its spec";
    return false;
  };
  for (const Manifest& manifest : store_.builds(op_id)) {
    if (!can_compile(manifest.op.source)) continue;
    if (auto op = attempt([&] { return restore_op(store_, manifest.op); })) return op;
  }
  for (const std::string& folder : copy_folders_) {
    const std::optional<OpCopy> copy = load_op_copy(folder, op_id);
    if (!copy && has_op_copy(folder, op_id)) why = fmt::format("its copy in {} is cut short", folder);
    if (!copy || !can_compile(copy->source)) continue;
    if (auto op = attempt([&] { return restore_copy(*copy); })) return op;
  }
  throw Error(ErrorKind::WorkFailed, why);
}

void forget_demands(const Store& store, const std::vector<std::string>& keys) {
  const std::set<std::string> unwanted(keys.begin(), keys.end());
  const auto is_unwanted = [&](const Demand& demand) { return unwanted.contains(demand.key()); };
  if (keys.empty() || std::ranges::none_of(spooled_demands(store), is_unwanted)) return;
  try {
    edit_spooled_demands(store, [&](std::vector<Demand>& demands) {
      std::set<std::string> unused;
      for (const Demand& demand : demands) unused.insert(demand.op_id);
      std::erase_if(demands, is_unwanted);
      for (const Demand& demand : demands) unused.erase(demand.op_id);
      for (const std::string& op_id : unused) remove_op_copy(spool_folder(store), op_id);
    });
  } catch (const Error&) {
    return;  // a demand that has been met is passed over anyway
  }
}

OpCopy copy_of(const Workload& op) {
  OpCopy copy{op.stored_source(), write_signature(op.signature())};
  for (const auto& value : op.info().values) copy.values.emplace_back(value->as_text());
  return copy;
}

}  // namespace autotune::driver

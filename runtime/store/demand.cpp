#include "runtime/store/demand.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/system/cpu.h"
#include "runtime/system/quiet_files.h"
#include "runtime/text/quoting.h"

namespace autotune {
namespace {

constexpr std::size_t kMostSpooled = 4096;
constexpr std::int64_t kLargestCount = INT64_MAX / 2;  // so that two add up

std::int64_t whole_number(const nlohmann::json& value, std::int64_t least, std::int64_t most) {
  if (!value.is_number_integer() || value.get<double>() < static_cast<double>(least) ||
      value.get<double>() > static_cast<double>(most)) {
    bad_input("a size, a count or the threads of a pending op is not a whole number in its range");
  }
  return value.get<std::int64_t>();
}

Demand read_demand(const nlohmann::json& entry) {
  const auto count = [&](const char* key) {
    return entry.contains(key) ? whole_number(entry[key], 0, kLargestCount) : 0;
  };
  Demand demand{.op_id = entry.at("op_id"),
                .name = entry.at("name"),
                .reason = entry.at("reason"),
                .target = entry.at("target"),
                .threads = static_cast<int>(whole_number(entry.at("threads"), 1, 1 << 20)),
                .machine = entry.value("machine", ""),
                .calls = count("calls"),
                .timed_calls = count("timed_calls"),
                .timed_ns = count("timed_ns"),
                .misaligned_calls = count("misaligned_calls"),
                .cold_input_calls = count("cold_input_calls"),
                .cold_constant_calls = count("cold_constant_calls")};
  if (!demand.op_id.empty() && !is_hash(demand.op_id)) bad_input("a pending op's id is not an op id");
  for (const nlohmann::json& size : entry.at("sizes")) {
    demand.sizes.push_back(whole_number(size, -kLargestCount, kLargestCount));
  }
  return demand;
}

std::string copy_path(const std::string& folder, const std::string& op_id) {
  return fmt::format("{}/ops/{}.op", folder, op_id);
}

std::string appended_path(const Store& store) { return spool_folder(store) + "/appended.jsonl"; }

std::string list_text(std::span<const Demand> demands) {
  return fmt::format("{{\"pending\":{}}}\n", write_demands(demands));
}

std::vector<Demand> demands_unless_damaged(std::string_view text) {
  try {
    return text.empty() ? std::vector<Demand>{} : read_demands(text);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::string Demand::key() const {
  return fmt::format("{} {} {} [{}] {}", target, threads, machine, fmt::join(sizes, ","),
                     op_id.empty() ? name : op_id);
}

void Demand::add_counts(const Demand& other) {
  for (const auto count : {&Demand::calls, &Demand::timed_calls, &Demand::timed_ns, &Demand::misaligned_calls,
                           &Demand::cold_input_calls, &Demand::cold_constant_calls})
    this->*count = std::min(this->*count + other.*count, kLargestCount);
}

std::string this_machine() {
  return hash_text(fmt::format("{} {}", host_cpu().model, fmt::join(host_cpu().features, ",")));
}

std::string write_demands(std::span<const Demand> demands) {
  std::vector<std::string> entries;
  for (const Demand& demand : demands) {
    entries.push_back(fmt::format(
        R"({{"name":{},"op_id":"{}","reason":{},"target":{},"threads":{},"sizes":[{}],"machine":{},)"
        R"("calls":{},"timed_calls":{},"timed_ns":{},"misaligned_calls":{},"cold_input_calls":{},)"
        R"("cold_constant_calls":{}}})",
        json_string(demand.name), demand.op_id, json_string(demand.reason), json_string(demand.target),
        demand.threads, fmt::join(demand.sizes, ","), json_string(demand.machine), demand.calls,
        demand.timed_calls, demand.timed_ns, demand.misaligned_calls, demand.cold_input_calls,
        demand.cold_constant_calls));
  }
  return json_list(entries);
}

std::vector<Demand> read_demands(std::string_view text) {
  try {
    const nlohmann::json document = nlohmann::json::parse(text);
    if (!document.contains("pending") || !document["pending"].is_array())
      bad_input("it has no list 'pending'");
    std::vector<Demand> demands;
    for (const nlohmann::json& entry : document["pending"]) demands.push_back(read_demand(entry));
    return demands;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    bad_input("{}", what.substr(what.find(' ') + 1));
  }
}

std::string spool_folder(const Store& store) { return store.root() + "/pending"; }

std::vector<Demand> spooled_demands(const Store& store) {
  // In this order, an edit in between loses nothing.
  const std::string appended = try_read_file(appended_path(store)).value_or("");
  std::vector<Demand> demands =
      demands_unless_damaged(try_read_file(spool_folder(store) + "/list.json").value_or(""));
  if (appended.empty()) return demands;
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < demands.size(); ++i) places[demands[i].key()] = i;
  for (std::string_view rest = appended; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    for (Demand& demand : demands_unless_damaged(line)) {
      if (const auto [place, is_new] = places.try_emplace(demand.key(), demands.size()); is_new) {
        demands.push_back(std::move(demand));
      } else {
        demands[place->second].add_counts(demand);
      }
    }
  }
  return demands;
}

// Each starts a line, so one that was cut short spoils no other.
void append_spooled_demand(const Store& store, const Demand& demand) {
  std::string line = list_text({&demand, 1});
  std::erase(line, '\n');
  make_folders(spool_folder(store));
  const BriefLock lock(spool_folder(store) + "/.lock");
  append_to_file(appended_path(store), "\n" + line);
}

bool has_appended_demands(const Store& store) { return path_exists(appended_path(store)); }

void edit_spooled_demands(const Store& store, const std::function<void(std::vector<Demand>&)>& edit) {
  const std::string folder = spool_folder(store);
  make_folders(folder);
  const BriefLock lock(folder + "/.lock");
  std::vector<Demand> demands = spooled_demands(store);
  edit(demands);
  if (demands.size() > kMostSpooled) {
    std::ranges::nth_element(demands, demands.begin() + kMostSpooled, std::greater(), &Demand::calls);
    demands.resize(kMostSpooled);
  }
  replace_file(folder + "/list.json", list_text(demands), Access::Private);
  unlink(appended_path(store).c_str());
}

bool is_users_kernel(std::string_view source) {
  return !source.starts_with(R"({"format":"autotune.primitives")") &&
         !source.starts_with(R"({"format":"autotune.model")");
}

bool has_op_copy(const std::string& folder, const std::string& op_id) {
  return access(copy_path(folder, op_id).c_str(), F_OK) == 0;
}

// The source, the signature and each value, each after a line with its length.
void save_op_copy(const std::string& folder, const std::string& op_id, const OpCopy& op) {
  std::string bytes =
      fmt::format("{}\n{}{}\n{}", op.source.size(), op.source, op.signature.size(), op.signature);
  for (const std::string& value : op.values) bytes.append(fmt::format("{}\n", value.size())).append(value);
  make_folders(folder + "/ops");
  replace_file(copy_path(folder, op_id), bytes, Access::Private);
}

std::optional<OpCopy> load_op_copy(const std::string& folder, const std::string& op_id) {
  const std::string bytes = try_read_file(copy_path(folder, op_id)).value_or("");
  std::vector<std::string> parts;
  for (std::size_t at = 0; at < bytes.size(); at += parts.back().size()) {
    char* end = nullptr;
    const std::size_t length = std::strtoull(bytes.c_str() + at, &end, 10);
    at = end - bytes.c_str() + 1;
    if (*end != '\n' || length > bytes.size() - at) return std::nullopt;
    parts.push_back(bytes.substr(at, length));
  }
  if (parts.size() < 2) return std::nullopt;
  return OpCopy{std::move(parts[0]),
                std::move(parts[1]),
                {std::move_iterator(parts.begin() + 2), std::move_iterator(parts.end())}};
}

void remove_op_copy(const std::string& folder, const std::string& op_id) {
  unlink(copy_path(folder, op_id).c_str());
}

}  // namespace autotune

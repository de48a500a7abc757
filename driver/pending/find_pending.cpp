#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "driver/op/build_settings.h"
#include "driver/pending/demands.h"
#include "driver/pending/pending.h"
#include "driver/results/choose_kernel.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/profile/tally.h"
#include "runtime/system/cpu.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

std::int64_t deferred_calls(const Bucket& bucket) {
  const nlohmann::json details = nlohmann::json::parse(bucket.details, nullptr, false);
  const auto found = details.find("defer_calls");
  constexpr double kMost = 1e15;
  return found != details.end() && found->is_number()
             ? std::llround(std::clamp(found->get<double>(), 0.0, kMost))
             : 0;
}

SymbolValues named_sizes(const Signature& signature, std::span<const std::int64_t> sizes) {
  if (sizes.size() != signature.symbols.size()) bad_input("its sizes do not fit its symbols");
  SymbolValues named;
  for (std::size_t i = 0; i < sizes.size(); ++i) named[signature.symbols[i].name] = sizes[i];
  return named;
}

bool is_built_for(const Manifest& manifest, const Settings& settings) {
  return manifest.build.target == settings.target &&
         (manifest.build.threads == settings.threads || manifest.build.device != "cpu");
}

// The options hold also after an upgrade, when no settings give the build's id.
Settings settings_to_join(const Op& op, Settings settings, const Manifest& manifest) {
  if (settings.compile_options.empty() && is_built_for(manifest, settings))
    settings.compile_options = compile_options_of(manifest);
  const bool has_modes = settings.force_unknown || settings.same_bits || settings.cache == CacheMode::Cold;
  return has_modes ? settings : with_modes_of_build(op, manifest, settings);
}

CallConditions usual_conditions(const Demand& served) {
  const auto is_usual = [&](std::int64_t calls) { return 2 * calls > served.timed_calls; };
  return {is_usual(served.cold_constant_calls), is_usual(served.cold_input_calls),
          is_usual(served.misaligned_calls), /*has_reader=*/true};
}

bool has_weights_beyond_caches(const Manifest& model) {
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < model.op.values.size(); ++i)
    bytes += model.op.spec_of_value(i).dense_bytes().upper();
  return model.build.device == "cpu" && bytes > host_cpu().l3_bytes / 2;
}

class Finder {
 public:
  Finder(const Settings& settings, const PendingSources& sources)
      : settings_(settings), sources_(sources), store_(settings.store), demands_(store_, sources) {}

  PendingList find() && {
    std::set<std::string> cold_pieces;
    for (const std::string& op_id : store_.op_ids()) {
      throw_if_cancelled(settings_.cancelled);
      const std::vector<Manifest> builds = store_.builds(op_id);
      for (const Manifest& manifest : builds) {
        if (has_weights_beyond_caches(manifest))
          cold_pieces.insert(manifest.build.pieces.begin(), manifest.build.pieces.end());
        for (const Bucket& bucket : manifest.buckets) {
          if (bucket.provisional) admit(manifest.op.name, [&] { add_provisional(builds, manifest, bucket); });
        }
      }
    }
    std::vector<std::string> settled;
    for (const Demand& demand : demands_.most_called_first()) {
      PendingOp* pending = nullptr;
      const bool may_stay = admit(demand.name, [&] { pending = place_of(demand); });
      if (pending == nullptr) {
        if (!may_stay) settled.push_back(demand.key());
        continue;
      }
      if (pending->keys.empty()) pending->served.calls = 0;  // what really ran replaces a deferred op's guess
      pending->served.add_counts(demand);
      pending->keys.push_back(demand.key());
    }
    forget_demands(store_, settled);
    for (PendingOp& pending : list_.ops) {
      CallConditions& conditions = pending.settings.conditions = usual_conditions(pending.served);
      // With no profile to say so, their model's size does.
      if (pending.served.timed_calls == 0)
        conditions.has_cold_constants = cold_pieces.contains(pending.op->info().id);
    }
    return std::move(list_);
  }

 private:
  // One op's trouble must not keep the others waiting. Returns whether another machine might do better.
  bool admit(const std::string& name, const std::function<void()>& add) {
    try {
      add();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Interrupted) throw;
      settings_.note(fmt::format("the pending op {} is left out: {}", quote_name(name), error.what()));
      ++(error.kind() == ErrorKind::Unavailable ? list_.unrunnable : list_.unknown);
      return error.kind() == ErrorKind::Unavailable;
    }
    return false;
  }

  Settings settings_for(const std::string& target, int threads) const {
    Settings settings = settings_;
    settings.target = settings.target.empty() ? target : parse_target(settings.target).name;
    if (settings.threads == 0) settings.threads = threads;
    return settings;
  }

  PendingOp& add(PendingOp pending) {
    require_runnable(Builder(pending.op->whole(), pending.settings).target());
    return list_.ops.emplace_back(std::move(pending));
  }

  PendingOp* find_added(const std::string& op_id, const Settings& settings,
                        const std::function<bool(const PendingOp&)>& fits) {
    const auto found = std::ranges::find_if(list_.ops, [&](const PendingOp& pending) {
      return pending.op->info().id == op_id && pending.settings.target == settings.target &&
             pending.settings.threads == settings.threads && fits(pending);
    });
    return found != list_.ops.end() ? &*found : nullptr;
  }

  // After an upgrade a search commits to a new build, and leaves the old one's bucket as it was.
  void add_provisional(const std::vector<Manifest>& builds, const Manifest& manifest, const Bucket& bucket) {
    const Settings settings = settings_for(manifest.build.target, manifest.build.threads);
    for (const Manifest& other : builds) {
      const auto same = std::ranges::find(other.buckets, bucket.tuned_at, &Bucket::tuned_at);
      if (is_built_for(other, settings) && same != other.buckets.end() && !same->provisional) return;
    }
    const std::shared_ptr<const Workload> op = demands_.op(manifest.op.id);
    const SizeBucket sizes{named_sizes(op->signature(), bucket.tuned_at), bucket.low, bucket.high};
    if (find_added(manifest.op.id, settings,
                   [&](const PendingOp& one) { return one.bucket->sizes == sizes.sizes; })) {
      return;
    }
    add({op,
         settings_to_join(op->whole(), settings, manifest),
         sizes,
         {.reason = bucket.ranking.front().time_ns > 0 ? "provisional" : "default",
          .calls = deferred_calls(bucket)}});
  }

  // Null if the store has met it.
  PendingOp* place_of(const Demand& demand) {
    if (demand.reason == "miss") return place_of_miss(demand);
    if (demand.op_id.empty()) bad_input("it has no id");
    const Settings settings = settings_for(demand.target, demand.threads);
    const std::shared_ptr<const Workload> op = demands_.op(demand.op_id);
    const Dims dims = dims_at(named_sizes(op->signature(), demand.sizes));
    const auto holds = [&](const auto& bucket) { return box_holds(bucket.low, bucket.high, demand.sizes); };
    if (PendingOp* same = find_added(demand.op_id, settings, [&](const PendingOp& one) {
          return !one.bucket || holds(*one.bucket);
        })) {
      return same;
    }
    std::vector<Manifest> builds = store_.builds(demand.op_id);
    std::erase_if(builds, [&](const Manifest& manifest) { return !is_built_for(manifest, settings); });
    for (const Manifest& manifest : builds) {
      if (!sources_.keep_met && std::ranges::any_of(manifest.buckets, holds)) return nullptr;
    }
    // The bucket joins the build that serves.
    const auto latest = std::ranges::max_element(builds, {}, &Manifest::updated);
    return &add({op,
                 builds.empty() ? settings : settings_to_join(op->whole(), settings, *latest),
                 plan_buckets(op->signature(), dims).front(),
                 {.reason = demand.reason}});
  }

  PendingOp* place_of_miss(const Demand& demand) {
    std::string op_id = demand.op_id.empty() ? store_.resolve(demand.name).value_or("") : demand.op_id;
    std::shared_ptr<const Workload> op =
        sources_.find_op && (op_id.empty() || op_id == demand.name) ? sources_.find_op(demand.name) : nullptr;
    if (op) op_id = op->info().id;
    if (op_id.empty()) fail(ErrorKind::WorkFailed, "only its name is known, so give `tune` its file");

    const bool is_ours = demand.machine == this_machine() && demand.target.starts_with("cpu");
    const Settings settings = settings_for(is_ours ? "cpu" : demand.target, demand.threads);
    if (PendingOp* same = find_added(op_id, settings, [](const PendingOp&) { return true; })) return same;
    const bool any_will_do = is_ours && settings_.target.empty();
    for (const Manifest& manifest :
         any_will_do ? store_.runnable_builds(op_id, "cpu", 1) : store_.builds(op_id)) {
      if (!sources_.keep_met && (any_will_do || manifest.build.target == settings.target) &&
          store_.is_intact(manifest, manifest.buckets.front())) {
        return nullptr;
      }
    }
    return &add({op ? op : demands_.op(op_id), settings, std::nullopt, {.reason = "miss"}});
  }

  const Settings& settings_;
  const PendingSources& sources_;
  const Store store_;
  Demands demands_;
  PendingList list_;
};

}  // namespace

PendingList find_pending(const Settings& settings, const PendingSources& sources) {
  if (!settings.target.empty()) require_runnable(parse_target(settings.target));
  const Store store(settings.store);
  if (store.is_bundle() && sources.profiles.empty()) return {};
  PendingList list = Finder(settings, sources).find();
  if (!list.ops.empty()) store.create();
  return list;
}

void note_served(const Workload& op, const Settings& settings, const SymbolValues& sizes) {
  if (settings.force_unknown || !settings.compile_options.empty() || tensor_bytes(op.signature(), sizes) == 0)
    return;
  Settings quiet = settings;
  quiet.on_note = nullptr;
  const Builder builder(op.whole(), quiet);
  Demand demand{op.info().id,
                op.info().name,
                "default",
                builder.target().name,
                builder.settings().threads,
                in_symbol_order(op.signature(), sizes)};
  const Store store(settings.store);
  if (op.is_cut() && !store.builds(demand.op_id).empty()) return;  // its pieces speak for it
  if (const std::optional<TuneResult> served = find_committed(builder, sizes)) {
    const std::optional<Manifest> manifest = store.build(demand.op_id, served->build_id);
    if (!manifest) return;
    const Bucket& bucket = find_bucket(manifest->buckets, demand.sizes);
    const bool is_held = box_holds(bucket.low, bucket.high, demand.sizes);
    if (is_held && !bucket.provisional) return;
    demand.reason = is_held ? "provisional" : "distant";
    demand.target = served->target;
    demand.threads = served->threads;
    return note_demand(store, demand, nullptr);
  }
  const OpCopy copy = copy_of(op);
  note_demand(store, demand, &copy);
}

}  // namespace autotune::driver

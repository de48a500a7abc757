#include "runtime/load/loaded_build.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "runtime/base/hash.h"
#include "runtime/device/device_kinds.h"
#include "runtime/load/private_library.h"
#include "runtime/store/manifest_json.h"
#include "runtime/store/siblings.h"
#include "runtime/store/store_watch.h"
#include "runtime/store/usage.h"
#include "runtime/system/files.h"

namespace autotune {
namespace {

std::string read_verified(const std::string& path, const std::string& checksum) {
  auto bytes = try_read_file(path);
  if (!bytes) fail(ErrorKind::WorkFailed, "{} is missing or cannot be read", path);
  if (hash_text(*bytes) != checksum)
    fail(ErrorKind::WorkFailed, "{} is damaged: its checksum is wrong", path);
  return std::move(*bytes);
}

Route make_route(const PrivateLibrary& loaded, const Bucket& bucket, int rank) {
  const auto& [library, bytes] = loaded;
  const KnobValues config = integer_knobs(bucket.ranking[rank].config);
  return {library, library->ordered_knobs(config), library->tiling(bucket.tuned_at, config), rank, bytes};
}

// Appends the next of the values that the build's manifest lists.
void add_value(LoadedBuild& build, std::string_view bytes) {
  const StoredOp& op = build.manifest.op;
  const TensorSpec& spec = op.spec_of_value(build.values.size());
  if (spec.dense_bytes() != std::ssize(bytes))
    fail(ErrorKind::WorkFailed, "the stored value of '{}' does not fit its shape", spec.name);
  build.values.push_back(std::make_shared<ShippedValue>(build.device, bytes, op.name));
}

void require_plan_to_fit(bool fits) {
  if (!fits) fail(ErrorKind::WorkFailed, "the model's plan does not fit its ops");
}

void check_steps(const LoadedBuild& model) {
  const auto all_within = [](const std::vector<int>& indices, std::size_t begin, std::size_t end) {
    return std::ranges::all_of(
        indices, [&](int i) { return std::cmp_greater_equal(i, begin) && std::cmp_less(i, end); });
  };
  const Signature& whole = model.manifest.op.signature;
  const Plan& plan = model.plan;
  const std::size_t inputs = whole.inputs.size(), tensors = inputs + whole.outputs.size();
  const std::size_t places = tensors + plan.buffer_bytes.size() + plan.views.size();
  require_plan_to_fit(plan.symbols.size() >= whole.symbols.size());
  for (const PlanView& view : plan.views) require_plan_to_fit(all_within({view.place}, inputs, tensors));
  for (const PlanCache& cache : plan.caches) {
    require_plan_to_fit(all_within({cache.input}, 0, inputs - model.values.size()) &&
                        all_within({cache.output}, inputs, tensors) &&
                        all_within({cache.axis}, 0, whole.inputs[cache.input].shape.size()) &&
                        all_within({cache.spare}, whole.symbols.size(), plan.symbols.size()) &&
                        all_within({cache.copy_step}, 0, plan.steps.size()));
  }
  for (const PlanStep& step : plan.steps) {
    require_plan_to_fit(all_within({step.op}, 0, model.pieces.size()));
    const Signature& own = model.pieces[step.op]->manifest.op.signature;
    require_plan_to_fit(
        own.symbols.size() == step.symbols.size() && own.inputs.size() == step.inputs.size() &&
        own.outputs.size() == step.outputs.size() && all_within(step.symbols, 0, plan.symbols.size()) &&
        all_within(step.inputs, 0, places) && all_within(step.outputs, whole.inputs.size(), places));
    // A step packs its constants once, so they must be values that ship.
    for (std::size_t i = 0; i < own.inputs.size(); ++i) {
      require_plan_to_fit(
          !own.inputs[i].constant ||
          all_within({step.inputs[i]}, whole.inputs.size() - model.values.size(), whole.inputs.size()));
    }
  }
}

void add_pieces(LoadedBuild& model, const Store& store, BuildRequest request,
                std::vector<std::string>& notes) {
  const RankedKernel& plan = model.manifest.buckets.front().ranking.front();
  model.plan_text = read_verified(store.library_path(model.manifest, plan), plan.checksum);
  model.plan = read_plan(model.plan_text);
  if (!model.plan.refusal.empty())
    fail(ErrorKind::WorkFailed, "only parts of the model were tuned: {}", model.plan.refusal);
  const std::vector<std::string>& ids = model.manifest.build.pieces;
  require_plan_to_fit(model.plan.builds.size() == ids.size());
  request.device_of_plan = model.device;
  const bool is_exact = !request.build_id.empty();
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (is_exact) request.build_id = model.plan.builds[i];
    const LoadedBuild& piece = *model.pieces.emplace_back(load_build(store, ids[i], request));
    for (const std::string& note : piece.notes) notes.push_back(piece.manifest.op.name + ": " + note);
  }
  check_steps(model);
}

// Opens its device, and loads its values and pieces. False, with a note, if one of those is unfit.
bool complete(LoadedBuild& build, const Store& store, const BuildRequest& request,
              std::vector<std::string>& notes) {
  build.device = request.device_of_plan ? request.device_of_plan
                                        : device_kind(build.manifest.build.device).open(request.device_id);
  try {
    const StoredOp& op = build.manifest.op;
    for (const std::string& checksum : op.values) {
      const std::string path = store.value_path(op.id, checksum);
      if (build.manifest.build.is_plan() && build.device->is_host()) {
        const Size bytes = op.spec_of_value(build.values.size()).dense_bytes();
        build.values.push_back(
            ShippedValue::weight(build.device, path, checksum, bytes.constant().value_or(-1), op.name));
      } else {
        add_value(build, read_verified(path, checksum));
      }
    }
    if (build.manifest.build.is_plan()) add_pieces(build, store, request, notes);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::WorkFailed) throw;
    notes.emplace_back(error.what());
    return false;
  }
}

Bucket bucket_of_all_sizes(const Signature& signature, const std::string& config) {
  Bucket bucket{.ranking = {{.config = config}}, .provisional = true};
  for (const Symbol& symbol : signature.symbols) {
    bucket.low.push_back(symbol.min);
    bucket.high.push_back(symbol.max);
    bucket.tuned_at.push_back(symbol.min);
  }
  return bucket;
}

class RouteLoader {
 public:
  RouteLoader(const Store& store, const Manifest& manifest, int device_id, std::vector<std::string>& notes)
      : store_(store), manifest_(manifest), device_id_(device_id), notes_(notes) {}

  // Null if no bucket can be served.
  std::shared_ptr<LoadedBuild> load(const BuildRequest& request) {
    auto build =
        std::make_shared<LoadedBuild>(LoadedBuild{{manifest_.op, manifest_.build, {}, manifest_.updated}});
    for (const Bucket& bucket : manifest_.buckets) {
      if (auto route = first_route(bucket, request.rank - 1)) {
        build->manifest.buckets.push_back(bucket);
        build->routes.push_back(std::move(*route));
      }
    }
    if (build->routes.empty()) return nullptr;
    build->holds.push_back(usage::hold(store_, manifest_));
    return build;
  }

  // Gives a sibling's build the buckets that it lacks.
  void lend_buckets(LoadedBuild& build, const BuildRequest& request) {
    bool has_lent = false;
    for (const Bucket& bucket : manifest_.buckets) {
      const std::optional<BucketPlace> place = place_for(build.manifest.buckets, bucket);
      std::optional<Route> route = place ? first_route(bucket, request.rank - 1) : std::nullopt;
      if (!route) continue;
      put_at(*place, build.manifest.buckets, bucket);
      put_at(*place, build.routes, std::move(*route));
      build.manifest.updated = std::max(build.manifest.updated, manifest_.updated);
      has_lent = true;
    }
    if (has_lent) build.holds.push_back(usage::hold(store_, manifest_));
  }

 private:
  std::optional<Route> first_route(const Bucket& bucket, int from) {
    if (from >= std::ssize(bucket.ranking)) {
      notes_.push_back(fmt::format("build {} has no rank {}: its ranking ends at {}", manifest_.build.id,
                                   from + 1, bucket.ranking.size()));
    }
    for (int rank = from; rank < std::ssize(bucket.ranking); ++rank) {
      try {
        return load_route(bucket, rank);
      } catch (const Error& error) {
        notes_.push_back(fmt::format("rank {}: {}", rank + 1, error.what()));
      }
    }
    return std::nullopt;
  }

  Route load_route(const Bucket& bucket, int rank) {
    const RankedKernel& kernel = bucket.ranking[rank];
    if (manifest_.build.is_plan()) return {};
    PrivateLibrary& loaded = libraries_[kernel.checksum];
    if (!loaded.library) {
      const std::string path = store_.library_path(manifest_, kernel);
      std::string bytes = read_verified(path, kernel.checksum);
      device_kind(manifest_.build.device).require_loadable(bytes, device_id_);
      loaded = load_private_library(path, std::move(bytes));
    }
    return make_route(loaded, bucket, rank);
  }

  const Store& store_;
  const Manifest& manifest_;
  int device_id_;
  std::vector<std::string>& notes_;
  std::map<std::string, PrivateLibrary> libraries_;
};

}  // namespace

void report_kernel_status(int status, const LoadedBuild& build) {
  const bool device_knows = status == AUTOTUNE_KERNEL_DEVICE_ERROR && build.device;
  fail(ErrorKind::WorkFailed, "{}: {}", build.manifest.op.name,
       device_knows ? build.device->launch_failure() : kernel_status_text(status));
}

void refuse_withdrawn(const LoadedBuild& build) {
  throw NotFoundError(
      fmt::format("the kernel of '{}' was withdrawn as wrong, and {} has no other: tune it again",
                  build.manifest.op.name, build.origin.store));
}

std::shared_ptr<const LoadedBuild> load_build(const Store& store, std::string_view id_or_name,
                                              const BuildRequest& request) {
  std::vector<std::string> notes;
  const std::optional<NamedOp> named = store.find_name(id_or_name);
  const std::string* op_id = named ? &named->id : nullptr;
  // A commit removes the libraries that it replaces, perhaps just after we read the manifest that lists them.
  constexpr int kAttempts = 8;
  for (int attempt = 1; op_id && attempt <= kAttempts; ++attempt) {
    notes.clear();
    bool replaced = false;
    std::string fingerprint = op_fingerprint(store.root(), *op_id);
    std::vector<Manifest> builds = store.runnable_builds(*op_id, request.device, request.threads, &notes);
    device_kind(builds.empty() ? request.device : builds[0].build.device)
        .keep_runnable(builds, request.device_id, notes);
    for (const Manifest& manifest : builds) {
      if (!request.build_id.empty() && manifest.build.id != request.build_id) continue;
      if (manifest.build.is_plan() && (request.device_of_plan || request.only_routes)) continue;
      // Whether what `load` passed over may only have been replaced meanwhile.
      const auto lost_race = [&](const Manifest& read, const auto& load) {
        const std::size_t notes_before = notes.size();
        load(RouteLoader(store, read, request.device_id, notes));
        if (notes.size() == notes_before || attempt == kAttempts) return false;
        const auto now = store.build(*op_id, read.build.id);
        return now && now->updated != read.updated;
      };
      std::shared_ptr<LoadedBuild> build;
      replaced = lost_race(manifest, [&](RouteLoader&& loader) { build = loader.load(request); });
      for (const Manifest& other : std::span(builds).subspan(&manifest - builds.data() + 1)) {
        if (!replaced && build && request.build_id.empty() && are_siblings(manifest.build, other.build))
          replaced = lost_race(other, [&](RouteLoader&& loader) { loader.lend_buckets(*build, request); });
      }
      if (replaced) break;
      if (!build) continue;
      if (!named->signature.empty()) {
        build->manifest.op.name = named->name;
        build->manifest.op.signature = read_signature(named->signature);
      }
      if (!request.only_routes && !complete(*build, store, request, notes)) continue;
      build->notes = std::move(notes);
      build->origin = {request.is_trial ? "" : store.root(), request, std::move(fingerprint)};
      return build;
    }
    if (!replaced) break;
  }
  std::string message = fmt::format("{} has no kernel for '{}'", store.root(), id_or_name);
  message += notes.empty() ? ": tune it first" : " that can run here:";
  for (const std::string& note : notes) message += "\n  " + note;
  throw NotFoundError(message);
}

std::shared_ptr<const LoadedBuild> load_lone_library(const std::string& path, StoredOp op, StoredBuild stored,
                                                     const std::string& config,
                                                     std::span<const std::string> values,
                                                     std::shared_ptr<const Device> device) {
  const Bucket bucket = bucket_of_all_sizes(op.signature, config);
  op.values.clear();
  for (const std::string& bytes : values) op.values.push_back(hash_text(bytes));
  auto build = std::make_shared<LoadedBuild>(
      LoadedBuild{{std::move(op), std::move(stored), {bucket}}, {}, std::move(device)});
  build->routes.push_back(
      make_route(load_private_library(path, try_read_file(path).value_or("")), bucket, 0));
  for (const std::string& bytes : values) add_value(*build, bytes);
  return build;
}

std::shared_ptr<const LoadedBuild> load_lone_plan(Plan plan, StoredOp op,
                                                  std::vector<std::shared_ptr<const LoadedBuild>> pieces) {
  const Bucket bucket = bucket_of_all_sizes(op.signature, "{}");
  StoredBuild stored = pieces.at(0)->manifest.build;
  for (const auto& piece : pieces) stored.pieces.push_back(piece->manifest.op.id);
  return std::make_shared<LoadedBuild>(LoadedBuild{.manifest = {std::move(op), std::move(stored), {bucket}},
                                                   .routes = {{}},
                                                   .device = pieces.at(0)->device,
                                                   .plan = std::move(plan),
                                                   .pieces = std::move(pieces)});
}

}  // namespace autotune

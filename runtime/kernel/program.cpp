#include "runtime/kernel/program.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "runtime/base/hash.h"
#include "runtime/kernel/private_library.h"
#include "runtime/kernel/store_watch.h"
#include "runtime/model/model.h"
#include "runtime/store/manifest_json.h"
#include "runtime/store/siblings.h"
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

// Appends the next of the values that the program's manifest lists.
void add_value(Program& program, std::string_view bytes) {
  const StoredOp& op = program.manifest.op;
  const std::vector<TensorSpec>& inputs = op.signature.inputs;
  const TensorSpec& spec = inputs.at(inputs.size() - op.values.size() + program.values.size());
  if (element_count(spec.shape) * byte_size(spec.dtype) != std::ssize(bytes)) {
    fail(ErrorKind::WorkFailed, "the stored value of '{}' does not fit its shape", spec.name);
  }
  std::memcpy(program.values.emplace_back(bytes.size() + 1).data(), bytes.data(), bytes.size());
  program.value_lives.emplace_back("shipped value", op.name, bytes.size());
}

void open_gpu(Program& program, int device_id) {
  if (program.manifest.build.device != "cuda") return;
  program.gpu = std::make_unique<cuda::Device>(device_id);
  const cuda::Device::Current current(*program.gpu);
  const std::vector<TensorSpec>& inputs = program.manifest.op.signature.inputs;
  for (std::size_t i = 0; i < program.values.size(); ++i) {
    const TensorSpec& spec = inputs[inputs.size() - program.values.size() + i];
    const std::size_t bytes = element_count(spec.shape).evaluate({}) * byte_size(spec.dtype);
    const auto& buffer =
        program.values_on_gpu.emplace_back(std::make_unique<cuda::Buffer>(*program.gpu, bytes));
    if (bytes > 0)
      cuda::check(cuda::api().upload(buffer->address(), program.values[i].data(), bytes), "copy to the GPU");
  }
  // An upload from ordinary memory may still be on its way, and the caller's stream would not wait for it.
  if (!program.values.empty()) cuda::check(cuda::api().synchronize_stream(nullptr), "copy to the GPU");
}

// Leaves the builds that the GPU can run, those for the latest architecture first.
void keep_builds_for_gpu(std::vector<Manifest>& builds, int device_id, std::vector<std::string>& notes) {
  const int gpu = cuda::gpu_info(device_id).architecture;
  const auto architecture = [](const Manifest& build) {
    return cuda::target_architecture(build.build.target);
  };
  std::erase_if(builds, [&](const Manifest& build) {
    if (architecture(build) <= gpu) return false;
    notes.push_back(
        fmt::format("build {} is for {}, and the GPU is sm_{}", build.build.id, build.build.target, gpu));
    return true;
  });
  std::ranges::stable_sort(builds, std::greater(), architecture);
}

// False, with a note, if the model cannot run here.
bool add_model(Program& program, const Store& store, const ProgramRequest& request,
               std::vector<std::string>& notes) {
  const RankedKernel& plan = program.manifest.buckets.front().ranking.front();
  try {
    program.plan = read_verified(store.library_path(program.manifest, plan), plan.checksum);
    program.model = load_model(store, program, program.plan, request, notes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::WorkFailed) throw;
    notes.emplace_back(error.what());
  }
  return program.model != nullptr;
}

class ProgramLoader {
 public:
  ProgramLoader(const Store& store, const Manifest& manifest, std::vector<std::string>& notes)
      : store_(store), manifest_(manifest), notes_(notes) {}

  // Null if no bucket can be served.
  std::shared_ptr<Program> load(const ProgramRequest& request) {
    auto program = std::make_shared<Program>(Program{{manifest_.op, manifest_.build, {}, manifest_.updated}});
    for (const Bucket& bucket : manifest_.buckets) {
      if (auto route = first_route(bucket, request.rank - 1)) {
        program->manifest.buckets.push_back(bucket);
        program->routes.push_back(std::move(*route));
      }
    }
    if (program->routes.empty()) return nullptr;
    program->holds.push_back(usage::hold(store_, manifest_));
    if (request.only_routes) return program;
    try {
      for (const std::string& checksum : manifest_.op.values) {
        add_value(*program, read_verified(store_.value_path(manifest_.op.id, checksum), checksum));
      }
    } catch (const Error& error) {
      notes_.emplace_back(error.what());
      return nullptr;
    }
    return program;
  }

  // Gives a sibling's program the buckets that it lacks.
  void lend_buckets(Program& program, const ProgramRequest& request) {
    bool has_lent = false;
    for (const Bucket& bucket : manifest_.buckets) {
      const std::optional<BucketPlace> place = place_for(program.manifest.buckets, bucket);
      std::optional<Route> route = place ? first_route(bucket, request.rank - 1) : std::nullopt;
      if (!route) continue;
      put_at(*place, program.manifest.buckets, bucket);
      put_at(*place, program.routes, std::move(*route));
      program.manifest.updated = std::max(program.manifest.updated, manifest_.updated);
      has_lent = true;
    }
    if (has_lent) program.holds.push_back(usage::hold(store_, manifest_));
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
    if (!manifest_.build.pieces.empty()) return {};
    PrivateLibrary& loaded = libraries_[kernel.checksum];
    if (!loaded.library) {
      const std::string path = store_.library_path(manifest_, kernel);
      loaded = load_private_library(path, read_verified(path, kernel.checksum));
    }
    return make_route(loaded, bucket, rank);
  }

  const Store& store_;
  const Manifest& manifest_;
  std::vector<std::string>& notes_;
  std::map<std::string, PrivateLibrary> libraries_;
};

}  // namespace

std::shared_ptr<const Program> load_program(const Store& store, std::string_view id_or_name,
                                            const ProgramRequest& request) {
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
    if (request.device == "cuda") keep_builds_for_gpu(builds, request.device_id, notes);
    for (const Manifest& manifest : builds) {
      if (!request.build_id.empty() && manifest.build.id != request.build_id) continue;
      const bool is_model = !manifest.build.pieces.empty();
      if (is_model && (request.is_piece || request.only_routes)) continue;
      // Whether what `load` passed over may only have been replaced meanwhile.
      const auto lost_race = [&](const Manifest& read, const auto& load) {
        const std::size_t notes_before = notes.size();
        load(ProgramLoader(store, read, notes));
        if (notes.size() == notes_before || attempt == kAttempts) return false;
        const auto now = store.build(*op_id, read.build.id);
        return now && now->updated != read.updated;
      };
      std::shared_ptr<Program> program;
      replaced = lost_race(manifest, [&](ProgramLoader&& loader) { program = loader.load(request); });
      for (const Manifest& other : std::span(builds).subspan(&manifest - builds.data() + 1)) {
        if (!replaced && program && request.build_id.empty() && are_siblings(manifest.build, other.build))
          replaced =
              lost_race(other, [&](ProgramLoader&& loader) { loader.lend_buckets(*program, request); });
      }
      if (replaced) break;
      if (!program) continue;
      if (!named->signature.empty()) {
        program->manifest.op.name = named->name;
        program->manifest.op.signature = read_signature(named->signature);
      }
      if (!request.only_routes) open_gpu(*program, request.device_id);
      if (is_model && !add_model(*program, store, request, notes)) continue;
      program->notes = std::move(notes);
      program->origin = {request.is_trial ? "" : store.root(), request, std::move(fingerprint)};
      return program;
    }
    if (!replaced) break;
  }
  std::string message = fmt::format("{} has no kernel for '{}'", store.root(), id_or_name);
  message += notes.empty() ? ": tune it first" : " that can run here:";
  for (const std::string& note : notes) message += "\n  " + note;
  throw NotFoundError(message);
}

std::shared_ptr<const Program> load_lone_library(const std::string& path, StoredOp op, StoredBuild build,
                                                 const std::string& config,
                                                 std::span<const std::string> values, int device_id) {
  Bucket bucket{.ranking = {{.config = config}}, .provisional = true};
  for (const Symbol& symbol : op.signature.symbols) {
    bucket.low.push_back(symbol.min);
    bucket.high.push_back(symbol.max);
    bucket.tuned_at.push_back(symbol.min);
  }
  op.values.clear();
  for (const std::string& bytes : values) op.values.push_back(hash_text(bytes));
  auto program = std::make_shared<Program>(Program{{std::move(op), std::move(build), {bucket}}});
  program->routes.push_back(
      make_route(load_private_library(path, try_read_file(path).value_or("")), bucket, 0));
  for (const std::string& bytes : values) add_value(*program, bytes);
  open_gpu(*program, device_id);
  return program;
}

}  // namespace autotune

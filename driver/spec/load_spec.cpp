#include "driver/spec/load_spec.h"

#include <algorithm>
#include <filesystem>

#include "codegen/graph/json_fields.h"
#include "driver/spec/spec_data.h"
#include "driver/spec/spec_op.h"
#include "driver/spec/stored_spec.h"
#include "driver/spec/t1.h"
#include "runtime/store/store.h"

namespace autotune::driver {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kWidestVectorBytes = 64;

// Whether the source has an aligned load or store, such as _mm256_load_ps.
bool assumes_alignment(const SourceFiles& files) {
  for (const auto& [path, text] : files.texts) {
    for (const auto& [name, count] : scan_source(text).uses) {
      const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
      const bool is_access = name.starts_with("_mm") && (has("_load_") || has("_store_") || has("_stream_"));
      if ((is_access && !name.ends_with("_ss") && !name.ends_with("_sd")) || has("assume_aligned"))
        return true;
    }
  }
  return false;
}

// Its real path, so that .. leads where it does for the system.
std::string folder_of_spec(const std::string& path) {
  if (path == "-" || path.starts_with("/dev/fd/") || path == "/dev/stdin") return working_folder();
  const std::filesystem::path folder = (std::filesystem::path(working_folder()) / path).parent_path();
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(folder, error);
  return error ? folder.lexically_normal() : real;
}

class SpecGatherer {
 public:
  SpecGatherer(Json document, std::string folder, const std::vector<std::string>& compile_options)
      : document_(std::move(document)), spec_(read_kernel_spec(document_)), folder_(std::move(folder)) {
    for (const std::string& path : spec_.include_dirs) include_folders_.push_back(join_path(folder_, path));
    for (const std::string& flag : join_flag_values(spec_.options)) add_option(flag, folder_);
    for (const std::string& flag : join_flag_values(compile_options)) {
      const bool changes_meaning = flag.starts_with("-D") || flag.starts_with("-U") ||
                                   flag.starts_with("-I") || flag.starts_with("-iquote") ||
                                   flag.starts_with("-isystem");
      if (flag.starts_with(kForcedIncludeFlag)) forced_by_command_.push_back(flag);
      if (changes_meaning || is_link_flag(flag)) add_option(flag, working_folder());
    }
  }

  // With no declarations yet.
  StoredSpec gather() {
    const std::string source = join_path(folder_, spec_.kernel.source);
    const std::string header = spec_.tiling_header.empty() ? source : join_path(folder_, spec_.tiling_header);
    FileGatherer gatherer(include_folders_, {parent_folder(source), parent_folder(header)});
    std::vector<std::pair<const char*, std::string>> paths = {{"/kernel/source", source}};
    if (!spec_.tiling_header.empty()) paths.emplace_back("/tiling/header", header);
    if (spec_.host) {
      const std::string& entry = spec_.host->entry;
      const bool is_in_header =
          scan_source(gatherer.add_file(header)).uses.contains(entry.substr(entry.rfind(':') + 1));
      document_["tiling"]["host"] = entry.empty() ? Json::object() : Json{{"entry", entry}};
      paths.emplace_back("/tiling/host/source", !spec_.host->source.empty()
                                                    ? join_path(folder_, spec_.host->source)
                                                : is_in_header ? header
                                                               : source);
    }
    if (spec_.reference) paths.emplace_back("/reference/source", join_path(folder_, spec_.reference->source));
    for (const auto& [pointer, path] : paths) gatherer.add_source(path);
    if (!spec_.reference_graph.empty())
      gatherer.add_file(
          paths.emplace_back("/reference/graph", join_path(folder_, spec_.reference_graph)).second);
    add_forced_includes(gatherer);

    for (const auto& [pointer, path] : paths)
      document_[Json::json_pointer(pointer)] = gatherer.relative(path);
    Json& kernel = document_["kernel"];
    kernel.erase("include_dirs");
    kernel["options"] = options_;
    kernel["language"] = spec_.is_cuda ? "cuda" : "c++";
    SourceFiles files = gatherer.files();
    if (!spec_.is_cuda && !kernel.contains("alignment") && assumes_alignment(files))
      kernel["alignment"] = kWidestVectorBytes;
    pin_data_files("/args");
    pin_data_files("/reference/outputs");
    return {std::move(document_), std::move(files)};
  }

 private:
  void add_option(const std::string& flag, const std::string& folder) {
    for (const std::string prefix : {"-I", "-iquote"}) {
      if (flag.starts_with(prefix))
        return include_folders_.push_back(join_path(folder, flag.substr(prefix.size())));
    }
    for (const std::string prefix : {"-L", "-isystem"}) {
      if (flag.starts_with(prefix))
        return options_.push_back(prefix + join_path(folder, flag.substr(prefix.size())));
    }
    options_.push_back(flag);
  }

  // The file that the flag includes. Empty for another flag, and for a header of the system's.
  std::string forced_file(const std::string& flag, const std::string& first_folder) const {
    if (!flag.starts_with(kForcedIncludeFlag)) return {};
    std::vector<std::string> folders = include_folders_;
    folders.insert(folders.begin(), first_folder);
    folders.push_back(working_folder());  // where the compiler would find it unasked
    for (const std::string& folder : folders) {
      std::string path = join_path(folder, flag.substr(kForcedIncludeFlag.size()));
      if (std::error_code error; std::filesystem::is_regular_file(path, error)) return path;
    }
    return {};
  }

  // After all other files, as each may move the root that the flags' paths start from.
  void add_forced_includes(FileGatherer& gatherer) {
    for (const std::string& flag : forced_by_command_)
      gatherer.add_source(forced_file(flag, working_folder()));
    for (const std::string& flag : options_) gatherer.add_source(forced_file(flag, folder_));
    for (std::string& flag : options_) {
      if (const std::string path = forced_file(flag, folder_); !path.empty())
        flag = fmt::format("{}{}{}", kForcedIncludeFlag, kUserFolder, gatherer.relative(path));
    }
  }

  // Data can be large, and only tuning needs it, so it stays where it is.
  void pin_data_files(const char* pointer) {
    if (!document_.contains(Json::json_pointer(pointer))) return;
    for (Json& tensor : document_[Json::json_pointer(pointer)]) {
      if (!tensor.is_object() || !tensor.contains("file") || tensor["file"].is_null()) continue;
      const std::string path = join_path(folder_, tensor["file"].get<std::string>());
      tensor["file"] = path;
      tensor["checksum"] = data_file_checksum(path);
    }
  }

  Json document_;
  const KernelSpec spec_;
  const std::string folder_;
  std::vector<std::string> include_folders_, options_;
  std::vector<std::string> forced_by_command_;  // the builder passes these flags on itself
};

std::optional<Declarations> committed_declarations(const std::string& id, const Settings& settings) {
  try {
    for (const Manifest& manifest : Store(settings.store).builds(id))
      return read_stored_spec(manifest.op.source).declarations;
  } catch (const Error&) {
    return std::nullopt;  // Clang can tell the same
  }
  return std::nullopt;
}

std::unique_ptr<Op> op_of(const StoredSpec& stored, const Settings& settings) {
  BoundKernel kernel = bind_kernel(read_kernel_spec(stored.document), stored.files, stored.declarations);
  for (const std::string& note : kernel.notes) settings.note(fmt::format("{}: {}", kernel.spec.name, note));
  return make_spec_op(std::move(kernel), spec_id(stored), write_stored_spec(stored));
}

}  // namespace

bool describes_kernel(const Json& document) { return is_spec_document(document) || is_t1_document(document); }

std::unique_ptr<Op> load_spec(const Json& document, const std::string& path, const Settings& settings) {
  const auto label = [&] { return path == "-" ? "standard input" : path; };
  return codegen::with_context(label, [&] {
    StoredSpec stored = SpecGatherer(is_t1_document(document) ? t1_to_spec(document) : document,
                                     folder_of_spec(path), settings.compile_options)
                            .gather();
    const KernelSpec spec = read_kernel_spec(stored.document);
    if (spec.name.empty()) stored.document["name"] = spec.kernel.entry;
    std::optional<Declarations> known = committed_declarations(spec_id(stored), settings);
    stored.declarations =
        known ? std::move(*known) : read_declarations(spec, stored.files, settings.cancelled);
    return op_of(stored, settings);
  });
}

std::unique_ptr<Op> restore_spec(std::string_view stored_source) {
  if (stored_source.empty()) refuse_without_text("");
  return is_stored_spec(stored_source) ? op_of(read_stored_spec(stored_source), {}) : nullptr;
}

}  // namespace autotune::driver

#include "driver/spec/gather_spec.h"

#include <algorithm>
#include <filesystem>

#include "driver/core/folders.h"
#include "driver/core/memo.h"
#include "driver/spec/ask_reads.h"
#include "driver/spec/copy_layout.h"
#include "driver/spec/spec_data.h"
#include "runtime/base/error.h"
#include "runtime/system/environment.h"
#include "runtime/system/files.h"
#include "runtime/text/words.h"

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

bool counts_as_the_specs(const std::string& flag) {
  return flag.starts_with("-D") || flag.starts_with("-U") || flag.starts_with("-I") ||
         flag.starts_with("-iquote") || flag.starts_with("-isystem") || flag.starts_with("--include-path=") ||
         is_link_flag(flag);
}

// Those that a compiler of the system's links from unasked, beside the system's own.
std::vector<std::string> implied_library_folders() {
  if (environment_variable("AUTOTUNE_CXX").empty()) return {};
  std::vector<std::string> folders = folders_in_variable("LIBRARY_PATH");
  folders.emplace_back("/usr/local/lib");
  return folders;
}

constexpr const char* kDataHolders[] = {"/args", "/reference/outputs"};

class SpecGatherer {
 public:
  SpecGatherer(Json document, std::string folder, const std::vector<std::string>& compile_options)
      : document_(std::move(document)), spec_(read_kernel_spec(document_)), folder_(std::move(folder)) {
    for (const std::string& path : spec_.include_dirs) include_folders_.push_back(follow_path(folder_, path));
    for (const std::string& flag : join_flag_values(spec_.options)) add_option(flag, folder_);
    for (const std::string& flag : join_flag_values(compile_options)) {
      if (flag.starts_with(kForcedIncludeFlag)) forced_by_command_.push_back(flag);
      if (counts_as_the_specs(flag)) add_option(flag, working_folder());
    }
  }

  // With no declarations yet.
  StoredSpec gather(const Settings& settings) {
    FileGatherer named = gather_named();
    for (const char* pointer : kDataHolders) pin_data_files(pointer);
    const SourceFiles named_files = named.files();
    const std::optional<Reads> reads = ask_reads(question(named, named_files, settings), settings);
    // With no Clang, only an op that is committed under the named files' id can be loaded.
    if (std::optional<SourceFiles> files = reads ? named_files_if_enough(named, *reads) : named_files)
      return finish(std::move(*files), named, assumes_alignment(named_files));
    return gather_read(*reads, named);
  }

 private:
  void add_option(const std::string& flag, const std::string& folder) {
    for (const std::string prefix : {"-I", "-iquote", "--include-path="}) {
      if (flag.starts_with(prefix))
        return include_folders_.push_back(follow_path(folder, flag.substr(prefix.size())));
    }
    for (const std::string prefix : {"-L", "-isystem"}) {
      if (flag.starts_with(prefix))
        return options_.push_back(prefix + follow_path(folder, flag.substr(prefix.size())));
    }
    constexpr std::string_view kNvrtcsForcedInclude = "--pre-include=";
    options_.push_back(flag.starts_with(kNvrtcsForcedInclude)
                           ? std::string(kForcedIncludeFlag) + flag.substr(kNvrtcsForcedInclude.size())
                           : flag);
  }

  FileGatherer gather_named() {
    const std::string source = spec_.kernel.source = follow_path(folder_, spec_.kernel.source);
    if (!spec_.tiling_header.empty()) spec_.tiling_header = follow_path(folder_, spec_.tiling_header);
    const std::string header = spec_.tiling_header.empty() ? source : spec_.tiling_header;
    last_resorts_ = {parent_folder(source), parent_folder(header)};
    FileGatherer gatherer(include_folders_, last_resorts_);
    paths_ = {{"/kernel/source", source}};
    if (!spec_.tiling_header.empty()) paths_.emplace_back("/tiling/header", header);
    if (spec_.host) {
      const std::string& entry = spec_.host->entry;
      const bool is_in_header =
          scan_source(gatherer.add_file(header)).uses.contains(entry.substr(entry.rfind(':') + 1));
      document_["tiling"]["host"] = entry.empty() ? Json::object() : Json{{"entry", entry}};
      std::string& host = spec_.host->source;
      host = !host.empty() ? follow_path(folder_, host) : is_in_header ? header : source;
      paths_.emplace_back("/tiling/host/source", host);
    }
    if (std::optional<FunctionSpec>& judge = spec_.reference ? spec_.reference : spec_.verifier)
      paths_.emplace_back("/reference/source", judge->source = follow_path(folder_, judge->source));
    for (const auto& [pointer, path] : paths_) gatherer.add_source(path);
    if (!spec_.reference_graph.empty())
      gatherer.add_file(
          paths_.emplace_back("/reference/graph", follow_path(folder_, spec_.reference_graph)).second);
    for (const std::string& flag : forced_by_command_)
      gatherer.add_source(forced_file(flag, working_folder()));
    for (const std::string& flag : options_) gatherer.add_source(forced_file(flag, folder_));
    return gatherer;
  }

  // The file that the flag includes. Empty for another flag, and for a header of the system's.
  std::string forced_file(const std::string& flag, const std::string& first_folder) const {
    if (!flag.starts_with(kForcedIncludeFlag)) return {};
    std::vector<std::string> folders = include_folders_;
    folders.insert(folders.begin(), first_folder);
    folders.push_back(working_folder());  // where the compiler would find it unasked
    for (const std::string& folder : folders) {
      std::string path = follow_path(folder, flag.substr(kForcedIncludeFlag.size()));
      if (std::error_code error; std::filesystem::is_regular_file(path, error)) return path;
    }
    return {};
  }

  // The files that the document and its options name.
  std::vector<std::string> roots() const {
    std::vector<std::string> roots;
    roots.reserve(paths_.size());
    for (const auto& [pointer, path] : paths_) roots.push_back(path);
    for (const std::string& flag : options_) {
      if (std::string path = forced_file(flag, folder_); !path.empty()) roots.push_back(std::move(path));
    }
    return roots;
  }

  ReadQuestion question(const FileGatherer& named, const SourceFiles& files, const Settings& settings) const {
    ReadQuestion question{spec_, include_folders_, {}, roots()};
    for (const std::string& folder : last_resorts_) {
      if (std::ranges::count(files.include_folders, named.relative(folder)) > 0 &&
          std::ranges::count(include_folders_, folder) == 0)
        question.last_resorts.push_back(folder);
    }
    std::vector<std::string>& flags = question.spec.options = {};
    const auto add = [&](const std::vector<std::string>& words, const std::string& folder) {
      constexpr std::string_view kAfter = "-idirafter";
      for (const std::string& flag :
           without_header_folders(words, [](const std::string&) { return false; })) {
        if (flag.starts_with(kAfter)) {
          for (const std::string& start : {folder, working_folder()})
            flags.push_back(std::string(kAfter) + follow_path(start, flag.substr(kAfter.size())));
        } else {
          const std::string forced = forced_file(flag, folder);
          flags.push_back(forced.empty() ? flag : std::string(kForcedIncludeFlag) + forced);
        }
      }
    };
    add(options_, folder_);
    std::vector<std::string> others = join_flag_values(settings.compile_options);
    std::erase_if(others, counts_as_the_specs);
    add(others, working_folder());
    for (const std::string& folder : implied_library_folders()) flags.push_back("-L" + folder);
    return question;
  }

  StoredSpec gather_read(Reads reads, const FileGatherer& named) {
    if (!reads.is_complete) {
      for (const auto& [relative, text] : named.files().texts) {
        const std::filesystem::path path = join_path(named.root(), relative);
        reads.inclusions.push_back({.folder = path.parent_path(), .name = path.filename(), .file = {path}});
      }
    }
    const CopyLayout layout(reads, roots(), include_folders_);
    SourceFiles files = layout.files();
    // The id covers what was found in these folders, and not where they are.
    options_ = without_header_folders(options_, [&](const std::string& folder) {
      return !folder.starts_with('/') || std::ranges::count(reads.folders, folder) > 0 ||
             !path_exists(folder);
    });
    if (!files.libraries.empty()) {
      const auto names_folder = [](const std::string& flag) { return flag.starts_with("-L"); };
      for (const std::string& flag : options_) {
        if (names_folder(flag)) files.library_folders.push_back(flag.substr(2));
      }
      std::erase_if(options_, names_folder);
    }
    const bool is_aligned = assumes_alignment(files);
    StoredSpec stored = finish(std::move(files), layout, is_aligned);
    stored.document["kernel"]["include_dirs"] = stored.files.include_folders;
    return stored;
  }

  // `layout` knows the path of each file's copy.
  StoredSpec finish(SourceFiles files, const auto& layout, bool is_aligned) {
    for (const auto& [pointer, path] : paths_) document_[Json::json_pointer(pointer)] = layout.relative(path);
    for (std::string& flag : options_) {
      if (const std::string path = forced_file(flag, folder_); !path.empty())
        flag = fmt::format("{}{}{}", kForcedIncludeFlag, kUserFolder, layout.relative(path));
    }
    Json& kernel = document_["kernel"];
    kernel.erase("include_dirs");
    kernel["options"] = options_;
    // Op ids fix the word for a source whose name decides its language, so one that overrules its name has
    // another.
    const bool overrules_name = spec_.kernel.source.ends_with(".c") && kernel["language"].is_string() &&
                                ascii_lower(kernel["language"].get<std::string>()) != "c";
    kernel["language"] = spec_.launches() ? spec_.device : overrules_name ? "cpp" : "c++";
    if (!spec_.launches() && !kernel.contains("alignment") && is_aligned)
      kernel["alignment"] = kWidestVectorBytes;
    return {std::move(document_), std::move(files)};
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
  KernelSpec spec_;  // its sources' paths become absolute
  const std::string folder_;
  std::vector<std::string> include_folders_, last_resorts_, options_;
  std::vector<std::pair<const char*, std::string>> paths_;  // by their places in the document
  std::vector<std::string> forced_by_command_;              // the builder passes these flags on itself
};

// A spec that holds its own sources is made by a program, whose data files may go as soon as it has called.
void keep_data_files(Json& document, const std::string& path, const Settings& settings) {
  for (const char* pointer : kDataHolders) {
    if (!document.contains(Json::json_pointer(pointer))) continue;
    for (Json& tensor : document[Json::json_pointer(pointer)]) {
      if (!tensor.is_object() || !tensor.contains("file") || !tensor["file"].is_string()) continue;
      const std::string file = join_path(folder_of_spec(path), tensor["file"].get<std::string>());
      const std::string checksum = data_file_checksum(file);
      tensor["file"] = Memo(settings.store, "samples", checksum)
                           .keep_file(read_pinned_file(file, checksum))
                           .value_or(file);
    }
  }
}

}  // namespace

StoredSpec gather_spec(Json document, const std::string& path, const Settings& settings) {
  if (!document.contains("files"))
    return SpecGatherer(std::move(document), folder_of_spec(path), settings.compile_options).gather(settings);
  const ScratchFolder folder;
  for (const auto& [name, text] : document["files"].items()) {
    const std::string inside = join_path(folder.path(), name);
    if (!document["files"].is_object() || !text.is_string() ||
        !inside.starts_with(join_path(folder.path(), "") + "/"))
      bad_input("'files' must give the text of each file by a relative path");
    write_build_file(inside, text.get<std::string>());
  }
  document.erase("files");
  keep_data_files(document, path, settings);
  return SpecGatherer(std::move(document), real_folder(folder.path()), settings.compile_options)
      .gather(settings);
}

}  // namespace autotune::driver

// Finds the headers that a user's sources can read, with Clang's own preprocessor and search.
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Lex/DependencyDirectivesScanner.h>
#include <clang/Lex/HeaderSearch.h>
#include <clang/Lex/Preprocessor.h>
#include <llvm/Support/VirtualFileSystem.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <map>
#include <set>

#include "driver/core/folders.h"
#include "driver/core/message.h"
#include "driver/spec/source_files.h"
#include "driver/workers/clang/invocation.h"
#include "runtime/base/hash.h"

namespace autotune::driver {
namespace {

namespace directives = clang::dependency_directives_scan;
using clang::FileEntryRef;
using clang::OptionalFileEntryRef;
using llvm::StringRef;

constexpr std::size_t kMostPasses = 256;  // over one unit
// Clang searches it unasked, but it holds what users install.
constexpr StringRef kLocalHeaders = "/usr/local/include";

std::string absolute_path(StringRef path) { return std::filesystem::absolute(path.str()); }

class MissRecorder : public llvm::vfs::ProxyFileSystem {
 public:
  MissRecorder() : ProxyFileSystem(llvm::vfs::getRealFileSystem()) {}

  llvm::ErrorOr<llvm::vfs::Status> status(const llvm::Twine& path) override {
    return recorded(path, ProxyFileSystem::status(path));
  }
  llvm::ErrorOr<std::unique_ptr<llvm::vfs::File>> openFileForRead(const llvm::Twine& path) override {
    return recorded(path, ProxyFileSystem::openFileForRead(path));
  }
  const std::set<std::string>& misses() const { return misses_; }

 private:
  template <typename Result>
  Result recorded(const llvm::Twine& path, Result result) {
    if (!result && !path.str().empty()) misses_.insert(absolute_path(path.str()));
    return result;
  }

  std::set<std::string> misses_;
};

// The headers that a file names in any branch but one that a plain 0 or 1 rules out, since a knob or another
// target may take any of the others.
SourceScan includes_in_any_branch(StringRef text) {
  llvm::SmallVector<directives::Token> tokens;
  llvm::SmallVector<directives::Directive> found;
  if (clang::scanSourceForDependencyDirectives(text, tokens, found)) return scan_source(text);
  struct Conditional {
    bool is_ruled_out = false;
    bool is_settled = false;  // one of its branches so far is always taken
  };
  std::vector<Conditional> open;
  std::string live;
  for (const directives::Directive& directive : found) {
    std::string line;
    for (const directives::Token& token : directive.Tokens) line += text.substr(token.Offset, token.Length);
    line = StringRef(line).rtrim();
    switch (directive.Kind) {
      case directives::pp_if:
      case directives::pp_ifdef:
      case directives::pp_ifndef:
        open.emplace_back();
        [[fallthrough]];
      case directives::pp_elif:
      case directives::pp_elifdef:
      case directives::pp_elifndef:
      case directives::pp_else:
        if (open.empty()) break;
        open.back().is_ruled_out = open.back().is_settled || line == "#if0" || line == "#elif0";
        open.back().is_settled |= line == "#if1" || line == "#elif1";
        break;
      case directives::pp_endif:
        if (!open.empty()) open.pop_back();
        break;
      default:
        break;
    }
    if (directive.Tokens.empty() || std::ranges::any_of(open, &Conditional::is_ruled_out)) continue;
    live += text.slice(directive.Tokens.front().Offset, directive.Tokens.back().getEnd()).str() + "\n";
  }
  return scan_source(live);
}

class FunctionAction : public clang::PreprocessorFrontendAction {
 public:
  explicit FunctionAction(std::function<void(clang::Preprocessor&)> body) : body_(std::move(body)) {}

 protected:
  void ExecuteAction() override { body_(getCompilerInstance().getPreprocessor()); }

 private:
  std::function<void(clang::Preprocessor&)> body_;
};

std::vector<std::string> search_folders(clang::Preprocessor& preprocessor) {
  std::vector<std::string> folders;
  for (const clang::DirectoryLookup& lookup : preprocessor.getHeaderSearchInfo().search_dir_range())
    folders.push_back(absolute_path(lookup.getName()));
  return folders;
}

class UnitReader {
 public:
  UnitReader(const ReadJob& job, const ReadUnit& unit, Reads& reads)
      : job_(job), unit_(unit), reads_(reads) {}

  void read() {
    preprocess(unit_.system_flags, "", [&](clang::Preprocessor& preprocessor) {
      for (const std::string& folder : search_folders(preprocessor)) {
        if (folder != kLocalHeaders) system_folders_.insert(real_path(folder));
      }
    });
    const std::set<std::string> of_toolchain = files_->misses();
    // A choice has a value for each knob, and then the target. Those that differ least come first.
    std::deque<Choice> waiting = {Choice(job_.knobs.size() + 1)};
    std::set<Choice> tried = {waiting.front()};
    for (; !waiting.empty(); waiting.pop_front()) {
      read_with(waiting.front());
      if (!has_computed_include_) break;
      for (const Choice& next : neighbours(waiting.front())) {
        if (tried.contains(next)) continue;
        if (tried.size() == kMostPasses) {
          reads_.is_complete = false;
          break;
        }
        waiting.push_back(*tried.insert(next).first);
      }
    }
    for (const std::string& path : files_->misses()) {
      if (!StringRef(path).starts_with(job_.scratch_folder) && !of_toolchain.contains(path) &&
          !is_in_system_folder(path))
        reads_.absent.push_back(path);
    }
  }

 private:
  using Choice = std::vector<std::size_t>;

  // What a file passes on to those that it finds beside it.
  struct Lineage {
    std::string origin;
    bool is_system = false;
    bool is_in_place = false;
  };

  class Listener : public clang::PPCallbacks {
   public:
    explicit Listener(UnitReader& reader) : reader_(reader) {}

    void InclusionDirective(clang::SourceLocation place, const clang::Token&, StringRef name, bool is_angled,
                            clang::CharSourceRange, OptionalFileEntryRef file, StringRef, StringRef,
                            const clang::Module*, bool, clang::SrcMgr::CharacteristicKind) override {
      reader_.add(reader_.file_at(place), name, is_angled, file);
    }
    void HasInclude(clang::SourceLocation place, StringRef name, bool is_angled, OptionalFileEntryRef file,
                    clang::SrcMgr::CharacteristicKind) override {
      reader_.add(reader_.file_at(place), name, is_angled, file);
    }
    void EmbedDirective(clang::SourceLocation place, StringRef name, bool is_angled,
                        OptionalFileEntryRef file, const clang::LexEmbedParametersResult&) override {
      reader_.add(reader_.file_at(place), name, is_angled, file, true);
    }
    void MacroExpands(const clang::Token& name, const clang::MacroDefinition&, clang::SourceRange,
                      const clang::MacroArgs*) override {
      reader_.expanded_.insert(name.getIdentifierInfo()->getName());
    }

   private:
    UnitReader& reader_;
  };

  bool preprocess(std::vector<std::string> flags, const std::string& text,
                  const std::function<void(clang::Preprocessor&)>& body) {
    write_build_file(main_file(), text);
    flags.insert(flags.end(), {"-fsyntax-only", "-ferror-limit=0", main_file()});
    bool has_run = false;
    clang::IgnoringDiagConsumer ignored;
    auto action = std::make_unique<FunctionAction>([&](clang::Preprocessor& preprocessor) {
      has_run = true;
      body(preprocessor);
    });
    run_clang(flags, std::move(action), ignored, files_.get());
    return has_run;
  }

  std::string main_file() const { return job_.scratch_folder + "/reads.cpp"; }

  void read_with(const Choice& choice) {
    std::string text;
    for (std::size_t k = 0; k < job_.knobs.size(); ++k)
      text += "#define " + job_.knobs[k].name + " " + job_.knobs[k].values[choice[k]] + "\n";
    for (const std::string& source : unit_.sources) text += "#include \"" + source + "\"\n";
    std::vector<std::string> flags = unit_.flags;
    flags.insert(flags.begin(), unit_.targets[choice.back()]);
    expanded_.clear();
    reads_.is_complete &= preprocess(flags, text, [&](clang::Preprocessor& preprocessor) {
      preprocessor_ = &preprocessor;
      folders_ = search_folders(preprocessor);
      for (const std::string& folder : folders_) {
        if (!is_system_folder(folder) && !llvm::is_contained(reads_.folders, folder))
          reads_.folders.push_back(folder);
      }
      preprocessor.addPPCallbacks(std::make_unique<Listener>(*this));
      preprocessor.SetSuppressIncludeNotFoundError(true);
      preprocessor.SetMacroExpansionOnlyInDirectives();
      preprocessor.IgnorePragmas();
      preprocessor.EnterMainSourceFile();
      preprocessor.LexTokensUntilEOF();
      follow_other_branches();
    });
  }

  // Only a knob that a directive has used can change which files are read.
  std::vector<Choice> neighbours(const Choice& choice) const {
    std::vector<std::size_t> counts;
    counts.reserve(choice.size());
    for (const KnobMacro& knob : job_.knobs)
      counts.push_back(expanded_.contains(knob.name) ? knob.values.size() : 0);
    counts.push_back(unit_.targets.size());
    std::vector<Choice> found;
    for (std::size_t value = 0; value < std::min(std::ranges::max(counts), kMostPasses + 1); ++value) {
      for (std::size_t k = 0; k < counts.size(); ++k) {
        if (value < counts[k]) found.emplace_back(choice)[k] = value;
      }
    }
    return found;
  }

  void follow_other_branches() {
    while (!unfollowed_.empty()) {
      const FileEntryRef file = unfollowed_.back().first;
      const SourceScan scan = std::move(unfollowed_.back().second);
      unfollowed_.pop_back();
      has_computed_include_ |= scan.has_computed_include;
      const std::pair<OptionalFileEntryRef, clang::DirectoryEntryRef> includer(file, file.getDir());
      for (const SourceScan::Include& include : scan.includes) {
        add(file, include.name, !include.is_quoted,
            preprocessor_->getHeaderSearchInfo().LookupFile(include.name, {}, !include.is_quoted, nullptr,
                                                            nullptr, includer, nullptr, nullptr, nullptr,
                                                            nullptr, nullptr, nullptr));
      }
    }
  }

  // Nothing for our own file, and for the command line.
  OptionalFileEntryRef file_at(clang::SourceLocation place) const {
    const clang::SourceManager& sources = preprocessor_->getSourceManager();
    const clang::FileID id = sources.getFileID(sources.getExpansionLoc(place));
    return id == sources.getMainFileID() ? std::nullopt : sources.getFileEntryRefForID(id);
  }

  void add(OptionalFileEntryRef includer, StringRef name, bool is_angled, OptionalFileEntryRef file,
           bool is_data = false) {
    if (!file) return;
    const std::string path = absolute_path(file->getNameAsRequested());
    Inclusion found{.name = name.str(), .is_data = is_data, .file = {path}};
    StringRef folder = path;
    const bool is_relative = folder.consume_back("/" + found.name);
    Lineage lineage;
    if (is_relative && !is_angled && includer && folder == absolute_path(includer->getDir().getName())) {
      lineage = lineages_[absolute_path(includer->getName())];
    } else if (is_relative && llvm::is_contained(folders_, folder)) {
      lineage = {folder.str(), is_system_folder(folder.str())};
      found.is_searched = true;
    } else {
      lineage.is_in_place = includer || !llvm::is_contained(job_.roots, path);
      lineage.is_system = lineage.is_in_place && is_in_system_folder(path);
    }
    Lineage& known = lineages_.try_emplace(path, lineage).first->second;
    if (lineage.is_system) return;
    known = lineage;
    found.folder = is_relative ? folder.str() : parent_folder(path);
    if (!is_relative) found.name = llvm::sys::path::filename(path);
    found.origin = lineage.origin;
    found.is_in_place = lineage.is_in_place;
    record(std::move(found), *file);
  }

  void record(Inclusion found, FileEntryRef file) {
    // By the real folder, or headers that name each other through .. would never end.
    if (!recorded_.emplace(real_path(found.folder), found.name, found.is_searched, found.is_in_place).second)
      return;
    const auto buffer = preprocessor_->getFileManager().getBufferForFile(file);
    if (!buffer) return;
    const StringRef text = (*buffer)->getBuffer();
    found.file.checksum = hash_text(text);
    if (!found.is_data) unfollowed_.emplace_back(file, includes_in_any_branch(text));
    reads_.inclusions.push_back(std::move(found));
  }

  const std::string& real_path(const std::string& folder) {
    const auto [entry, is_new] = real_paths_.try_emplace(folder);
    if (is_new) entry->second = real_folder(folder);
    return entry->second;
  }
  bool is_system_folder(const std::string& folder) { return system_folders_.contains(real_path(folder)); }
  // Unless it is in a folder of the user's below that one.
  bool is_in_system_folder(const std::string& path) {
    for (std::string folder = parent_folder(path); folder != "/"; folder = parent_folder(folder)) {
      if (is_system_folder(folder)) return true;
      if (llvm::is_contained(reads_.folders, folder)) break;
    }
    return false;
  }

  const ReadJob& job_;
  const ReadUnit& unit_;
  Reads& reads_;
  llvm::IntrusiveRefCntPtr<MissRecorder> files_ = llvm::makeIntrusiveRefCnt<MissRecorder>();
  std::set<std::string> system_folders_;
  std::map<std::string, std::string> real_paths_;
  std::map<std::string, Lineage> lineages_;
  std::set<std::tuple<std::string, std::string, bool, bool>> recorded_;
  bool has_computed_include_ = false;

  // Of the pass that is running.
  clang::Preprocessor* preprocessor_ = nullptr;
  std::vector<std::string> folders_;
  llvm::StringSet<> expanded_;
  std::vector<std::pair<FileEntryRef, SourceScan>> unfollowed_;
};

}  // namespace

void find_headers(const ReadJob& job, Reads& reads) {
  for (const ReadUnit& unit : job.units) UnitReader(job, unit, reads).read();
  std::set<std::string> seen;
  std::erase_if(reads.inclusions, [&](const Inclusion& one) { return !seen.insert(encode(one)).second; });
  std::erase_if(reads.absent, [&](const std::string& path) { return !seen.insert(path).second; });
}

}  // namespace autotune::driver

// Turns configs of one op into libraries.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver/core/folders.h"
#include "driver/core/settings.h"
#include "driver/op/op.h"
#include "driver/toolchain/compilers.h"
#include "runtime/store/manifest.h"
#include "tuner/space/problem.h"

namespace autotune::driver {

struct Library {
  tuner::Verdict verdict;
  std::string path;  // valid while the builder lives
  tuner::Resources resources;
};

// Which of an op's sources to build.
enum class BuildPart { All, Host, Device };

// Making one is cheap: the generator, the temporary folder and the compilers come on first use. The op must
// outlive it.
class Builder {
 public:
  // `source`, if given, is built in place of the op's own.
  Builder(const Op& op, Settings settings, std::unique_ptr<KernelSource> source = nullptr);
  ~Builder();

  const Op& op() const { return op_; }
  const Settings& settings() const { return settings_; }  // with `threads` filled in
  const Target& target() const { return target_; }
  // The op id with everything else that decides the code or its speed.
  const std::string& build_id() const { return build_id_; }

  const KernelSource& source();
  tuner::Space space(const SymbolValues& sizes);
  // How the libraries that ship are built. Those of an op with run-time sizes keep their tiling at run time
  // too, so that its buckets share them, and so do those with products.
  codegen::TilingMode shipped_mode() const;
  codegen::GeneratorOptions generator_options() const;

  // Lets a compiler load while the caller does something else.
  void warm_up() { compilers(); }

  // One library for each config. Sources that were seen before are not compiled again.
  std::vector<Library> build(std::span<const tuner::Config> configs, codegen::TilingMode mode);
  // The same for sources that do not come from the op.
  std::vector<Library> build(std::span<const codegen::Sources> sources,
                             const std::vector<std::string>& flags);

  // The build of these libraries of its own, as a manifest has it. Its CPU features are the target's, and any
  // that options, attributes or archives have added.
  StoredBuild describe_build(std::span<const std::string> libraries) const;

  // One side alone: a shared library that leaves the other side's symbols undefined, or a device compiler's
  // own image.
  Library build_part(const tuner::Config& config, codegen::TilingMode mode, BuildPart part);

  // Writes a build folder that stands alone under `output_path`, and returns its path. Its name holds a hash
  // of its contents, so that ops with one identifier never share files.
  std::string keep_folder(const tuner::Config& config, codegen::TilingMode mode,
                          BuildPart part = BuildPart::All);

  const std::string& scratch_folder();

 private:
  struct Compilers {
    CompilerPool host;
    std::string include_folder;
    std::unique_ptr<CompilerPool> device;  // null without a device compiler
  };

  static std::string hash_of_build(const codegen::Sources& sources, const std::vector<std::string>& flags);

  Compilers& compilers();
  codegen::Sources sources_of(const tuner::Config& config, codegen::TilingMode mode, BuildPart part);
  CompileJob write_job(const std::string& hash, const codegen::Sources& sources,
                       const std::vector<std::string>& flags);
  tuner::Verdict failure(const std::string& hash, const std::string& diagnostics);
  // Compiles each job's last unit with the device compiler, and then the job with that unit's image in its
  // place.
  std::vector<CompileResult> compile_in_two_steps(std::vector<CompileJob> jobs,
                                                  std::span<const codegen::Sources* const> sources);
  std::vector<std::string> added_features(const CompiledFeatures& compiled, const CompileJob& job);
  std::vector<std::string> write_sources(const std::string& folder, const codegen::Sources& sources) const;
  std::vector<std::string> host_flags(const codegen::Sources& sources, const std::vector<std::string>& own,
                                      const std::string& include_folder);
  std::vector<std::string> device_flags(const codegen::Sources& sources, const std::string& include_folder);
  std::vector<std::string> include_flags(const std::string& include_folder);
  std::string write_includes(const std::string& folder);

  const Op& op_;
  Settings settings_;
  Target target_;
  CompilerInfo compiler_;
  std::string build_id_;
  std::unique_ptr<KernelSource> source_;
  std::unique_ptr<ScratchFolder> scratch_;
  std::unique_ptr<Compilers> compilers_;      // after the folder, so that it stops first
  std::map<std::string, Library> libraries_;  // by the hash of their sources
  std::map<std::string, std::vector<std::string>> added_features_;  // by a library's path
};

}  // namespace autotune::driver

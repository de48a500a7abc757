// Turns configs of one op into libraries.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver/jit/compilers.h"
#include "driver/jit/folders.h"
#include "driver/op/op.h"
#include "driver/settings.h"
#include "tuner/problem.h"

namespace autotune::driver {

struct Library {
  tuner::Verdict verdict;
  std::string path;  // valid while the builder lives
  tuner::Resources resources;
};

// Which of an op's sources to build.
enum class BuildStage { All, Host, Device };

// Making one is cheap: the generator, the temporary folder and the compilers come on first use. The op must
// outlive it.
class Builder {
 public:
  Builder(const Op& op, Settings settings);
  ~Builder();

  const Op& op() const { return op_; }
  const Settings& settings() const { return settings_; }  // with `threads` filled in
  const Target& target() const { return target_; }
  // The op id with everything else that decides the code or its speed.
  const std::string& build_id() const { return build_id_; }

  tuner::Space space(const SymbolValues& sizes);

  // Lets a compiler load while the caller does something else.
  void warm_up() { toolchain(); }

  // One library for each config. Sources that were seen before are not compiled again.
  std::vector<Library> build(std::span<const tuner::Config> configs, codegen::TilingMode mode);
  // The same for sources that do not come from the op.
  std::vector<Library> build(std::span<const codegen::Sources> sources,
                             const std::vector<std::string>& flags);

  // The CPU features that a machine needs for these libraries of its own: the target's, and any that options,
  // attributes or archives have added. Sorted.
  std::vector<std::string> features_needed(std::span<const std::string> libraries) const;

  // One side alone: a shared library that leaves the other side's symbols undefined, or a CUDA kernel's
  // CUBIN.
  Library build_stage(const tuner::Config& config, codegen::TilingMode mode, BuildStage stage);

  // Writes a build folder that stands alone under `output_path`, and returns its path. Its name holds a hash
  // of its contents, so that ops with one identifier never share files.
  std::string keep_folder(const tuner::Config& config, codegen::TilingMode mode,
                          BuildStage stage = BuildStage::All);

  const std::string& scratch_folder();

 private:
  struct Toolchain {
    CompilerPool compilers;
    std::string include_folder;
    std::unique_ptr<CompilerPool> device_compilers;
  };

  static std::string hash_of_build(const codegen::Sources& sources, const std::vector<std::string>& flags);

  const KernelSource& source();
  Toolchain& toolchain();
  codegen::Sources sources_of(const tuner::Config& config, codegen::TilingMode mode, BuildStage stage);
  CompileJob write_job(const std::string& hash, const codegen::Sources& sources,
                       const std::vector<std::string>& flags);
  tuner::Verdict failure(const std::string& hash, const std::string& diagnostics);
  // Compiles each job's last unit with NVRTC, and then the job with that unit's image in its place.
  std::vector<CompileResult> compile_for_cuda(std::vector<CompileJob> jobs);
  std::vector<std::string> added_features(const CompiledFeatures& compiled, const CompileJob& job);
  std::vector<std::string> own_options() const;
  std::vector<std::string> host_flags(const std::vector<std::string>& own, const std::string& include_folder);
  std::vector<std::string> device_flags(const std::string& include_folder);
  std::vector<std::string> include_flags(const std::string& include_folder);
  std::string write_includes(const std::string& folder);

  const Op& op_;
  Settings settings_;
  Target target_;
  CompilerInfo compiler_;
  std::string build_id_;
  std::unique_ptr<KernelSource> source_;
  std::unique_ptr<ScratchFolder> scratch_;
  std::unique_ptr<Toolchain> toolchain_;      // after the folder, so that it stops first
  std::map<std::string, Library> libraries_;  // by the hash of their sources
  std::map<std::string, std::vector<std::string>> added_features_;  // by a library's path
};

}  // namespace autotune::driver

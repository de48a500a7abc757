// What the pipeline needs of an op, whatever it was read from.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/emit/generator.h"
#include "codegen/reference/interpreter.h"
#include "driver/toolchain/target.h"
#include "runtime/store/naming.h"
#include "tuner/space/space.h"

namespace autotune::driver {

class Builder;
class Oracle;

// Files that the user wrote, which an op's sources include. Paths are relative to the include folder.
struct UserFiles {
  std::map<std::string, std::string> texts;
  std::vector<std::string> include_folders;
  std::vector<std::string> link_flags;
};

// An op's knobs and sources, for one target.
class KernelSource {
 public:
  virtual ~KernelSource() = default;

  virtual tuner::Space space(const SymbolValues& sizes) const = 0;
  // Throws WorkFailed for a config that cannot be built, which costs only that candidate.
  virtual codegen::Sources sources(const tuner::Config& config, codegen::TilingMode mode) const = 0;
  virtual std::vector<std::string> compiler_flags() const = 0;
  // Whether the host and device sources may be compiled as one file, which is quicker.
  virtual bool can_join_sources() const { return false; }
  // For a device compiler. None are the generator's usual ones.
  virtual std::vector<std::string> device_flags() const { return {}; }
  // Those of the user's compile options that its builds get.
  virtual std::vector<std::string> own_options(std::vector<std::string> options) const { return options; }
  // What its sources are printed from; empty if they are not generated.
  virtual std::string stages_text(const tuner::Config& /*config*/) const { return {}; }
  // What a knob's value does, as a phrase; empty if there is no more to say than those two.
  virtual std::string in_words(const std::string& /*knob*/, const tuner::Value& /*value*/) const {
    return {};
  }
  // Whether it may choose instructions that the target lacks.
  virtual bool may_pass_target() const { return false; }
  // Null for generated code, which includes only the prelude and needs no C++ library.
  virtual const UserFiles* user_files() const { return nullptr; }
};

// The least that one call must do.
struct Work {
  std::vector<std::int64_t> bytes;  // read from each input, then written to each output
  double product_flops = 0;         // of matrix products; other arithmetic is not counted
};

// Of a config whose spec has an objective.
struct Assessment {
  std::optional<double> cost;  // the less the better; the time stands in if there is none
  std::string broken_limit;
};

// A config, and the sizes that it is for.
struct SizedConfig {
  std::vector<std::int64_t> low, high;
  tuner::Config config;
};

class Op {
 public:
  struct Info {
    std::string name;        // raw text
    std::string identifier;  // the name in C, and in files
    std::string id;          // what is computed; no name is a part of it
    std::string family;      // equal for ops that differ only in sizes
    Signature signature;
    // The values of the last inputs, which ship with the op and which callers do not pass.
    std::vector<std::shared_ptr<const Tensor>> values;

    // The rest is for a kernel that the user wrote.
    std::string device;     // the only one that it runs on
    std::string reference;  // what judges it: "entry", "graph", "outputs", "verifier" or "default"
    std::optional<double> budget_seconds;  // these hold unless the caller sets either
    std::optional<int> trials;
    std::vector<std::string> reported;         // outputs that are measurements
    std::vector<std::string> measures_needed;  // of the machine's, by its objective
    std::vector<std::string> compiler_options;
    bool has_limits = false;  // on what it measures

    bool is_users_kernel() const { return !reference.empty(); }
  };

  explicit Op(Info info) : info_(std::move(info)) {}
  virtual ~Op() = default;

  const Info& info() const { return info_; }
  const Signature& signature() const { return info_.signature; }
  // Where its name came from. By default that is no file.
  const Naming& naming() const { return naming_; }
  void set_naming(Naming naming) { naming_ = std::move(naming); }
  // Gives it the name outright.
  void rename(const std::string& name);

  virtual std::unique_ptr<KernelSource> kernel_source(const Target& target,
                                                      const codegen::GeneratorOptions& options) const = 0;
  // Dense, one for each input.
  virtual std::vector<Tensor> sample_inputs(const SymbolValues& sizes, std::uint64_t seed) const = 0;
  virtual std::vector<codegen::Expected> expected(const SymbolValues& sizes,
                                                  std::span<const Tensor> inputs) const = 0;
  // What its kernels are verified on: by default, the two above. `builder` is its own, and must outlive it.
  virtual std::unique_ptr<Oracle> oracle(Builder& builder, const SymbolValues& sizes) const;
  virtual Work work(const SymbolValues& sizes) const = 0;

  // `measured` has the time in milliseconds, and whatever else there is.
  virtual Assessment assess(const tuner::Config& /*config*/, const SymbolValues& /*sizes*/,
                            const tuner::Resources& /*measured*/) const {
    return {};
  }
  // C that gives these configs to the user's own build. Empty for an op whose source is not theirs.
  virtual std::string header(std::span<const SizedConfig> /*buckets*/) const { return {}; }
  // The op as a manifest holds it.
  virtual std::string stored_source() const = 0;
  // Null for an op that is not a graph.
  virtual const codegen::Graph* graph() const { return nullptr; }

 private:
  Info info_;
  Naming naming_;
};

std::unique_ptr<Op> make_graph_op(codegen::Graph graph);

}  // namespace autotune::driver

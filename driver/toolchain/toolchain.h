// All that differs from one kind of device to another in making a kernel: its generator, flags and limits.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/emit/generator.h"
#include "driver/toolchain/compile_job.h"
#include "tuner/space/problem.h"

namespace autotune::driver {

using Flags = std::vector<std::string>;

// The work that a floor must do: it moves an op's bytes, and computes nothing.
struct FloorWork {
  std::vector<std::int64_t> bytes;  // to read from each input, then to write to each output
  std::size_t input_count = 0;
  std::size_t symbol_count = 0;
  std::int64_t product_flops = 0;
  int threads = 1;

  // Each tensor's bytes in pieces of this size, rounded up into its guard zone.
  std::vector<std::int64_t> vectors(int vector_bytes) const;
};

struct FloorSources {
  codegen::Sources sources;
  Flags flags;
  std::vector<std::pair<std::string, tuner::Config>> loops;  // each with its description
  std::optional<tuner::Config> peak;                         // does the products' multiply-adds, on registers
};

// Each is for one target.
class Toolchain {
 public:
  struct Traits {
    std::string_view kernel_suffix = "cpp";
    Flags host_flags;
    // Compiles the kernel into an image, which the host source then holds. Empty if the host's compiler does.
    std::string_view device_compiler;
    std::string_view device_part_suffix = "so";  // of the kernel, built alone
    bool has_floor = true;
    std::string foreign_triple;  // of the host code, unless that is for this machine's architecture
    // Starts a run worker of that architecture in an emulator, whose results count, but not its times.
    std::string emulated_worker;
  };

  explicit Toolchain(Traits traits) : traits(std::move(traits)) {}
  virtual ~Toolchain() = default;

  // Throws Unavailable, naming what this machine lacks.
  virtual void require_runnable() const = 0;
  virtual std::unique_ptr<codegen::Generator> generator(const codegen::Graph& graph,
                                                        codegen::GeneratorOptions options) const = 0;
  virtual FloorSources floor(const FloorWork& work) const = 0;

  // The rest is about the device compiler.

  // The narrower target that a user's options call for, if any. Throws BadInput if they rule this one out.
  virtual std::optional<std::string> target_asked_by(const Flags& /*options*/) const { return std::nullopt; }
  // Throws Unavailable if it is missing, or lacks the target.
  virtual void require_device_compiler() const {}
  // Changes when it does. Empty if it is missing.
  virtual std::string device_compiler_identity() const { return {}; }
  // `own` are the source's, and none for a generated one. `options` are the user's.
  virtual Flags device_flags(const Flags& /*includes*/, const Flags& /*own*/,
                             const Flags& /*options*/) const {
    return {};
  }
  // What its report says that the kernels need.
  virtual tuner::Resources inspect(std::string_view /*report*/,
                                   std::span<const codegen::DeviceKernel> /*kernels*/) const {
    return {};
  }
  // Why the device could not launch kernels that need so much. Empty if it could.
  virtual std::string exceeded_limit(const tuner::Resources& /*resources*/) const { return {}; }

  const Traits traits;
};

}  // namespace autotune::driver

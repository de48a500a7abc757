// The device that code is built for, by the name that the user gives it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "driver/toolchain/toolchain.h"

namespace autotune::driver {

struct Target {
  std::string name;    // "cpu", "cpu:x86-64-v3", "cuda:sm_90"
  std::string device;  // a DeviceKind's name
  std::string architecture;
  std::vector<std::string> features;  // all that the host code may use, sorted
  std::string model;                  // of this machine's device of the kind; empty if it has none
  std::shared_ptr<const Toolchain> toolchain;

  // Otherwise the host only launches, on one thread.
  bool is_host() const { return device == "cpu"; }
};

// One line of `autotune doctor`.
struct Diagnosis {
  std::string topic;
  bool ok = true;
  std::string detail;
  std::string remedy;
  bool required = true;
};

// The targets whose names are `device`, or start with it and a colon.
struct TargetKind {
  std::string_view device;
  std::string_view language;  // of its kernels
  std::string_view examples;
  // The name is in lower case, with dashes for underscores. Throws as parse_target().
  Target (*parse)(const std::string& name);
  std::vector<Diagnosis> (*diagnose)();
  // Runs Toolchain::Traits::device_compiler, inside a worker. Null if there is none.
  CompileResult (*compile_device_code)(const CompileJob& job) = nullptr;
};

std::span<const TargetKind* const> target_kinds();
// Throws BadInput.
const TargetKind& target_kind(std::string_view name);
[[noreturn]] void refuse_target(std::string_view name);

// An empty name is this machine's CPU. Throws BadInput for an unknown name, and Unavailable for an
// accelerator's bare name on a machine that has none.
Target parse_target(std::string_view name);

// Throws Unavailable, naming what this machine lacks.
inline void require_runnable(const Target& target) { target.toolchain->require_runnable(); }
bool runs_here(const Target& target);

// The same for work that needs a kernel's results and not its time, which an emulator can give.
inline bool is_emulated(const Target& target) { return !target.toolchain->traits.emulated_worker.empty(); }
inline bool gives_results_here(const Target& target) { return is_emulated(target) || runs_here(target); }
inline void require_results(const Target& target) {
  if (!is_emulated(target)) require_runnable(target);
}

// For picking among builds, where an accelerator's bare name stands for all of its kind and needs none here.
std::string target_pattern(std::string_view name);
bool matches_target(std::string_view pattern, std::string_view target);

}  // namespace autotune::driver

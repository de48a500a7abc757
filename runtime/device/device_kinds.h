// The kinds of device that kernels are built for, by the names that manifests give them.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/store/manifest.h"

namespace autotune {

// `ordinal` picks one of the machine's devices of the kind. The functions throw Unavailable if there is none.
struct DeviceKind {
  std::string_view name;  // "cpu"
  int dlpack_type;
  std::string_view noun;  // "the CPU"
  std::shared_ptr<const Device> (*open)(int ordinal);
  // The best target for it that does not depend on the machine that tunes.
  std::string (*portable_target)(int ordinal);
  // Leaves the builds that it can run, best first, with a note on each other.
  void (*keep_runnable)(std::vector<Manifest>& builds, int ordinal, std::vector<std::string>& notes);
  // Throws Unavailable if its driver could not load the device code in a library's bytes.
  void (*require_loadable)(std::string_view library, int ordinal) = [](std::string_view, int) {};
};

extern const DeviceKind kHostKind;

// Throws Unavailable for a name that this release does not know.
const DeviceKind& device_kind(std::string_view name);
// Null for a type that no kernel runs on.
const DeviceKind* find_device_kind(int dlpack_type);

}  // namespace autotune

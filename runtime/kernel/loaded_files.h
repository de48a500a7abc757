// A loaded kernel as the files of a store, whatever has become of the one that it came from.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/kernel/kernel.h"

namespace autotune {

// Paths are from a store's root.
struct LoadedFiles {
  std::map<std::string, std::string> contents;  // of what serves now, with no op's source
  std::vector<std::string> withdrawals;         // a store that has any of these has found the kernel wrong
};

LoadedFiles loaded_files(const Kernel& kernel);

}  // namespace autotune

// Loads kernel libraries from this process's own copy of their bytes, so that nothing which happens to a
// store's files can touch code that is running.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/load/library.h"

namespace autotune {

struct PrivateLibrary {
  std::shared_ptr<const KernelLibrary> library;
  std::string_view bytes;  // they last as long as the library
};

// `bytes` were read from `path`. While that is loaded, the same path and bytes give the same library. A
// system that lets no code run from memory gets the file itself. Throws WorkFailed.
PrivateLibrary load_private_library(const std::string& path, std::string bytes);

}  // namespace autotune

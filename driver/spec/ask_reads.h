// Asks the Clang worker which files a spec's builds read, unless the store remembers.
#pragma once

#include <optional>

#include "driver/core/settings.h"
#include "driver/spec/reads.h"
#include "driver/spec/spec.h"

namespace autotune::driver {

// Paths are absolute.
struct ReadQuestion {
  KernelSpec spec;  // with all the options that its compiles get
  std::vector<std::string> include_folders;
  std::vector<std::string> last_resorts;  // searched after those, for a name in quotes
  std::vector<std::string> roots;
};

// Nothing if it takes Clang, and there is none. Throws WorkFailed if Clang dies.
std::optional<Reads> ask_reads(const ReadQuestion& question, const Settings& settings);

// The absolute folders that an environment variable such as CPATH lists.
std::vector<std::string> folders_in_variable(const char* name);

}  // namespace autotune::driver

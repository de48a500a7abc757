// Notices when other work takes the cores from a kernel that is being timed.
#pragma once

#include <map>
#include <string>

#include "runtime/system/core_wait.h"

namespace autotune::driver {

class CoreWatch {
 public:
  CoreWatch();

  // Whether this process's threads have waited for cores for much of the time since.
  bool were_lost() const;

 private:
  std::map<std::string, CoreTimes> threads_;
  std::int64_t start_ns_;
};

}  // namespace autotune::driver

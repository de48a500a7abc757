// The frames of a C or C++ caller.
#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/format.h>

#include <array>

#include "runtime/profile/profile.h"

namespace autotune::profile {
namespace {

// A frame is its file and offset, which addr2line reads, after its function where that is exported.
std::string native_stack() {
  std::array<void*, 32> frames{};
  std::string text;
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&native_stack), &own);
  const int count = backtrace(frames.data(), frames.size());
  for (int i = 0; i < count; ++i) {
    Dl_info found{};
    if (dladdr(frames[i], &found) == 0 || found.dli_fbase == own.dli_fbase) continue;
    text += fmt::format("{} {}+{:#x}\n", found.dli_sname != nullptr ? found.dli_sname : "?", found.dli_fname,
                        static_cast<char*>(frames[i]) - static_cast<char*>(found.dli_fbase));
  }
  return text;
}

}  // namespace

std::string (*stack_source)() = native_stack;

}  // namespace autotune::profile

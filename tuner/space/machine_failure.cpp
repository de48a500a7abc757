#include "tuner/space/machine_failure.h"

#include <algorithm>
#include <span>

namespace autotune::tuner {
namespace {

// No fault of a program's own raises these.
constexpr std::string_view kSignalsFromOutside[] = {"killed by signal 1 (", "killed by signal 2 (",
                                                    "killed by signal 9 (", "killed by signal 15 ("};
// The first four are how Clang and GCC speak of a child that was killed.
constexpr std::string_view kCompilersWants[] = {"unable to execute command: Killed",
                                                "unable to execute command: Terminated",
                                                "Killed signal terminated program",
                                                "Terminated signal terminated program",
                                                "No space left on device",
                                                "Disk quota exceeded",
                                                "Cannot allocate memory",
                                                "out of memory"};

}  // namespace

bool is_machines_failure(const Verdict& verdict) {
  const auto has_any = [&](std::span<const std::string_view> phrases) {
    return std::ranges::any_of(
        phrases, [&](std::string_view phrase) { return verdict.message.find(phrase) != std::string::npos; });
  };
  if (verdict.status == Status::Compile) return has_any(kSignalsFromOutside) || has_any(kCompilersWants);
  return verdict.status == Status::Crash && has_any(kSignalsFromOutside);
}

}  // namespace autotune::tuner

#include "runtime/system/core_wait.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <utility>

namespace autotune {

CoreTimes read_core_times(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::array<char, 96> text{};
  const bool has_text = read(file, text.data(), text.size() - 1) > 0;
  close(file);
  if (!has_text) return {};
  char* rest = nullptr;
  const std::int64_t running_ns = std::strtoll(text.data(), &rest, 10);
  return {running_ns, std::strtoll(rest, nullptr, 10)};
}

float waiting_share_since_last_asked() {
  thread_local CoreTimes last;
  const CoreTimes before = std::exchange(last, read_core_times());
  const auto waiting = static_cast<float>(last.waiting_ns - before.waiting_ns);
  const auto running = static_cast<float>(last.running_ns - before.running_ns);
  return waiting > 0 && running >= 0 ? waiting / (waiting + running) : 0;  // a fork starts the counts again
}

}  // namespace autotune

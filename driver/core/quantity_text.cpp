#include "driver/core/quantity_text.h"

#include <fmt/core.h>

#include <cmath>

#include "runtime/text/words.h"

namespace autotune::driver {

std::string time_text(double nanoseconds) {
  if (!std::isfinite(nanoseconds)) return "-";
  double value = nanoseconds;
  const char* unit = "ns";
  for (const char* larger : {"us", "ms", "s"}) {
    if (value < 999.5) break;
    value /= 1000;
    unit = larger;
  }
  return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, unit);
}

std::string bytes_text(std::int64_t bytes) {
  if (bytes < 100000) return count_text(bytes, "byte");
  return bytes < 1e9 ? fmt::format("{:.1f} MB", bytes / 1e6) : fmt::format("{:.2f} GB", bytes / 1e9);
}

}  // namespace autotune::driver

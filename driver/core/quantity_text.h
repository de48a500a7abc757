// Quantities as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace autotune::driver {

std::string time_text(double nanoseconds);   // "1.20 ms"
std::string bytes_text(std::int64_t bytes);  // "512 bytes", "12.6 MB"

}  // namespace autotune::driver

// Takes memory out of every cache.
#pragma once

#include <cstdint>

namespace autotune::driver {

// Does nothing for so many bytes that they would evict themselves, nor on a CPU without a quick way.
void evict(const void* data, std::int64_t bytes);

}  // namespace autotune::driver

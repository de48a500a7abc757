#include "driver/workers/evict.h"

#include "runtime/system/cpu.h"

namespace autotune::driver {

void evict([[maybe_unused]] const void* data, [[maybe_unused]] std::int64_t bytes) {
#ifdef __x86_64__
  constexpr std::int64_t kLineBytes = 64;
  static const bool can_flush = missing_cpu_features(std::vector<std::string>{"clflushopt"}).empty();
  if (!can_flush || bytes > host_cpu().l3_bytes) return;
  for (std::int64_t at = 0; at < bytes; at += kLineBytes)
    asm volatile("clflushopt %0" : : "m"(static_cast<const char*>(data)[at]));
  asm volatile("mfence" ::: "memory");
#endif
}

}  // namespace autotune::driver

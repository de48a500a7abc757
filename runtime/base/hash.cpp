#include "runtime/base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/base/error.h"

namespace autotune {

std::string hash_text(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.empty() ? "" : bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

bool is_hash(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Hasher& Hasher::add(std::string_view field) {
  digests_ += hash_text(field);
  return *this;
}

}  // namespace autotune

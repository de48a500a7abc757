// Content hashes. They name things on disk, so the function (XXH3, 128 bits) is frozen.
#pragma once

#include <string>
#include <string_view>

namespace autotune {

// 32 hex digits.
std::string hash_text(std::string_view bytes);

// Whether `text` looks like the result of hash_text, and so is safe as a file's name.
bool is_hash(std::string_view text);

// Hashes a list of fields. Their boundaries count: ("ab", "c") differs from ("a", "bc").
class Hasher {
 public:
  Hasher& add(std::string_view field);
  std::string hex() const { return hash_text(digests_); }

 private:
  std::string digests_;
};

}  // namespace autotune

// Random bits that are a function of a counter.
#pragma once

#include <cstdint>

namespace autotune::codegen::reference {

// SplitMix64's finaliser.
inline std::uint64_t scramble(std::uint64_t x) {
  x = (x + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace autotune::codegen::reference

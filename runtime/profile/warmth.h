// Guesses which of a call's tensors have left the caches, from how much the calls since their last use moved.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "runtime/base/signature.h"

namespace autotune::profile {

struct TensorState {
  bool is_misaligned = false;       // the largest input or output does not start a cache line
  bool has_cold_input = false;      // the largest that is not constant
  bool has_cold_constants = false;  // the largest that is
};

class Warmth {
 public:
  // `tensors` are the inputs and outputs. One that no call has used counts as warm, since whoever made it has
  // just done so.
  TensorState note_call(const Signature& signature, void* const* tensors, std::int64_t bytes);

 private:
  std::int64_t bytes_moved_ = 0;
  std::unordered_map<const void*, std::int64_t> last_use_;  // bytes_moved_ then
};

}  // namespace autotune::profile

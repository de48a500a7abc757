// Arrays with room to grow along one axis, as a decoder's keys and values need.
#pragma once

#include <optional>

#include "runtime/session/array.h"

namespace autotune {

struct Cache {
  Array array;
  std::int64_t spare = 0;  // the room that is left along the axis
};

// The memory of `past` with a longer axis. Nothing unless `past` is a cache with that room, in which no array
// that is still alive reaches further than it does.
std::optional<Cache> grow_in_place(const Array& past, int axis, std::int64_t length);

// A new cache that starts with a copy of `past`. Its room follows from the two numbers alone.
Cache grow_by_copy(const Array& past, int axis, std::int64_t length, std::int64_t most_spare,
                   ArrayPool& pool);

}  // namespace autotune

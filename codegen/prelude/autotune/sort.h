// Sorts one line, for CPU and CUDA kernels alike. Include it after either's kernel.h.
#pragma once

namespace at {

// `positions` holds 0 to kept - 1, and gets the positions of the first `kept` keys in sorted order. They are
// kept in a heap whose top is the last of them, so a key that is not among them costs one comparison.
template <bool Descending, class S>
AT_INLINE void sort_positions(const S* keys, i64 count, i64* positions, i64 kept) {
  const auto key = [=](i64 position) { return load<1>(keys + position)[0]; };
  const auto is_ahead = [](auto a, auto b) {
    return Descending ? !(a <= b) && b == b : !(b <= a) && a == a;  // NaN is greatest
  };
  const auto precedes = [=](i64 i, i64 j) {
    return i < j ? !is_ahead(key(j), key(i)) : is_ahead(key(i), key(j));
  };
  const auto sink = [=](i64 position, i64 slot, i64 size) {
    for (i64 child = 2 * slot + 1; child < size; child = 2 * slot + 1) {
      child += child + 1 < size && precedes(positions[child], positions[child + 1]);
      if (!precedes(position, positions[child])) break;
      positions[slot] = positions[child];
      slot = child;
    }
    positions[slot] = position;
  };
  for (i64 slot = kept / 2; slot-- > 0;) sink(positions[slot], slot, kept);
  auto last = key(positions[0]);
  for (i64 position = kept; position < count; ++position) {
    if (!is_ahead(key(position), last)) continue;
    sink(position, 0, kept);
    last = key(positions[0]);
  }
  for (i64 size = kept - 1; size > 0; --size) {
    const i64 moved = positions[size];
    positions[size] = positions[0];
    sink(moved, 0, size);
  }
}

}  // namespace at

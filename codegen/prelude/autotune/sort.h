// Sorts one line, for CPU and CUDA kernels alike. Include it after either's kernel.h.
#pragma once

namespace at {
namespace detail {

// No two items are equal under `precedes`, in any of these.

// Puts `item` into a heap whose top is its last item, at `slot` or below.
template <class Precedes>
AT_INLINE void sink(i64* heap, i64 size, i64 slot, i64 item, Precedes precedes) {
  for (i64 child = 2 * slot + 1; child < size; child = 2 * slot + 1) {
    child += child + 1 < size && precedes(heap[child], heap[child + 1]);
    if (!precedes(item, heap[child])) break;
    heap[slot] = heap[child];
    slot = child;
  }
  heap[slot] = item;
}

template <class Precedes>
AT_INLINE void make_heap(i64* items, i64 size, Precedes precedes) {
  for (i64 slot = size / 2; slot-- > 0;) sink(items, size, slot, items[slot], precedes);
}

template <class Precedes>
AT_INLINE void heap_sort(i64* items, i64 size, Precedes precedes) {
  make_heap(items, size, precedes);
  while (--size > 0) {
    const i64 moved = items[size];
    items[size] = items[0];
    sink(items, size, 0, moved, precedes);
  }
}

// Splits round the median of three, with no branch on the data. Returns where that lands.
template <class Precedes>
AT_INLINE i64 partition(i64* items, i64 size, Precedes precedes) {
  const i64 a = size / 4, b = size / 2, c = size - 1 - a;
  const bool a_first = precedes(items[a], items[b]);
  const i64 median = a_first == precedes(items[b], items[c])   ? b
                     : a_first == precedes(items[a], items[c]) ? c
                                                               : a;
  const i64 pivot = items[median];
  items[median] = items[size - 1];
  i64 ahead = 0;
  for (i64 at = 0; at < size - 1; ++at) {
    const i64 item = items[at];
    items[at] = items[ahead];
    items[ahead] = item;
    ahead += precedes(item, pivot);
  }
  items[size - 1] = items[ahead];
  items[ahead] = pivot;
  return ahead;
}

// A quicksort. Parts that are short, or that it has split too often, go to the heap.
template <class Precedes>
AT_INLINE void sort(i64* items, i64 size, Precedes precedes) {
  constexpr int kMostSplits = 56, kShort = 4;
  struct Part {
    i64 begin, end, splits;
  } waiting[kMostSplits + 1] = {{0, size, 0}};
  for (int count = 1; count > 0;) {
    Part part = waiting[--count];
    while (part.end - part.begin > kShort && part.splits < kMostSplits) {
      const i64 pivot = part.begin + partition(items + part.begin, part.end - part.begin, precedes);
      waiting[count++] = {pivot + 1, part.end, ++part.splits};
      part.end = pivot;
    }
    heap_sort(items + part.begin, part.end - part.begin, precedes);
  }
}

// Fills `items` with the first `kept` of item(0) to item(count - 1), in order. Those so far are kept in a
// heap, so one that is not among them costs one comparison.
template <class Item, class Precedes>
AT_INLINE void keep_first(i64* items, i64 kept, i64 count, Item item, Precedes precedes) {
  for (i64 at = 0; at < kept; ++at) items[at] = item(at);
  if (kept < count) make_heap(items, kept, precedes);
  for (i64 at = kept; at < count; ++at) {
    if (precedes(item(at), items[0])) sink(items, kept, 0, item(at), precedes);
  }
  sort(items, kept, precedes);
}

// An integer that is ordered as the key is. NaN is greatest, and the zeros are equal.
template <class T>
AT_INLINE i64 order_of(T key) {
  if constexpr (T(0.5) == 0) {
    return key;
  } else {
    union {
      T real;
      i32 narrow;
      i64 wide;
    } bits{key < 0 ? -key : key + T(0)};
    const i64 size = sizeof(T) == 4 ? bits.narrow : bits.wide;
    return key != key ? i64(~u64(0) >> (65 - 8 * sizeof(T))) : key < 0 ? -size : size;
  }
}

}  // namespace detail

// Writes the positions of the first `kept` keys in sorted order. Equal keys keep their order.
template <bool Descending, class S>
AT_INLINE void sort_positions(const S* keys, i64 count, i64* positions, i64 kept) {
  constexpr i64 kPositions = i64(1) << 32;
  const auto order = [=](i64 at) { return detail::order_of(load<1>(keys + at)[0]) ^ -i64(Descending); };
  if (sizeof(S) <= 4 && count <= kPositions) {
    // An item holds both its key and its position, so that comparing two loads nothing else.
    detail::keep_first(
        positions, kept, count, [=](i64 at) { return order(at) * kPositions + at; },
        [](i64 a, i64 b) { return a < b; });
    for (i64 at = 0; at < kept; ++at) positions[at] &= kPositions - 1;
  } else {
    detail::keep_first(
        positions, kept, count, [](i64 at) { return at; },
        [=](i64 a, i64 b) { return a < b ? order(a) <= order(b) : order(a) < order(b); });
  }
}

}  // namespace at

// Reductions across a vector's lanes and across a team of threads, always in the same order.
#pragma once

#include "autotune/cuda/memory.h"

// A pointwise function as an object to pass.
#define AT_COMBINER(name) [](auto a, auto b) AT_LAMBDA { return at::name(a, b); }

namespace at {

constexpr int kWarp = 32;

template <class F, class T, int N>
AT_INLINE vec<T, 1> reduce_lanes(F combine, vec<T, N> v) {
  if constexpr (N == 1)
    return v;
  else
    return reduce_lanes(combine, combine(every<2, 0>(v), every<2, 1>(v)));
}

template <class T>
AT_INLINE T exchange(T value, int lanes) {
  if constexpr (sizeof(T) == 8) {
    const auto words = bit_cast<vec<u32, 2>>(value);
    return bit_cast<T>(vec<u32, 2>{{shuffle_xor(words.lane[0], lanes), shuffle_xor(words.lane[1], lanes)}});
  } else if constexpr (sizeof(T) == 4) {
    return bit_cast<T>(shuffle_xor(bit_cast<u32>(value), lanes));
  } else {
    return T(shuffle_xor(u32(value), lanes));
  }
}

// Over `Count` lanes of the warp that lie `Stride` apart.
template <int Count, int Stride, class F, class T, int N>
AT_INLINE vec<T, N> reduce_in_warp(F combine, vec<T, N> v) {
  AT_UNROLL for (int distance = Count / 2; distance > 0; distance /= 2) {
    vec<T, N> other;
    AT_EACH_LANE other.lane[l] = exchange(v.lane[l], distance * Stride);
    v = combine(v, other);
  }
  return v;
}

// Gives each of `Members` threads, which lie `Stride` apart, their combined value. The whole block must call
// it. A team that spans warps needs room at `exchange` for max(Block / 32, 1) * min(Stride, 32) vectors,
// which the next call but one may use again.
template <int Members, int Stride, class F, class T, int N>
AT_INLINE vec<T, N> reduce_team(F combine, vec<T, N> v, char* exchange) {
  constexpr int kPerWarp = Stride >= kWarp ? 1 : Members * Stride > kWarp ? kWarp / Stride : Members;
  constexpr int kWarps = Members / kPerWarp;
  v = reduce_in_warp<kPerWarp, Stride>(combine, v);
  if constexpr (kWarps > 1) {
    constexpr int kReaders = kWarps < kPerWarp ? kWarps : kPerWarp;
    const u32 thread = thread_index();
    const u32 member = thread / Stride % Members;
    struct alignas(sizeof v < 16 ? sizeof v : 16) Slot {  // which moves in wide accesses
      vec<T, N> value;
    };
    auto* const slots =
        reinterpret_cast<Slot*>(exchange) + thread / (Stride * Members) * (Stride * kWarps) + thread % Stride;
    if (member % kPerWarp == 0) slots[member / kPerWarp * Stride] = {v};
    barrier();
    v = slots[member % kReaders * Stride].value;
    AT_UNROLL for (int warp = kReaders; warp < kWarps; warp += kReaders) {
      v = combine(v, slots[(warp + member % kReaders) * Stride].value);
    }
    v = reduce_in_warp<kReaders, Stride>(combine, v);
  }
  return v;
}

}  // namespace at

// Reductions of one vector's lanes, as trees.
#pragma once

#include "autotune/cpu/pointwise.h"

namespace at {

template <class T, int N>
AT_INLINE vec<T, 1> reduce_sum(vec<T, N> v) {
  if constexpr (N == 1)
    return v;
  else
    return reduce_sum(detail::low(v) + detail::high(v));
}

template <class T, int N>
AT_INLINE vec<T, 1> reduce_prod(vec<T, N> v) {
  if constexpr (N == 1)
    return v;
  else
    return reduce_prod(detail::low(v) * detail::high(v));
}

namespace detail {

template <bool Greatest, class T, int N>
AT_INLINE vec<T, 1> extreme_number(vec<T, N> v) {
  if constexpr (N == 1)
    return v;
  else if constexpr (Greatest)
    return extreme_number<Greatest>(maximum_number(low(v), high(v)));
  else
    return extreme_number<Greatest>(minimum_number(low(v), high(v)));
}

// One test for NaN beside the tree is quicker than one at each level.
template <bool Greatest, class T, int N>
AT_INLINE vec<T, 1> extreme(vec<T, N> v) {
  if constexpr (kIsFloat<T> && N > 1) {
    if (__builtin_expect(any(is_nan(v)), false)) return splat<1>(T(__builtin_nan("")));
  }
  return extreme_number<Greatest>(v);
}

}  // namespace detail

template <class T, int N>
AT_INLINE vec<T, 1> reduce_amax(vec<T, N> v) {
  return detail::extreme<true>(v);
}

// For lanes that hold no NaN.
template <class T, int N>
AT_INLINE vec<T, 1> reduce_maximum_number(vec<T, N> v) {
  return detail::extreme_number<true>(v);
}

template <class T, int N>
AT_INLINE vec<T, 1> reduce_amin(vec<T, N> v) {
  return detail::extreme<false>(v);
}

}  // namespace at

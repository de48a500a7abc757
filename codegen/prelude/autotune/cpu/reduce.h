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

enum class Across { sum, prod, amax, amin, maximum_number };

namespace detail {

template <Across Op, class T, int N>
AT_INLINE vec<T, N> combine(vec<T, N> a, vec<T, N> b) {
  if constexpr (Op == Across::sum) return a + b;
  if constexpr (Op == Across::prod) return a * b;
  if constexpr (Op == Across::amax) return maximum(a, b);
  if constexpr (Op == Across::amin) return minimum(a, b);
  return maximum_number(a, b);
}

// Combines lanes that are Distance apart: a's into the lower of each such pair, and b's into the upper. Short
// distances come first, since few shuffles then cross a register's halves.
template <Across Op, int Distance, class T, int N, int... I>
AT_INLINE vec<T, N> merge_pairs(vec<T, N> a, vec<T, N> b, Indices<I...>) {
  const vec<T, N> staying = __builtin_shufflevector(a, b, (I & Distance ? N + I : I)...);
  const vec<T, N> moving = __builtin_shufflevector(a, b, (I & Distance ? N + I - Distance : I + Distance)...);
  return combine<Op>(staying, moving);
}

// Gives row r the lanes r, r + Count and so on, adding lanes if there are fewer than rows.
template <Across Op, int Count, class T, int N>
AT_INLINE auto merge_rows(const vec<T, N>* rows) {
  if constexpr (Count == 1) {
    return rows[0];
  } else {
    const auto a = merge_rows<Op, Count / 2>(rows);
    const auto b = merge_rows<Op, Count / 2>(rows + Count / 2);
    if constexpr (Count > N)
      return join(a, b);
    else
      return merge_pairs<Op, Count / 2>(a, b, IndicesBelow<N>{});
  }
}

template <Across Op, int Rows, class T, int N>
AT_INLINE vec<T, Rows> fold_runs(vec<T, N> v) {
  if constexpr (N == Rows)
    return v;
  else
    return fold_runs<Op, Rows>(combine<Op>(low(v), high(v)));
}

}  // namespace detail

// Lane r is the reduction of rows[r]. Only the first `count` rows need to be set.
template <Across Op, int Rows, class T, int N>
AT_INLINE vec<T, Rows> reduce_rows(vec<T, N> (&rows)[Rows], i64 count) {
  AT_KEEP_LOOP
  for (i64 row = count; row < Rows; ++row) rows[row] = rows[0];
  return detail::fold_runs<Op, Rows>(detail::merge_rows<Op, Rows>(rows));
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

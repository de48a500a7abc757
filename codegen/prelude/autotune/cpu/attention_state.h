// What attention keeps of each row while the keys pass: an online softmax, and the weighted sum of the
// values.
#pragma once

#include "autotune/cpu/attention_plan.h"
#include "autotune/cpu/kernel.h"

namespace at::detail {

constexpr f32 kLeastFloat = -__FLT_MAX__;

// A row's totals and sums are in units of exp(its peak so far).
template <AttentionLayout L>
struct RowStates {
  static constexpr int N = L.lanes;

  f32* peaks;
  f32* totals;  // a vector for each row
  f32* sums;
  i64 pitch;  // of the sums

  AT_INLINE RowStates(f32* memory, const AttentionSizes& sizes, const AttentionPlan& plan)
      : peaks(memory),
        totals(peaks + round_up(round_up(plan.block_rows, N) + N, 16)),
        sums(totals + (round_up(plan.block_rows, N) + N) * N),
        pitch(L.pitch(round_up(sizes.columns, L.tile_width()))) {}

  AT_INLINE void clear(i64 rows) const {
    AT_KEEP_LOOP
    for (i64 row = 0; row < rows + N; row += N) write(peaks + row, splat<N>(-infinity<f32>()));
    __builtin_memset(totals, 0, rows * N * sizeof(f32));
    if constexpr (L.has_values) __builtin_memset(sums, 0, rows * pitch * sizeof(f32));
  }

  // A peak of -inf would make NaN of a block that is hidden whole.
  template <int M>
  AT_INLINE static vec<f32, M> shift_of(vec<f32, M> peak) {
    return maximum_number(peak, splat<M>(kLeastFloat));
  }

  // Takes in the greatest new scores of up to N rows. Gives what to subtract from their scores, and by what
  // to multiply all that came before.
  AT_INLINE void raise_peaks(i64 row, i64 rows, vec<f32, N> (&greatest)[N], f32* shifts, f32* factors) const {
    const vec<f32, N> before = read<N>(peaks + row);
    const vec<f32, N> found = reduce_rows<Across::maximum_number>(greatest, rows);
    const vec<f32, N> after = where(first_lanes<N>(rows), maximum_number(before, found), before);
    write(peaks + row, after);
    write(shifts, shift_of(after));
    write(factors, exp_nonpositive(shift_of(before) - shift_of(after)));
  }

  // Turns `count` scores of the row into weights. That is a whole number of vectors.
  AT_INLINE void weigh(i64 row, f32* scores, i64 count, f32 shift, f32 factor) const {
    vec<f32, N> total{};
    const auto step = [&]<int M>(f32* at) AT_LAMBDA {
      const vec<f32, M> weights = exp_nonpositive(read<M>(at) - shift);
      write(at, weights);
      total += folded(weights);
    };
    i64 key = 0;
    AT_KEEP_LOOP
    for (; key + 4 * N <= count; key += 4 * N) step.template operator()<4 * N>(scores + key);
    AT_KEEP_LOOP
    for (; key < count; key += N) step.template operator()<N>(scores + key);
    write(totals + row * N, fma(read<N>(totals + row * N), splat<N>(factor), total));
  }

  template <int M>
  AT_INLINE static vec<f32, N> folded(vec<f32, M> v) {
    if constexpr (M == N)
      return v;
    else
      return folded(low(v) + high(v));
  }

  AT_INLINE void scale_sums(i64 row, i64 rows, i64 columns, const f32* factors) const {
    AT_KEEP_LOOP
    for (f32* line = sums + row * pitch; line < sums + (row + rows) * pitch; line += pitch, ++factors) {
      AT_KEEP_LOOP
      for (i64 c = 0; c < columns; c += N) write(line + c, read<N>(line + c) * *factors);
    }
  }

  // Adds what another part of the keys gave.
  AT_INLINE void merge(const RowStates& other, i64 rows, i64 columns) const {
    AT_KEEP_LOOP
    for (i64 row = 0; row < rows; ++row) {
      vec<f32, N> ours = 1.0f, theirs = 1.0f;
      const auto add = [&](f32* to, const f32* from)
                           AT_LAMBDA { write(to, fma(read<N>(to), ours, read<N>(from) * theirs)); };
      if constexpr (L.has_softmax) {
        const vec<f32, N> a = peaks[row], b = other.peaks[row], peak = maximum_number(a, b);
        peaks[row] = peak[0];
        ours = exp_nonpositive(shift_of(a) - shift_of(peak));
        theirs = exp_nonpositive(shift_of(b) - shift_of(peak));
        add(totals + row * N, other.totals + row * N);
      }
      AT_KEEP_LOOP
      for (i64 c = 0; c < columns; c += N) add(sums + row * pitch + c, other.sums + row * pitch + c);
    }
  }

  // As in a plain softmax, the total of a row of -inf is NaN, and so is the peak of one that holds NaN.
  template <class Finish>
  AT_INLINE void finish(Finish finish, i64 rows, i64 columns) const {
    AT_KEEP_LOOP
    for (i64 row = 0; row < rows; ++row) {
      vec<f32, 1> peak{}, total{};
      if constexpr (L.has_softmax) {
        total = reduce_sum(read<N>(totals + row * N));
        peak = where(is_nan(total), total, read<1>(peaks + row));
        total = where(eq(peak, splat<1>(-infinity<f32>())), splat<1>(not_a_number<f32>()), total);
      }
      if constexpr (!L.has_values) finish(row, 0, 1, vec<f32, N>{}, peak, total);
      i64 c = 0;
      AT_KEEP_LOOP
      for (; c + N <= columns; c += N) finish(row, c, N, read<N>(sums + row * pitch + c), peak, total);
      if (c < columns) finish(row, c, columns - c, read<N>(sums + row * pitch + c), peak, total);
    }
  }
};

}  // namespace at::detail

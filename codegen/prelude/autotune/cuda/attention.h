// One block's rows of attention, on the tensor cores. Each warp keeps 16 rows' scores, softmax and sums in
// its registers, while blocks of keys and values pass through shared memory.
#pragma once

#include "autotune/cuda/product.h"

namespace at {

template <class I>
struct AttentionPlace {
  Span<I> rows;
  I keys;
  I depth;
  I columns;
};

AT_INLINE u32 pair_of(f16, f32 low, f32 high) { return to_f16(low).bits | u32(to_f16(high).bits) << 16; }
AT_INLINE u32 pair_of(bf16, f32 low, f32 high) { return to_bf16(low).bits | u32(to_bf16(high).bits) << 16; }

// The online softmax of one row, whose scores four neighbouring threads share.
struct RunningRow {
  f32 peak = -infinity<f32>();
  f32 total = 0;  // of this thread's weights

  // It passes over NaN, which the total keeps.
  static AT_INLINE f32 greater(f32 peak, f32 other) { return other > peak ? other : peak; }
  // A peak of -inf would make NaN of a block that is hidden whole.
  static AT_INLINE f32 shift(f32 peak) { return greater(peak, -0x1.fffffep127f); }

  // Turns this thread's pair of each fragment into weights. Gives the factor for all that came before.
  template <int Fragments>
  AT_INLINE f32 weigh(f32 (&scores)[Fragments][4], int first) {
    const f32 before = shift(peak);
    AT_UNROLL for (int j = 0; j < 2 * Fragments; ++j) peak = greater(peak, scores[j / 2][first + j % 2]);
    AT_UNROLL for (int lanes = 1; lanes < 4; lanes *= 2) peak = greater(peak, exchange(peak, lanes));
    const f32 factor = exp(splat<1>(before - shift(peak)))[0];
    total *= factor;
    AT_UNROLL for (int j = 0; j < 2 * Fragments; ++j) {
      f32& score = scores[j / 2][first + j % 2];
      total += score = exp(splat<1>(score - shift(peak)))[0];
    }
    return factor;
  }

  // As in a plain softmax, the total of a row of -inf is NaN, and so is the peak of one that holds NaN.
  AT_INLINE void close() {
    AT_UNROLL for (int lanes = 1; lanes < 4; lanes *= 2) total += exchange(total, lanes);
    if (total != total) peak = total;
    if (peak == -infinity<f32>()) total = not_a_number<f32>();
  }
};

// `Scores` are the tiles of queries by keys, and `Sums` those of weights by values. The operands are as for
// tensor_product(). A block of keys is skipped if `highest` bounds its mask by -inf.
template <class H, class Scores, class Sums, class I, class CopyQ, class CopyK, class CopyV, class Score,
          class Highest, class Finish>
AT_INLINE void tensor_attention(AttentionPlace<I> place, CopyQ copy_queries, CopyK copy_keys,
                                CopyV copy_values, Score score, Highest highest, Finish finish) {
  using Queries = HalfTile<H, Scores, typename Scores::A>;
  using Keys = HalfTile<H, Scores, typename Scores::B>;
  using Values = HalfTile<H, Sums, typename Sums::B>;
  constexpr int kKeys = Sums::kDepth, kColumns = Sums::B::kLines;
  const u32 lane = thread_index() % kWarp, row = thread_index() / kWarp * 16;
  const I last_row = lesser<I>(place.rows.first + Scores::A::kLines, place.rows.count) - 1;
  H* const queries = reinterpret_cast<H*>(shared_memory());
  const auto keys_of = [&](u32 turn) AT_LAMBDA {
    return queries + Queries::kElements + turn % 2 * (Keys::kElements + Values::kElements);
  };
  // Starts to fetch the first block from `key` on that some row may see, and returns it.
  const auto fetch = [&](u32 turn, I key) AT_LAMBDA {
    while (key < place.keys && highest(place.rows.first, last_row, key,
                                       lesser<I>(key + kKeys, place.keys) - 1) == -infinity<f32>()) {
      key += kKeys;
    }
    if (key < place.keys) {
      Keys::fill(keys_of(turn), copy_keys, Span<I>{key, place.keys}, I(0), place.depth);
      Values::fill(keys_of(turn) + Keys::kElements, copy_values, Span<I>{0, place.columns}, key, place.keys);
    }
    commit_copies();
    return key;
  };

  Queries::fill(queries, copy_queries, place.rows, I(0), place.depth);
  RunningRow running[2];
  f32 sums[kColumns / 8][4] = {};
  I next = fetch(0, 0);
  AT_KEEP_LOOP for (u32 turn = 0; next < place.keys; ++turn) {
    const I key = next;
    await_copies<0>();
    barrier();
    next = fetch(turn + 1, key + kKeys);

    f32 scores[kKeys / 8][4] = {};
    AT_UNROLL for (int k = 0; k < Scores::kDepth; k += 16) {
      u32 left[4], right[4];
      Queries::fragment(left, queries, row, k);
      AT_UNROLL for (int j = 0; j < kKeys / 8; ++j) {
        if (j % 2 == 0) Keys::fragment(right, keys_of(turn), 8 * j, k);
        mma(H(), scores[j], left, right[j % 2], right[j % 2 + 2]);
      }
    }
    AT_UNROLL for (int half = 0; half < 2; ++half) {
      const I own_row = lesser<I>(place.rows.first + row + lane / 4 + 8 * half, last_row);
      AT_UNROLL for (int j = 0; j < kKeys / 4; ++j) {
        const I own_key = key + j / 2 * 8 + lane % 4 * 2 + j % 2;
        f32& dot = scores[j / 2][2 * half + j % 2];
        dot = Sums::kWholeSteps || own_key < place.keys ? score(own_row, own_key, splat<1>(dot))[0]
                                                        : -infinity<f32>();
      }
      const f32 factor = running[half].weigh(scores, 2 * half);
      AT_UNROLL for (int j = 0; j < kColumns / 4; ++j) sums[j / 2][2 * half + j % 2] *= factor;
    }
    // Two fragments of a result lie as one of a left operand does.
    AT_UNROLL for (int k = 0; k < kKeys / 16; ++k) {
      u32 left[4], right[4];
      AT_UNROLL for (int i = 0; i < 4; ++i) {
        const f32* pair = scores[2 * k + i / 2] + i % 2 * 2;
        left[i] = pair_of(H(), pair[0], pair[1]);
      }
      AT_UNROLL for (int j = 0; j < kColumns / 8; ++j) {
        if (j % 2 == 0) Values::fragment(right, keys_of(turn) + Keys::kElements, 8 * j, 16 * k);
        mma(H(), sums[j], left, right[j % 2], right[j % 2 + 2]);
      }
    }
  }
  await_copies<0>();

  constexpr int N = Sums::kResultWidth;
  AT_UNROLL for (int half = 0; half < 2; ++half) {
    running[half].close();
    const I own_row = place.rows.first + row + lane / 4 + 8 * half;
    AT_UNROLL for (int j = 0; j < kColumns / 4; j += N) {
      const I column = j / 2 * 8 + lane % 4 * 2 + j % 2;
      vec<f32, N> part;
      AT_EACH_LANE part.lane[l] = sums[j / 2][2 * half + j % 2 + l];
      if (own_row <= last_row && column < place.columns)
        finish(own_row, column, part, splat<1>(running[half].peak), splat<1>(running[half].total));
    }
  }
}

}  // namespace at

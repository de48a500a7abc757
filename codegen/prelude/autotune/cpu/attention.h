// Attention over functions that the generator writes. docs/design/attention.md describes the schedule.
//
//   load(batch, line, k, count)           a vector of an operand, with its prologue
//   address(batch, line)                  where most of that line comes from, or null
//   score(batch, row, key, count, a, b)   a tile's width of scores, from one or two dot products
//   mask(batch, row, key, count)          what a mask adds to those
//   highest(batch, first_row, last_row, first_key, last_key)  a bound of the mask within a block
//   finish(batch, row, column, count, sums, peak, total)      the epilogue, for each vector of the result
#pragma once

#include "autotune/cpu/attention_state.h"
#include "autotune/cpu/attention_tile.h"
#include "autotune/cpu/product_share.h"

namespace at {

template <class Load, class Address>
struct Operand {
  Load load;
  Address address;
};

template <class Queries, class Keys>
struct Dot {
  Queries queries;
  Keys keys;
};

template <class First, class Second, class Values, class Score, class Highest, class Mask, class Finish>
struct AttentionFunctions {
  First first;
  Second second;
  Values values;
  Score score;
  Highest highest;
  Mask mask;
  Finish finish;
};

namespace detail {

// Exporters mask with the least float as often as with -inf. That hides a key just as well, unless its row
// sees no other.
constexpr f32 kHidden = -0x1p127f, kLeastSeen = -0x1p100f;

template <AttentionLayout L, class Functions>
struct AttentionTask {
  static constexpr int N = L.lanes, W = L.tile_width();

  AttentionSizes sizes;
  const AttentionPlan& plan;
  f32* memory;
  Functions f;

  // The unit in hand.
  RowStates<L> states;
  i64 batch = 0;
  Span rows{};
  f32 hidden = kHidden;

  template <class Visit>
  AT_INLINE void for_dots(Visit visit) const {
    visit(Constant<0>{}, f.first);
    if constexpr (L.dots > 1) visit(Constant<1>{}, f.second);
  }

  AT_INLINE i64 score_pitch() const { return L.pitch(plan.block_keys); }
  AT_INLINE f32* scores(int dot) const { return memory + plan.scores_at[dot]; }

  // As f32, with zeros up to a whole vector. They are copied to `copy` if they are not that already.
  template <OperandLayout O, class Source>
  AT_INLINE Lines lines_of(const Source& source, Span span, i64 length, f32* copy) const {
    if constexpr (O.in_place) {
      const auto* first = (const f32*)source.address(batch, span.begin);
      return {first, (const f32*)source.address(batch, span.begin + 1) - first};
    } else {
      const auto load = [load = source.load, batch = batch](i64 line, i64 k, i64 count) AT_LAMBDA {
        return O.along_line ? first_only(load(batch, line, k, count), count) : load(batch, line, k, count);
      };
      pack_rows<as_product(L, 1, O.along_line)>(load, span.begin, span.size(), length, copy, L.pitch(length));
      return {copy, L.pitch(length)};
    }
  }

  AT_INLINE bool bound_hides(Span some, Span keys) const {
    return f.highest(batch, some.begin, some.end - 1, keys.begin, keys.end - 1) <= hidden;
  }

  // Of one tile of keys.
  AT_INLINE bool hides(Span some, i64 key) const {
    const i64 count = L.whole_tiles_of_keys ? W : min(W, sizes.keys - key);
    if (bound_hides(some, {key, key + count})) return true;
    if constexpr (L.reads_mask) {
      AT_KEEP_LOOP
      for (i64 row = L.mask_follows_rows ? some.begin : some.end - 1; row < some.end; ++row) {
        if (any(~le(f.mask(batch, row, key, count), splat<W>(hidden)) & first_lanes<W>(count))) return false;
      }
    }
    return L.reads_mask;
  }

  // Less the tiles at either end that all these rows are blind to.
  AT_INLINE Span seen(Span some, Span keys) const {
    if constexpr (L.has_mask) {
      if (bound_hides(some, keys)) return {};
      while (keys.size() > 0 && hides(some, keys.begin)) keys.begin += W;
      while (keys.size() > W && hides(some, (keys.end - 1) / W * W)) keys.end = (keys.end - 1) / W * W;
    }
    return keys;
  }

  // Turns the dot products of up to N rows into weights. `strip` is their first row among the scores.
  AT_INLINE void weigh(Span some, i64 strip, Span keys, f32* factors) const {
    vec<f32, N> greatest[N];
    AT_KEEP_LOOP
    for (i64 r = 0; r < some.size(); ++r) {
      f32* const first = scores(0) + (strip + r) * score_pitch();
      const f32* const second = scores(L.dots - 1) + (strip + r) * score_pitch();
      vec<f32, W> most = -infinity<f32>();
      const auto step = [&](i64 at, i64 count) AT_LAMBDA {
        auto own =
            f.score(batch, some.begin + r, keys.begin + at, count, read<W>(first + at), read<W>(second + at));
        if (count < W) own = where(first_lanes<W>(count), own, splat<W>(-infinity<f32>()));
        most = maximum_number(most, own);
        write(first + at, own);
      };
      i64 at = 0;
      AT_KEEP_LOOP
      for (; at + W <= keys.size(); at += W) step(at, W);
      if (!L.whole_tiles_of_keys && at < keys.size()) step(at, keys.size() - at);
      greatest[r] = by_lane_maximum(most);
    }
    if constexpr (L.has_softmax) {
      alignas(64) f32 shifts[N];
      states.raise_peaks(some.begin - rows.begin, some.size(), greatest, shifts, factors);
      AT_KEEP_LOOP
      for (i64 r = 0; r < some.size(); ++r) {
        states.weigh(some.begin - rows.begin + r, scores(0) + (strip + r) * score_pitch(),
                     round_up(keys.size(), N), shifts[r], factors[r]);
      }
    }
  }

  template <int M>
  AT_INLINE static vec<f32, N> by_lane_maximum(vec<f32, M> v) {
    if constexpr (M == N)
      return v;
    else
      return by_lane_maximum(maximum_number(low(v), high(v)));
  }

  // A panel's lines, and the distance to the next panel.
  struct Panels {
    Lines first;
    i64 stride;
  };

  // Values that lie as a copy would are read in place. So are any that few rows read.
  AT_INLINE Panels value_panels(Span block) const {
    if constexpr (L.values.in_place) {
      const Lines lines = lines_of<L.values>(f.values, block, sizes.columns, nullptr);
      const bool is_like_copy = lines.pitch <= W && (u64)lines.first % (N * sizeof(f32)) == 0;
      if (is_like_copy || sizes.rows <= kFewRows) return {lines, W};
    }
    return {{memory + plan.values_at, W}, plan.block_keys * W};
  }

  AT_INLINE void pack(Span keys) const {
    for_dots([&](auto dot, const auto& operands) AT_LAMBDA {
      const i64 depth = sizes.depths[dot.value];
      pack_panels<as_product(L, L.tile_vectors, L.keys[dot.value].along_line)>(
          [load = operands.keys.load, batch = batch](i64 key, i64 k, i64 count)
              AT_LAMBDA { return load(batch, key, k, count); },
          {keys.begin, keys.size(), 0, depth}, memory + plan.keys_at[dot.value], round_up(depth, N) * W);
    });
    if constexpr (L.has_values) {
      if (value_panels(keys).first.first != memory + plan.values_at) return;
      pack_panels<as_product(L, L.tile_vectors, !L.values.along_line)>(
          [load = f.values.load, batch = batch](i64 column, i64 key, i64 count)
              AT_LAMBDA { return load(batch, key, column, count); },
          {0, sizes.columns, keys.begin, keys.size()}, memory + plan.values_at, plan.block_keys * W);
    }
  }

  // While few rows multiply this block, they fetch the next, which may be the next batch's first.
  template <OperandLayout O, class Source>
  AT_INLINE Lookahead look_ahead(const Source& source, Span block, i64 length) const {
    const bool is_last = block.end == sizes.keys;
    if (O.source_bytes == 0 || sizes.rows > kFewRows || (is_last && batch + 1 == sizes.batches)) return {};
    const i64 key = is_last ? 0 : block.end, lines = min(plan.block_keys, sizes.keys - key);
    const auto* first = (const char*)source.address(batch + is_last, key);
    const i64 bytes = length * O.source_bytes;
    const i64 turns = ceil_div(rows.size(), L.tile_rows) * block.size() * length / (W * kChunk);
    return {first, bytes, (const char*)source.address(batch + is_last, key + 1) - first, lines,
            ceil_div(lines * ceil_div(bytes, 64), max(turns, 1))};
  }

  // The packed block stays in L2, and the scores of each strip of rows in L1.
  AT_INLINE void run_panels(const Lines* queries, Span block) const {
    constexpr ProductLayout kStrips = as_product(L, L.tile_vectors);
    bool is_packed = false;
    Lookahead next_keys = look_ahead<L.keys[0]>(f.first.keys, block, sizes.depths[0]), next_values;
    if constexpr (L.has_values) next_values = look_ahead<L.values>(f.values, block, sizes.columns);
    AT_KEEP_LOOP
    for (i64 row = 0; row < rows.size(); row += L.tile_rows) {
      const Span some{rows.begin + row, min(rows.begin + row + L.tile_rows, rows.end)};
      const Span keys = seen(some, block);
      if (keys.size() <= 0) continue;
      if (!is_packed) pack(block);
      is_packed = true;
      const i64 skipped = keys.begin - block.begin;
      for_dots([&](auto dot, const auto&) AT_LAMBDA {
        const i64 depth = sizes.depths[dot.value];
        const f32* panel = memory + plan.keys_at[dot.value] + skipped * round_up(depth, N);
        for_row_tiles<kStrips>(some.size(), [&](auto height, i64 r) AT_LAMBDA {
          multiply_keys<L, height.value>({queries[dot.value][row + r], queries[dot.value].pitch}, panel,
                                         depth, keys.size(), scores(dot.value) + r * score_pitch(),
                                         score_pitch(), next_keys);
        });
      });
      alignas(64) f32 factors[N];
      weigh(some, 0, keys, factors);
      if constexpr (L.has_values) {
        const Panels values = value_panels(block);
        for_row_tiles<kStrips>(some.size(), [&](auto height, i64 r) AT_LAMBDA {
          multiply_values<L, height.value>({scores(0) + r * score_pitch(), score_pitch()},
                                           {values.first[skipped], values.first.pitch}, values.stride,
                                           keys.size(), sizes.columns, factors + r,
                                           states.sums + (row + r) * states.pitch, states.pitch, next_values);
        });
      }
    }
  }

  // Calls use(lines, their keys, ahead, height, row) for a few keys at a time, and each group of rows.
  template <OperandLayout O, class Source, class Use>
  AT_INLINE void for_few_lines(const Source& source, Span keys, i64 length, f32* copy, Use use) const {
    AT_KEEP_LOOP
    for (i64 key = keys.begin; key < keys.end; key += kThinLines) {
      const Span few{key, min(key + kThinLines, keys.end)};
      const Lines lines = lines_of<O>(source, few, length, copy);
      AT_KEEP_LOOP
      for (i64 next = few.end; !O.in_place && O.source_bytes > 0 && next < few.end + kThinLines; ++next) {
        const void* line = source.address(batch, next);
        for (i64 at = 0; at < length * O.source_bytes; at += 64) prefetch(bytes_after(line, at));
      }
      for_thin_groups(sizes.rows, [&](auto height, i64 row) AT_LAMBDA {
        use(lines, few, O.in_place ? kThinLines * lines.pitch : 0, height, row);
      });
    }
  }

  AT_INLINE void run_thin(const Lines* queries, Span block) const {
    const Span keys = seen(rows, block);
    if (keys.size() <= 0) return;
    for_dots([&](auto dot, const auto& operands) AT_LAMBDA {
      const i64 depth = sizes.depths[dot.value];
      const Lines own = queries[dot.value];
      for_few_lines<L.keys[dot.value]>(
          operands.keys, keys, depth, memory + plan.keys_at[dot.value],
          [&](Lines lines, Span few, i64 ahead, auto height, i64 row) AT_LAMBDA {
            dot_keys<N, height.value>({own[row], own.pitch}, lines, few.size(), round_up(depth, N), ahead,
                                      scores(dot.value) + row * score_pitch() + (few.begin - keys.begin),
                                      score_pitch());
          });
    });
    AT_KEEP_LOOP
    for (i64 row = 0; row < sizes.rows; row += N) {
      alignas(64) f32 factors[N];
      weigh({row, min(row + N, sizes.rows)}, row, keys, factors);
      states.scale_sums(row, min(N, sizes.rows - row), sizes.columns, factors);
    }
    for_few_lines<L.values>(f.values, keys, sizes.columns, memory + plan.values_at,
                            [&](Lines lines, Span few, i64 ahead, auto height, i64 row) AT_LAMBDA {
                              add_values<N, height.value>(
                                  {scores(0) + row * score_pitch() + (few.begin - keys.begin), score_pitch()},
                                  lines, few.size(), 0, round_up(sizes.columns, N), ahead,
                                  states.sums + row * states.pitch, states.pitch);
                            });
  }

  // Parts take the blocks in turn, so that a mask leaves each a like share.
  AT_INLINE void take_keys(i64 part) const {
    Lines queries[L.dots];
    for_dots([&](auto dot, const auto& operands) AT_LAMBDA {
      queries[dot.value] = lines_of<L.queries[dot.value]>(operands.queries, rows, sizes.depths[dot.value],
                                                          memory + plan.queries_at[dot.value]);
    });
    states.clear(rows.size());
    AT_KEEP_LOOP
    for (i64 key = part * plan.block_keys; key < sizes.keys; key += plan.key_parts * plan.block_keys) {
      const Span block{key, min(key + plan.block_keys, sizes.keys)};
      if constexpr (L.has_mask) {
        if (bound_hides(rows, block)) continue;
      }
      if (L.is_thin(sizes.rows)) {
        if constexpr (L.thin_rows > 0) run_thin(queries, block);
      } else if constexpr (!L.always_thin) {
        run_panels(queries, block);
      }
    }
  }

  AT_INLINE bool has_blind_row() const {
    bool found = false;
    AT_KEEP_LOOP
    for (i64 row = 0; row < rows.size(); ++row) found |= states.peaks[row] < kLeastSeen;
    return found;
  }

  AT_INLINE RowStates<L> states_of(i64 unit, f32* shared) const {
    return {plan.key_parts > 1 ? shared + unit * plan.state_floats : memory, sizes, plan};
  }

  // The last rows come first, since a causal mask leaves them the most to do.
  AT_INLINE void take_up(u64 unit, f32* shared) {
    const u64 block = unit / plan.key_parts;
    batch = block / plan.row_blocks;
    const i64 first = (plan.row_blocks - 1 - block % plan.row_blocks) * plan.block_rows;
    rows = {first, min(first + plan.block_rows, sizes.rows)};
    states = states_of(unit, shared);
  }

  __attribute__((noinline)) static void finish(const AttentionTask& shared) {
    const AttentionTask task = shared;  // a copy, which no store can change
    task.states.finish([&](i64 row, auto... rest)
                           AT_LAMBDA { task.f.finish(task.batch, task.rows.begin + row, rest...); },
                       task.rows.size(), task.sizes.columns);
  }
};

}  // namespace detail

// Call this before starting the tasks.
AT_INLINE void begin_attention(void* workspace) { ((i64*)workspace)[0] = ((i64*)workspace)[1] = 0; }

// Runs one of plan.tasks tasks. Which of them takes a unit changes no bit of the result.
template <AttentionLayout L, class Functions>
AT_INLINE void run_attention(const AttentionSizes& sizes, const AttentionPlan& plan, i64 task,
                             void* workspace, Functions functions) {
  i64 *const claimed = (i64*)workspace, *const finished = claimed + 1;
  f32* const first = (f32*)((char*)workspace + kAttentionPage);
  f32 *const memory = first + task * plan.task_floats, *const shared = first + plan.tasks * plan.task_floats;
  detail::AttentionTask<L, Functions> own{sizes, plan, memory, functions, {memory, sizes, plan}};
  const auto finish = [&]() AT_LAMBDA {
    const auto copy = own;
    own.finish(copy);
  };

  const i64 claim = max(1, plan.units / (32 * plan.tasks));
  AT_KEEP_LOOP
  for (i64 unit = 0, end = 0;; ++unit) {
    if (unit == end) end = (unit = __atomic_fetch_add(claimed, claim, __ATOMIC_RELAXED)) + claim;
    if (unit >= plan.units) break;
    own.take_up(unit, shared);
    AT_KEEP_LOOP
    for (own.hidden = detail::kHidden;; own.hidden = -infinity<f32>()) {
      own.take_keys(unit % plan.key_parts);
      if (!L.has_mask || !L.has_softmax || own.hidden < detail::kHidden || !own.has_blind_row()) break;
    }
    if (plan.key_parts == 1) finish();
  }

  if (plan.key_parts == 1 || __atomic_add_fetch(finished, 1, __ATOMIC_ACQ_REL) < plan.tasks) return;
  AT_KEEP_LOOP
  for (i64 unit = 0; unit < plan.units; unit += plan.key_parts) {
    own.take_up(unit, shared);
    AT_KEEP_LOOP
    for (i64 part = 1; part < plan.key_parts; ++part)
      own.states.merge(own.states_of(unit + part, shared), own.rows.size(), sizes.columns);
    finish();
  }
}

}  // namespace at

// Packs the i8 side of a product of bytes. b(batch, column, k, count) loads a vector along the columns.
//
// The panels come first, each [word][column]. Then each has a header, and last come the corrections.
//
// Bounded sums take four weights in 16 bits: two neighbours from each of two words. So the positive ones
// among them may add up to 128 at most, and so may the negative ones. Few weights of a model exceed that.
// Those are cut down, and what they lose becomes a correction: one more word for the panel. A panel with too
// many corrections is packed for Widened sums.
#pragma once

#include "autotune/cpu/byte_dots.h"
#include "autotune/cpu/product.h"

namespace at {
namespace detail {

struct PanelHeader {
  i64 corrections;  // their number, or kWidened
  i64 offset;       // of the first, from the start of the panels
};
constexpr i64 kWidened = -1;

template <ProductLayout L>
struct BytePanels {
  static constexpr i64 kWordBytes = 4 * L.tile_columns();

  char* start;
  ProductSizes sizes;

  AT_INLINE i64 in_batch() const { return ceil_div(sizes.columns, L.tile_columns()); }
  AT_INLINE i64 count() const { return sizes.batches * in_batch(); }
  AT_INLINE i64 panel_bytes() const { return L.words(sizes.depth) * kWordBytes; }
  AT_INLINE char* panel(i64 number) const { return start + number * panel_bytes(); }
  AT_INLINE PanelHeader* header(i64 number) const { return (PanelHeader*)panel(count()) + number; }
};

// The first pair of bytes of each lane, and then the second of each.
template <int N, int... I>
AT_INLINE Words<N> by_pairs(Words<N> word, Indices<I...>) {
  const auto pairs = (vec<i16, 2 * N>)word;
  return (Words<N>)__builtin_shufflevector(pairs, pairs, (I % N * 2 + I / N)...);
}

// What is left of the limits on the weights that share one 16-bit sum.
template <int N>
struct Allowance {
  Words<N> least = -128;
  Words<N> most = 128;

  AT_INLINE Words<N> take(Words<N> weight) {
    const Words<N> taken = minimum_number(maximum_number(weight, least), most);
    least -= minimum_number(taken, Words<N>{});
    most -= maximum_number(taken, Words<N>{});
    return taken;
  }
};

// Cuts a panel down to the bounds, and writes its corrections. Returns how many, or with no change kWidened.
template <ProductLayout L>
__attribute__((noinline)) i64 bound_panel(i32* panel, i64 words, i64 most, i32* corrections) {
  constexpr int N = L.lanes;
  constexpr i64 kWidth = L.tile_columns();
  i64 count = 0;
  AT_KEEP_LOOP
  for (int writes = 0; writes < 2; ++writes) {
    count = 0;
    AT_KEEP_LOOP
    for (i64 first = 0; first < words; first += 2) {
      Allowance<N> shared[L.tile_vectors][2];
      AT_KEEP_LOOP
      for (i64 word = first; word < first + 2; ++word) {
        Words<N> lost[L.tile_vectors] = {}, any_lost{};
        AT_KEEP_LOOP
        for (int v = 0; v < L.tile_vectors; ++v) {
          const Words<N> given = read<N>(panel + word * kWidth + v * N);
          Words<N> kept{};
          Allowance<N> own[2];
          mask<N> overflows{};
          AT_UNROLL
          for (int byte = 0; byte < 4; ++byte) {
            const Words<N> weight = given << (24 - 8 * byte) >> 24, taken = shared[v][byte / 2].take(weight);
            overflows |= own[byte / 2].take(weight - taken) != weight - taken;
            kept |= (taken & 255) << 8 * byte;
            lost[v] |= ((weight - taken) & 255) << 8 * byte;
          }
          if (any(overflows)) return kWidened;
          if (writes) write(panel + word * kWidth + v * N, kept);
          any_lost |= lost[v];
        }
        if (!any(to_bool(any_lost))) continue;
        if (count == most) return kWidened;
        i32* const to = corrections + count++ * (kWidth + 1);
        if (!writes) continue;
        __builtin_memcpy(to, lost, sizeof lost);
        to[kWidth] = i32(word);
      }
    }
    if (count == 0) break;
  }
  return count;
}

}  // namespace detail

// Packs one of `tasks` shares of B. A share's corrections follow one another, so room that they do not need
// is never touched.
template <ProductLayout L, class S, class B>
AT_INLINE void prepare_bytes(const ProductSizes& sizes, i64 task, i64 tasks, void* prepared, B b) {
  using namespace detail;
  constexpr int N = L.lanes;
  constexpr i64 kWidth = L.tile_columns();
  const BytePanels<L> panels{(char*)prepared, sizes};
  const i64 run = L.a_run > 0 ? L.a_run : sizes.depth, run_words = L.run_words(sizes.depth);
  const i64 words = L.words(sizes.depth), most = L.most_corrections(sizes.depth);
  const Span share = part_of(panels.count(), 1, task, tasks);
  char* corrections = (char*)panels.header(panels.count()) + share.begin * most * L.correction_bytes();
  AT_KEEP_LOOP
  for (i64 number = share.begin; number < share.end; ++number) {
    const i64 batch = number / panels.in_batch(), first_column = number % panels.in_batch() * kWidth;
    i32* const panel = (i32*)panels.panel(number);
    AT_KEEP_LOOP
    for (i64 column = 0; column < kWidth; column += N) {
      const i64 count = L.whole_panels ? N : min(N, sizes.columns - first_column - column);
      AT_KEEP_LOOP
      for (i64 word = 0; word < words; ++word) {
        const i64 within = (L.a_run > 0 ? word % run_words : word) * 4;
        const i64 k = (L.a_run > 0 ? word / run_words * run : 0) + within;
        Words<N> bytes{};
        AT_KEEP_LOOP
        for (int byte = 0; byte < min(4, run - within) && count > 0; ++byte)
          bytes |= (b(batch, first_column + column, k + byte, count) & 255) << 8 * byte;
        write(panel + word * kWidth + column, first_only(bytes, count));
      }
    }
    i64 count = L.byte_dot == ByteDot::Widened ? kWidened : 0;
    if constexpr (L.byte_dot == ByteDot::Bounded)
      count = bound_panel<L>(panel, words, most, (i32*)corrections);
    *panels.header(number) = {count, corrections - panels.start};
    corrections += max(count, 0) * L.correction_bytes();
    AT_KEEP_LOOP
    for (i64 at = 0; count == kWidened && at < words * kWidth; at += N)
      write(panel + at, by_pairs<N>(read<N>(panel + at), IndicesBelow<2 * N>{}));
  }
}

}  // namespace at

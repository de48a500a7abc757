// Products of i8 codes by 4-bit ones, where both have a scale for each block of the depth. A block's codes
// are multiplied exactly, as integers, and the tile applies the scales. B is in the strips of
// coded_product.h.
#pragma once

#include "autotune/cpu/byte_dots.h"
#include "autotune/cpu/coded_product.h"

namespace at {

// Each is a function (batch, row, k, count) that loads a vector along the depth.
template <class Code, class Scale>
struct RowLoaders {
  Code code;
  Scale scale;
};

namespace detail {

template <int Block>
struct RowBlock {
  i32 words[Block / 4];
  f32 scale;
  f32 sum;  // of the codes
};

template <ProductLayout L, class F>
struct CodeDots {
  static constexpr int N = L.lanes, kVectors = L.tile_vectors;
  using Decoder = BlockDecoder<N, F>;
  using Floats = vec<f32, N>;
  using Row = RowBlock<F::kBlock>;

  // As [block][row], so that a tile finds its rows side by side.
  template <class A>
  __attribute__((noinline)) static void copy_rows(A a, const Block& block, i64 depth, Row* to) {
    const i64 rows = block.rows.size();
    AT_KEEP_LOOP
    for (i64 row = 0; row < rows; ++row) {
      AT_KEEP_LOOP
      for (i64 first = 0; first < depth; first += F::kBlock) {
        Row& copy = to[first / F::kBlock * rows + row];
        Words<N> sums{};
        for (i64 k = 0; k < F::kBlock; k += N) {
          const i64 count = depth % F::kBlock == 0 ? N : min(N, depth - first - k);
          const Words<N> codes =
              count > 0 ? first_only(a.code(block.batch, block.rows.begin + row, first + k, count), count)
                        : Words<N>{};
          write((i8*)copy.words + k, convert<i8>(codes));
          sums += codes;
        }
        copy.sum = f32(__builtin_reduce_add(sums));
        copy.scale = a.scale(block.batch, block.rows.begin + row, first, 1)[0];
      }
    }
  }

  // Sums the products of at most 32 codes, which cannot overflow 16 bits.
  template <int Rows>
  AT_INLINE static void multiply_words(const Row* rows, const char* const (&strips)[kVectors], i64 offset,
                                       int first, Words<N> (&sums)[Rows][kVectors]) {
    constexpr bool kIsDotted = L.byte_dot == ByteDot::Dotted;
    Words<N> halves[Rows][kVectors] = {};
    AT_UNROLL
    for (int step = 0; step < min(8, F::kBlock / 4); ++step) {
      Words<N> across[kVectors];
      AT_UNROLL
      for (int v = 0; v < kVectors; ++v)
        across[v] =
            read<N>((const i32*)(strips[v] + offset) + (first + step) / 2 * N) >> step % 2 * 4 & 0x0f0f0f0f;
      AT_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Words<N> down = rows[r].words[first + step];
        Words<N> products[kVectors];
        AT_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          if constexpr (kIsDotted)
            sums[r][v] = pinned<N>(add_byte_dot<N>(across[v], down, sums[r][v]));
          else
            products[v] = pinned<N>(dot_byte_pairs<N>(across[v], down));
        }
        AT_UNROLL
        for (int v = 0; v < kVectors && !kIsDotted; ++v)
          halves[r][v] = pinned<N>(add_halves<N>(halves[r][v], products[v]));
      }
    }
    AT_UNROLL
    for (int i = 0; i < Rows * kVectors && !kIsDotted; ++i)
      sums[i / kVectors][i % kVectors] +=
          dot_halves<N>(halves[i / kVectors][i % kVectors], Words<N>(0x10001));
  }

  // `totals` lies in memory, which leaves the registers to the integers.
  template <int Rows>
  __attribute__((noinline)) static void multiply_tile(const Row* rows, i64 row_count, const char* first_strip,
                                                      i64 strip_count, i64 blocks, Floats* totals) {
    constexpr i64 kPrefetchBytes = 2560;
    const char* strips[kVectors];
    // A vector past the edge repeats the first, and is never finished.
    for (int v = 0; v < kVectors; ++v)
      strips[v] = first_strip + (v < strip_count ? v : 0) * blocks * Decoder::kBytes;
    AT_UNROLL
    for (int i = 0; i < Rows * kVectors; ++i) totals[i] = 0;
    AT_KEEP_LOOP
    for (i64 offset = 0; offset < blocks * Decoder::kBytes; offset += Decoder::kBytes, rows += row_count) {
      Words<N> sums[Rows][kVectors] = {};
      AT_KEEP_LOOP
      for (int first = 0; first < F::kBlock / 4; first += 8)
        multiply_words<Rows>(rows, strips, offset, first, sums);
      // Near a strip's end, what comes next is its place in the next tile.
      const i64 ahead = offset + kPrefetchBytes, strip_bytes = blocks * Decoder::kBytes;
      const i64 wanted = ahead < strip_bytes ? ahead : ahead + (kVectors - 1) * strip_bytes;
      AT_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        for (i64 line = 0; Rows <= 2 && line < Decoder::kBytes; line += 64)
          prefetch(strips[v] + wanted + line);
        const Decoder decoder(strips[v] + offset);
        const Floats zero = decoder.whole_zero(), scale = decoder.scale();
        AT_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Floats centred = fma(-zero, splat<N>(rows[r].sum), convert<f32>(sums[r][v]));
          totals[r * kVectors + v] = fma(centred * rows[r].scale, scale, totals[r * kVectors + v]);
        }
      }
    }
  }
};

}  // namespace detail

template <ProductLayout L, class T, class F, class A, class CAddress, class Finish>
AT_INLINE void run_code_dots(const ProductSizes& sizes, const ProductPlan& plan, i64 task, void* workspace,
                             const void* prepared, A a, CAddress, Finish finish) {
  using namespace detail;
  using Dots = CodeDots<L, F>;
  const CodedStrips<L, F> strips{(char*)prepared, sizes};
  auto* const rows = (typename Dots::Row*)((char*)workspace + task * plan.task_bytes);
  i64 copied_batch = -1, copied_row = 0;
  for_blocks<L>(sizes, plan, task, (char*)workspace, [&](const Block& block, const Block&) AT_LAMBDA {
    if (block.batch != copied_batch || block.rows.begin != copied_row)
      Dots::copy_rows(a, block, sizes.depth, rows);
    copied_batch = block.batch;
    copied_row = block.rows.begin;
    AT_KEEP_LOOP
    for (i64 column = block.columns.begin; column < block.columns.end; column += L.tile_columns()) {
      const i64 columns = min(L.tile_columns(), sizes.columns - column);
      for_row_tiles<L>(block.rows.size(), [&](auto height, i64 row) AT_LAMBDA {
        vec<f32, L.lanes> totals[height.value * L.tile_vectors];
        Dots::template multiply_tile<height.value>(rows + row, block.rows.size(),
                                                   strips.block_at(block.batch, column, 0),
                                                   ceil_div(columns, L.lanes), strips.blocks(), totals);
        finish_rows<L>(finish, block.batch, block.rows.begin + row, height.value, column, columns,
                       (const f32*)totals);
      });
    }
  });
}

}  // namespace at

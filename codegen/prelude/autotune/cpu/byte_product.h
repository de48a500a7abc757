// Products of u8 by i8, exact in i32. The functions are those of product.h, with A in place and B packed by
// prepare_bytes(). A run of A is read up to the next multiple of 8 bytes, where B has zeros.
//
// A tile takes the whole depth. Each panel stays in L1 while a block of A's rows passes it.
#pragma once

#include "autotune/cpu/byte_pack.h"

namespace at {
namespace detail {

template <ProductLayout L, class A, class CAddress, class Finish>
struct ByteTask {
  static constexpr int N = L.lanes, kVectors = L.tile_vectors;
  static constexpr i64 kWidth = L.tile_columns();
  // Rows whose sums wait for the epilogue together.
  static constexpr i64 kBatchRows = L.tile_rows * (kWidth > 16 ? 4 : 8);

  BytePanels<L> panels;
  char* scratch;
  A a;
  CAddress c_address;
  const Finish& finish;

  // The rows that the scratch memory holds widened.
  i64 widened_batch = -1;
  i64 widened_row = 0;

  AT_INLINE i64 depth() const { return panels.sizes.depth; }
  AT_INLINE i64 widened_stride() const { return L.words(depth()) * 2 + 16; }

  AT_INLINE const i32* row_at(i64 batch, i64 row) const {
    if constexpr (L.a_run > 0)
      return (const i32*)a(batch, row, 0);
    else
      return (const i32*)a(batch, row);
  }

  // In bytes from the start of any row.
  AT_INLINE i64 run_offset(i64 run) const {
    if constexpr (L.a_run > 0)
      return (const char*)a(0, 0, run * L.a_run) - (const char*)a(0, 0, 0);
    else
      return 0;
  }

  AT_INLINE static Words<N> word_at(const i32* row, i64 bytes) {
    return broadcast<N>(read<1>((const i32*)bytes_after(row, bytes)));
  }

  AT_INLINE void widen(const Block& block) {
    if (widened_batch == block.batch && widened_row == block.rows.begin) return;
    widened_batch = block.batch;
    widened_row = block.rows.begin;
    const i64 run_bytes = 4 * L.run_words(depth());
    AT_KEEP_LOOP
    for (i64 row = 0; row < block.rows.size(); ++row) {
      i16* to = (i16*)((i32*)scratch + row * widened_stride());
      AT_KEEP_LOOP
      for (i64 run = 0; run < L.runs(depth()); ++run, to += run_bytes) {
        const u8* from = (const u8*)row_at(block.batch, block.rows.begin + row) + run_offset(run);
        i64 k = 0;
        AT_KEEP_LOOP
        for (; k + 2 * N <= run_bytes; k += 2 * N) write(to + k, convert<i16>(read<2 * N>(from + k)));
        AT_KEEP_LOOP
        for (; k < run_bytes; k += 8) write(to + k, convert<i16>(read<8>(from + k)));
      }
    }
  }

  // Adds a product to each vector of a row of the tile. All are started before the first is added.
  template <class Product>
  AT_INLINE static void add_row(Words<N>* sums, Product product) {
    Words<N> products[kVectors];
    AT_UNROLL
    for (int v = 0; v < kVectors; ++v) products[v] = pinned<N>(product(v));
    AT_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] = pinned<N>(sums[v] + products[v]);
  }

  template <int Rows>
  AT_INLINE void multiply_widened(i64 row, const i32* panel, Words<N>* tile) const {
    const i32* from = (const i32*)scratch + row * widened_stride();
    AT_KEEP_LOOP
    for (const i32* end = from + 2 * L.words(depth()); from != end; from += 4, panel += 2 * kWidth) {
      AT_UNROLL
      for (int step = 0; step < 4; ++step) {
        Words<N> across[kVectors];
        AT_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const i32* pairs = panel + step / 2 * kWidth + v * N + step % 2 * N / 2;
          across[v] = (Words<N>)convert<i16>(read<2 * N>((const i8*)pairs));
        }
        AT_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Words<N> down = word_at(from + r * widened_stride(), 4 * step);
          add_row(tile + r * kVectors, [&](int v) AT_LAMBDA { return dot_halves<N>(down, across[v]); });
        }
      }
    }
  }

  AT_INLINE static Words<N> add_pairs(Words<N> halves) { return dot_halves<N>(halves, Words<N>(0x10001)); }

  // Two words of each row, from `at` bytes on.
  template <int Rows>
  AT_INLINE static void multiply_step(const i32* const (&rows)[Rows], i64 at, const i32* panel,
                                      Words<N>* tile) {
    if constexpr (L.byte_dot == ByteDot::Dotted) {
      AT_UNROLL
      for (int word = 0; word < 2; ++word) {
        Words<N> across[kVectors];
        AT_UNROLL
        for (int v = 0; v < kVectors; ++v) across[v] = read<N>(panel + word * kWidth + v * N);
        AT_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Words<N> down = word_at(rows[r], at + 4 * word);
          AT_UNROLL
          for (int v = 0; v < kVectors; ++v)
            tile[r * kVectors + v] = pinned<N>(add_byte_dot<N>(down, across[v], tile[r * kVectors + v]));
        }
      }
    } else {
      Words<N> across[2 * kVectors];
      AT_UNROLL
      for (int v = 0; v < 2 * kVectors; ++v) across[v] = read<N>(panel + v * N);
      AT_UNROLL
      for (int r = 0; r < Rows; ++r) {
        Words<N> halves[2 * kVectors];
        AT_UNROLL
        for (int v = 0; v < 2 * kVectors; ++v)
          halves[v] = pinned<N>(dot_byte_pairs<N>(word_at(rows[r], at + v / kVectors * 4), across[v]));
        AT_UNROLL
        for (int v = 0; v < kVectors; ++v)
          halves[v] = pinned<N>(add_halves<N>(halves[v], halves[kVectors + v]));
        add_row(tile + r * kVectors, [&](int v) AT_LAMBDA { return add_pairs(halves[v]); });
      }
    }
  }

  template <int Rows>
  AT_INLINE void multiply_bytes(i64 batch, i64 row, const i32* panel, PanelHeader header,
                                Words<N>* tile) const {
    const i32* rows[Rows];
    AT_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = row_at(batch, row + r);
    const i64 run_words = L.run_words(depth());
    AT_KEEP_LOOP
    for (i64 run = 0; run < L.runs(depth()); ++run) {
      i64 at = run_offset(run);
      const i64 end = at + 4 * run_words;
      AT_KEEP_LOOP
      for (; at + 16 <= end; at += 16, panel += 4 * kWidth) {
        multiply_step(rows, at, panel, tile);
        multiply_step(rows, at + 8, panel + 2 * kWidth, tile);
      }
      if (run_words % 4 == 0) continue;
      multiply_step(rows, at, panel, tile);
      panel += 2 * kWidth;
    }
    if constexpr (L.byte_dot == ByteDot::Bounded) {
      const i32* correction = (const i32*)(panels.start + header.offset);
      AT_KEEP_LOOP
      for (i64 left = header.corrections; left > 0; --left, correction += kWidth + 1) {
        const u64 word = correction[kWidth];
        const i64 at = L.a_run > 0 ? run_offset(word / run_words) + word % run_words * 4 : word * 4;
        AT_UNROLL
        for (int r = 0; r < Rows; ++r) {
          add_row(tile + r * kVectors, [&](int v) AT_LAMBDA {
            return add_pairs(dot_byte_pairs<N>(word_at(rows[r], at), read<N>(correction + v * N)));
          });
        }
      }
    }
  }

  // Writes the sums of some of the block's rows with one panel, L.column_unit() apart.
  AT_INLINE void multiply_panel(const Block& block, Span rows, i64 column, i32* sums) {
    const i64 batch = block.batch, number = batch * panels.in_batch() + column / kWidth;
    const i32* const panel = (const i32*)panels.panel(number);
    const PanelHeader header = *panels.header(number);
    const bool is_widened =
        L.byte_dot == ByteDot::Widened || (L.byte_dot == ByteDot::Bounded && header.corrections == kWidened);
    if (is_widened) widen(block);
    // Each tile fetches its share of a later panel. A lone one is followed best by the hardware.
    const i64 tiles = ceil_div(block.rows.size(), L.tile_rows);
    const i64 share = tiles > 2 ? round_up(panels.panel_bytes() / tiles, 64) : 0;
    const char* next = panels.panel(number + L.column_unit() / kWidth) +
                       (rows.begin - block.rows.begin) / L.tile_rows * share;
    for_row_tiles<L>(rows.size(), [&](auto height, i64 row) AT_LAMBDA {
      constexpr int kRows = height.value;
      AT_KEEP_LOOP
      for (const char* end = next + share; next != end; next += 64) prefetch_l2(next);
      if constexpr (L.prefetch_rows) {
        for (int r = 0; r < kRows; ++r) prefetch_write(c_address(batch, rows.begin + row + r, column));
      }
      Words<N> tile[kRows * kVectors] = {};
      if (is_widened)
        multiply_widened<kRows>(rows.begin + row - block.rows.begin, panel, tile);
      else
        multiply_bytes<kRows>(batch, rows.begin + row, panel, header, tile);
      AT_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i)
        write(sums + (row + i / kVectors) * L.column_unit() + i % kVectors * N, tile[i]);
    });
  }

  AT_INLINE void run_block(const Block& block) {
    alignas(64) i32 sums[kBatchRows * L.column_unit()];
    AT_KEEP_LOOP
    for (i64 column = block.columns.begin; column < block.columns.end; column += L.column_unit()) {
      const i64 columns = min(L.column_unit(), block.columns.end - column);
      AT_KEEP_LOOP
      for (i64 first = block.rows.begin; first < block.rows.end; first += kBatchRows) {
        const Span rows{first, min(first + kBatchRows, block.rows.end)};
        AT_KEEP_LOOP
        for (i64 c = 0; c < columns; c += kWidth) multiply_panel(block, rows, column + c, sums + c);
        finish_rows<L>(finish, block.batch, first, rows.size(), column, columns, sums);
      }
    }
  }
};

}  // namespace detail

template <ProductLayout L, class T, class S, class A, class CAddress, class Finish>
AT_INLINE void run_bytes(const ProductSizes& sizes, const ProductPlan& plan, i64 task, void* workspace,
                         const void* prepared, A a, CAddress c_address, Finish finish) {
  detail::ByteTask<L, A, CAddress, Finish> state{
      {(char*)prepared, sizes}, (char*)workspace + task * plan.task_bytes, a, c_address, finish};
  detail::for_blocks<L>(sizes, plan, task, (char*)workspace,
                        [&](const detail::Block& block, const detail::Block&)
                            AT_LAMBDA { state.run_block(block); });
}

}  // namespace at

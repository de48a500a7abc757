// Products of f32 by weights that stay in memory as codes: (code - zero) x scale + offset, with those three
// for each block of the depth. The functions are those of product.h.
//
// A strip is one vector of columns. It has its blocks in order, and each block has words of codes and then
// its parameters. Few rows decode in registers. More rows share panels, which are decoded a block at a time.
#pragma once

#include "autotune/cpu/product.h"

namespace at {

// The last three say how a block keeps its parameters, or are void. A zero in bf16 is a whole number, and
// with no zero of its own a block has `CommonZero`.
template <int Bits, int Block, int LeastCode, int CommonZero, class ZeroType, class ScaleType,
          class OffsetType>
struct CodeFormat {
  static constexpr int kBits = Bits, kBlock = Block, kLeastCode = LeastCode, kCommonZero = CommonZero;
  using Zero = ZeroType;
  using Scale = ScaleType;
  using Offset = OffsetType;
};

// Each is a function (batch, column, k, count) that loads a vector along the columns.
template <class Code, class Zero, class Scale, class Offset>
struct CodeLoaders {
  Code code;
  Zero zero;
  Scale scale;
  Offset offset;
};

namespace detail {

template <class T>
constexpr i64 kParameterBytes = sizeof(T);
template <>
constexpr i64 kParameterBytes<void> = 0;

// A code becomes a float with no conversion: its bits are put under an exponent that makes their last one
// count 1, and the power of two that this adds is taken off with the zero. Both steps are exact.
template <int N, class F>
struct BlockDecoder {
  using Floats = vec<f32, N>;
  using Halves = vec<u16, 2 * N>;
  static constexpr int kPlaces = 16 / F::kBits;  // in half a word
  static constexpr int kInWord = 2 * kPlaces;
  static constexpr i64 kZeroAt = F::kBlock / kInWord * 4 * N;
  static constexpr i64 kScaleAt = kZeroAt + N * kParameterBytes<typename F::Zero>;
  static constexpr i64 kOffsetAt = kScaleAt + N * kParameterBytes<typename F::Scale>;
  static constexpr i64 kBytes = kOffsetAt + N * kParameterBytes<typename F::Offset>;
  static constexpr bool kHasRealZero = __is_same(typename F::Zero, f32);

  const char* block;
  Floats subtrahends[kPlaces];

  template <class T>
  AT_INLINE Floats parameter(i64 at, f32 absent) const {
    if constexpr (__is_same(T, void))
      return absent;
    else
      return load<N>((const T*)(block + at));
  }
  AT_INLINE Floats whole_zero() const {
    return parameter<typename F::Zero>(kZeroAt, F::kCommonZero - F::kLeastCode);
  }
  AT_INLINE Floats scale() const { return parameter<typename F::Scale>(kScaleAt, 1); }
  AT_INLINE Floats offset() const { return parameter<typename F::Offset>(kOffsetAt, 0); }

  AT_INLINE explicit BlockDecoder(const char* at) : block(at) {
    const Floats zero = kHasRealZero ? Floats(-F::kLeastCode) : whole_zero();
    AT_UNROLL
    for (int place = 0; place < kPlaces; ++place)
      subtrahends[place] = zero + f32(1 << (23 - place * F::kBits));
  }

  // Where in a word the lane's codes lie: one instruction spreads four neighbours over four lanes.
  static constexpr int half_of(int lane, int half) { return lane / 4 * 8 + half * 4 + lane % 4; }

  template <int... I>
  AT_INLINE static vec<i32, N> arranged(vec<i32, N> codes, Indices<I...>) {
    return (vec<i32, N>)__builtin_shufflevector((Halves)codes, Halves{},
                                                ((I / 8 * 4 + I % 4) * 2 + I / 4 % 2)...);
  }

  template <int Half, int... I>
  AT_INLINE static vec<u32, N> spread(Halves word, Indices<I...>) {
    Halves exponents = u16(0x4f00);  // all the bits that any place's exponent has
    auto both =
        (vec<u32, N>)__builtin_shufflevector(word, exponents, (half_of(I / 2, Half) + I % 2 * 2 * N)...);
#ifdef __SSE2__
    if constexpr (4 * N <= AT_REGISTER_BYTES) asm("" : "+v"(both));  // or LLVM masks before it spreads
#endif
    return both;
  }

  // Calls take(i, code - zero) for each code of a word.
  template <class Take>
  AT_INLINE void decode(i64 word, Take take) const {
    const Halves both = read<2 * N>((const u16*)block + word * 2 * N);
    AT_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto codes =
          half ? spread<1>(both, IndicesBelow<2 * N>{}) : spread<0>(both, IndicesBelow<2 * N>{});
      AT_UNROLL
      for (int place = 0; place < kPlaces; ++place) {
        const u32 bits = u32(150 - place * F::kBits) << 23 | ((1 << F::kBits) - 1) << place * F::kBits;
        Floats centred = (Floats)(codes & bits) - subtrahends[place];
        if constexpr (kHasRealZero) centred -= parameter<f32>(kZeroAt, 0);
        take(half * kPlaces + place, centred);
      }
    }
  }

  AT_INLINE Floats weight(Floats centred, Floats factor) const {
    return __is_same(typename F::Offset, void) ? centred * factor : centred * factor + offset();
  }
};

template <ProductLayout L, class F>
struct CodedStrips {
  static constexpr int N = L.lanes;
  using Decoder = BlockDecoder<N, F>;
  using Floats = vec<f32, N>;
  static_assert(Decoder::kBytes == N * L.code_block_bytes);

  char* start;
  ProductSizes sizes;

  AT_INLINE i64 blocks() const { return ceil_div(sizes.depth, F::kBlock); }
  AT_INLINE i64 in_batch() const { return ceil_div(sizes.columns, N); }
  AT_INLINE i64 strip_bytes() const { return blocks() * Decoder::kBytes; }
  AT_INLINE char* block_at(i64 batch, i64 column, u64 k) const {
    return start + (batch * in_batch() + column / N) * strip_bytes() + k / F::kBlock * Decoder::kBytes;
  }

  AT_INLINE Lookahead bytes_of(i64 batch, PanelRange range) const {
    return {block_at(batch, range.column, range.k), ceil_div(range.depth, F::kBlock) * Decoder::kBytes,
            strip_bytes(), ceil_div(range.columns, N)};
  }

  // As pack_panels(). The range starts with a block, and the panels have room for whole blocks.
  __attribute__((noinline)) void decode(i64 batch, PanelRange range, f32* panels, i64 stride) const {
    constexpr i64 kWidth = L.tile_columns();
    AT_KEEP_LOOP
    for (i64 c = 0; c < round_up(range.columns, kWidth); c += N) {
      f32* to = panels + c / kWidth * stride + c % kWidth;
      // A vector past the edge repeats the first, and is never finished.
      const char* block = block_at(batch, range.column + (c < range.columns ? c : 0), range.k);
      AT_KEEP_LOOP
      for (i64 k = 0; k < range.depth; k += F::kBlock, block += Decoder::kBytes) {
        const Decoder decoder(block);
        const Floats scale = decoder.scale();
        AT_KEEP_LOOP
        for (i64 word = 0; word < F::kBlock / Decoder::kInWord; ++word, to += Decoder::kInWord * kWidth)
          decoder.decode(word, [&](int i, Floats centred)
                                   AT_LAMBDA { write(to + i * kWidth, decoder.weight(centred, scale)); });
      }
    }
  }

  // Adds one block's products with each row to totals[row * kDecodedStrips].
  template <int Rows>
  AT_INLINE static void multiply_block(const char* block, const f32* a, i64 row_stride, Floats* totals) {
    constexpr int kChains = Rows == 1 ? 4 : 2;
    constexpr bool kScalesLast = __is_same(typename F::Offset, void);
    constexpr int kWords = F::kBlock / Decoder::kInWord,
                  kUnrolled = min(kWords, Rows == 1 ? 32 / Decoder::kInWord : 1);
    const Decoder decoder(block);
    Floats sums[Rows][kChains] = {};
    AT_KEEP_LOOP
    for (i64 first = 0; first < kWords; first += kUnrolled) {
      AT_UNROLL
      for (i64 word = first; word < first + kUnrolled; ++word) {
        if ((word - first) * N % 16 == 0) prefetch(block + word * 4 * N + kPrefetchBytes);
        decoder.decode(word, [&](int i, Floats centred) AT_LAMBDA {
          const Floats weight = kScalesLast ? centred : decoder.weight(centred, decoder.scale());
          AT_UNROLL
          for (int r = 0; r < Rows; ++r) {
            Floats& sum = sums[r][i % (Rows > 2 ? 1 : kChains)];
            sum = fma(splat<N>(a[r * row_stride + word * Decoder::kInWord + i]), weight, sum);
          }
        });
      }
    }
    prefetch(block + Decoder::kZeroAt + kPrefetchBytes);
    AT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      Floats sum = Rows > 2 ? sums[r][0] : sums[r][0] + sums[r][1];
      if constexpr (kChains == 4) sum += sums[r][2] + sums[r][3];
      Floats& total = totals[r * kDecodedStrips];
      total = kScalesLast ? fma(sum, decoder.scale(), total) : sum + total;
    }
  }

  // Memory is quickest when it is read in a few places at once.
  static constexpr int kDecodedStrips = 4;
  static constexpr i64 kPrefetchBytes = 768;

  template <int Rows>
  __attribute__((noinline)) static void multiply_strips(const char* first, i64 strips, i64 blocks,
                                                        const f32* a, Floats* totals) {
    AT_KEEP_LOOP
    for (i64 block = 0; block < blocks; ++block) {
      AT_KEEP_LOOP
      for (i64 strip = 0; strip < strips; ++strip) {
        multiply_block<Rows>(first + (strip * blocks + block) * Decoder::kBytes, a + block * F::kBlock,
                             blocks * F::kBlock, totals + strip);
      }
    }
  }

  // One of `tasks` shares of a product of few rows. Those are first copied, and filled up to whole blocks.
  template <class A, class Finish>
  AT_INLINE void multiply_rows(i64 task, i64 tasks, f32* copy, A a, const Finish& finish) const {
    constexpr ProductLayout kAsTile{
        .lanes = N, .tile_vectors = kDecodedStrips, .finish_vectors = L.finish_vectors};
    const i64 groups = ceil_div(in_batch(), kDecodedStrips), stride = blocks() * F::kBlock, rows = sizes.rows;
    const Span share = part_of(sizes.batches * groups, 1, task, tasks);
    AT_KEEP_LOOP
    for (i64 group = share.begin; group < share.end; ++group) {
      const i64 batch = group / groups, column = group % groups * kDecodedStrips * N;
      if (group == share.begin || column == 0) copy_rows(a, batch, copy, stride);
      const i64 columns = min(kDecodedStrips * N, sizes.columns - column);
      Floats totals[kMostDecodingRows * kDecodedStrips] = {};
      const auto multiply = rows == 1   ? multiply_strips<1>
                            : rows == 2 ? multiply_strips<2>
                                        : multiply_strips<4>;
      multiply(block_at(batch, column, 0), ceil_div(columns, N), blocks(), copy, totals);
      finish_rows<kAsTile>(finish, batch, 0, rows, column, columns, (const f32*)totals);
    }
  }

  template <class A>
  AT_INLINE void copy_rows(A a, i64 batch, f32* to, i64 stride) const {
    if constexpr (L.a_in_place) {
      for (i64 row = 0; row < sizes.rows; ++row)
        __builtin_memcpy(to + row * stride, a(batch, row), 4 * sizes.depth);
    } else {
      pack_rows<L>(operand_of_batch<L, L.a_along_depth>(a, batch, sizes.depth), 0, sizes.rows, sizes.depth,
                   to, stride);
    }
    for (i64 row = 0; row < sizes.rows; ++row)
      __builtin_memset(to + row * stride + sizes.depth, 0, 4 * (stride - sizes.depth));
    if (sizes.rows == 3) __builtin_memset(to + 3 * stride, 0, 4 * stride);
  }
};

}  // namespace detail

template <ProductLayout L, class T, class F, class A, class CAddress, class Finish>
AT_INLINE void run_coded(const ProductSizes& sizes, const ProductPlan& plan, i64 task, void* workspace,
                         const void* prepared, A a, CAddress c_address, Finish finish) {
  const detail::CodedStrips<L, F> strips{(char*)prepared, sizes};
  if (sizes.rows > kMostDecodingRows) {
    run_product<L, T, f32>(sizes, plan, task, workspace, nullptr, a, strips, nullptr, c_address, finish);
  } else if (sizes.rows > 0) {
    strips.multiply_rows(task, plan.tasks, (f32*)((char*)workspace + task * plan.task_bytes), a, finish);
  }
}

// Packs one of `tasks` shares of the strips.
template <ProductLayout L, class F, class Loaders>
AT_INLINE void prepare_coded(const ProductSizes& sizes, i64 task, i64 tasks, void* prepared, Loaders b) {
  using namespace detail;
  constexpr int N = L.lanes;
  using Decoder = BlockDecoder<N, F>;
  const CodedStrips<L, F> strips{(char*)prepared, sizes};
  const Span share = part_of(sizes.batches * strips.in_batch(), 1, task, tasks);
  AT_KEEP_LOOP
  for (i64 strip = share.begin; strip < share.end; ++strip) {
    const i64 batch = strip / strips.in_batch(), column = strip % strips.in_batch() * N;
    const i64 count = sizes.columns % N == 0 ? N : min(N, sizes.columns - column);
    AT_KEEP_LOOP
    for (i64 first = 0; first < sizes.depth; first += F::kBlock) {
      char* const block = strips.block_at(batch, column, first);
      AT_KEEP_LOOP
      for (int word = 0; word < F::kBlock / Decoder::kInWord; ++word) {
        vec<i32, N> codes{};
        AT_KEEP_LOOP
        for (i64 i = 0, k = first + word * Decoder::kInWord; i < Decoder::kInWord && k < sizes.depth;
             ++i, ++k) {
          // For dots, the low half of each byte has the first four codes.
          const i32 shift = L.form == ProductForm::CodeDots ? i % 4 * 8 + i / 4 * 4 : i * F::kBits;
          codes |= first_only(b.code(batch, column, k, count) - F::kLeastCode, count) << shift;
        }
        write((i32*)block + word * N,
              L.form == ProductForm::CodeDots ? codes : Decoder::arranged(codes, IndicesBelow<2 * N>{}));
      }
      const auto keep = [&]<class P>(P* to, auto parameter, f32 shift) AT_LAMBDA {
        if constexpr (!__is_same(P, void))
          store(to, first_only(parameter(batch, column, first, count) - shift, count));
      };
      keep((typename F::Zero*)(block + Decoder::kZeroAt), b.zero, Decoder::kHasRealZero ? 0 : F::kLeastCode);
      keep((typename F::Scale*)(block + Decoder::kScaleAt), b.scale, 0);
      keep((typename F::Offset*)(block + Decoder::kOffsetAt), b.offset, 0);
    }
  }
}

}  // namespace at

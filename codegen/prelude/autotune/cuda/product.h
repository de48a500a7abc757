// One block's tile of a matrix product, through shared memory: in a register tile for each thread, or on the
// tensor cores. The kernel supplies the operands and the epilogue as functions of a position, which is always
// inside the matrix.
#pragma once

#include "autotune/cuda/reduce.h"

namespace at {

// A tile has `Lines` rows of the left operand, or columns of the right. Each is read in vectors of `Width`,
// which lie along the depth or across it, and which never straddle the matrix's edge.
template <int Lines, int Width, bool AlongDepth>
struct Operand {
  static constexpr int kLines = Lines;
  static constexpr int kWidth = Width;
  static constexpr bool kAlongDepth = AlongDepth;
};

// With `WholeSteps`, the product's depth is a multiple of `Depth`.
template <int Threads, int Depth, bool WholeSteps, class Left, class Right, int ResultWidth>
struct Tiles {
  static constexpr int kThreads = Threads;
  static constexpr int kDepth = Depth;
  static constexpr bool kWholeSteps = WholeSteps;
  static constexpr int kResultWidth = ResultWidth;
  using A = Left;
  using B = Right;
};

template <class I>
struct Span {
  I first;  // of this tile
  I count;  // of the matrix
};

template <class I>
struct Place {
  Span<I> rows;
  Span<I> columns;
  I depth;
};

// Neighbouring tiles go down `group` rows before they go across, so that they share operands in L2.
template <class P, class I>
AT_INLINE Place<I> place_tile(u32 tile, u32 group, I rows, I columns, I depth) {
  const u32 down = (rows + P::A::kLines - 1) / P::A::kLines;
  const u32 across = (columns + P::B::kLines - 1) / P::B::kLines;
  group = lesser(group, down);
  const u32 first = tile / (group * across) * group;
  const u32 height = lesser(group, down - first);
  const u32 within = tile - first * across;
  return {
      {I(first + within % height) * P::A::kLines, rows}, {I(within / height) * P::B::kLines, columns}, depth};
}

// Calls visit(slot, line, k) for each vector of an operand's tile that falls to this thread.
template <class P, class O, class Visit>
AT_INLINE void for_each_share(Visit visit) {
  constexpr int kVectors = O::kLines * P::kDepth / O::kWidth;
  constexpr int kRun = (O::kAlongDepth ? P::kDepth : O::kLines) / O::kWidth;
  AT_UNROLL for (int slot = 0; slot * P::kThreads < kVectors; ++slot) {
    const u32 vector = slot * P::kThreads + thread_index();
    if (kVectors % P::kThreads != 0 && vector >= kVectors) break;
    const u32 major = vector / kRun, minor = vector % kRun * O::kWidth;
    visit(slot, O::kAlongDepth ? major : minor, O::kAlongDepth ? minor : major);
  }
}

// Past an edge, the last line is read again.
template <class O, class I>
AT_INLINE I inside(Span<I> lines, u32 line) {
  return lesser<I>(lines.first + line, lines.count - (O::kAlongDepth ? 1 : O::kWidth));
}

template <class P, class O, class I>
AT_INLINE I inside_depth(I depth, I k) {
  return P::kWholeSteps ? k : lesser<I>(k, depth - (O::kAlongDepth ? O::kWidth : 1));
}

// Carries an operand to shared memory through registers, so that its latency hides behind a step's
// arithmetic.
template <class T, class P, class O>
struct Relay {
  static constexpr int kElements = P::kDepth * (O::kLines + 4);
  static constexpr int kAligned = 4 * sizeof(T) > 16 ? 2 : 4;
  // The threads that deliver one line each get their own share of the banks.
  static constexpr int kShare = 8 * kAligned * O::kWidth / P::kDepth;
  static constexpr int kSkew = !O::kAlongDepth ? 0 : kShare > kAligned ? kShare : kAligned;
  vec<T, O::kWidth> held[(O::kLines * P::kDepth / O::kWidth + P::kThreads - 1) / P::kThreads];

  static AT_INLINE u32 offset(u32 line, u32 k) { return k * O::kLines + k / O::kWidth * kSkew + line; }

  template <class I, class Read>
  AT_INLINE void fetch(Read read, Span<I> lines, I first, I depth) {
    for_each_share<P, O>([&](int slot, u32 line, u32 k) AT_LAMBDA {
      held[slot] = read(inside<O>(lines, line), inside_depth<P, O, I>(depth, first + k));
    });
  }

  template <class I>
  AT_INLINE void deliver(T* tile, I first, I depth) {
    for_each_share<P, O>([&](int slot, u32 line, u32 k) AT_LAMBDA {
      const auto v = P::kWholeSteps || first + k < depth ? held[slot] : splat<O::kWidth>(T(0));
      if constexpr (O::kAlongDepth)
        store_strided(tile + offset(line, k), O::kLines, v);
      else
        store<(O::kWidth < kAligned ? O::kWidth : kAligned), Space::Shared>(tile + offset(line, k), v);
    });
  }
};

struct MultiplyAdd {
  template <class V>
  AT_INLINE V operator()(V a, V b, V sum) const {
    return fma(a, b, sum);
  }
};

// Each thread owns Down x Across squares of 4x4, spread so that a warp's reads of shared memory never
// conflict. read_a(row, k) and read_b(column, k) give vectors; finish(row, column, sums) takes one.
template <class T, class P, int Down, int Across, class I, class ReadA, class ReadB, class Finish,
          class Add = MultiplyAdd>
AT_INLINE void register_product(Place<I> place, ReadA read_a, ReadB read_b, Finish finish, Add add = {}) {
  using RelayA = Relay<T, P, typename P::A>;
  using RelayB = Relay<T, P, typename P::B>;
  constexpr int kRowStep = P::A::kLines / Down, kColumnStep = P::B::kLines / Across;
  const u32 row = thread_index() / (kColumnStep / 4) * 4, column = thread_index() % (kColumnStep / 4) * 4;

  RelayA a;
  RelayB b;
  vec<T, 4> sums[Down * 4][Across] = {};
  if (place.depth > 0) {
    a.fetch(read_a, place.rows, I(0), place.depth);
    b.fetch(read_b, place.columns, I(0), place.depth);
  }
  // Steps alternate between two buffers, so one barrier a step is enough.
  AT_KEEP_LOOP for (I first = 0; first < place.depth; first += P::kDepth) {
    T* const tile_a = reinterpret_cast<T*>(shared_memory()) +
                      first / P::kDepth % 2 * (RelayA::kElements + RelayB::kElements);
    T* const tile_b = tile_a + RelayA::kElements;
    a.deliver(tile_a, first, place.depth);
    b.deliver(tile_b, first, place.depth);
    barrier();
    if (const I next = first + P::kDepth; next < place.depth) {
      a.fetch(read_a, place.rows, next, place.depth);
      b.fetch(read_b, place.columns, next, place.depth);
    }
    AT_UNROLL for (int k = 0; k < P::kDepth; ++k) {
      vec<T, 4> right[Across];
      AT_UNROLL for (int j = 0; j < Across; ++j) {
        right[j] = load<4, RelayB::kAligned>(tile_b + RelayB::offset(j * kColumnStep + column, k));
      }
      AT_UNROLL for (int i = 0; i < Down; ++i) {
        const vec<T, 4> left = load<4, RelayA::kAligned>(tile_a + RelayA::offset(i * kRowStep + row, k));
        AT_UNROLL for (int l = 0; l < 4; ++l) {
          AT_UNROLL for (int j = 0; j < Across; ++j) {
            sums[i * 4 + l][j] = add(splat<4>(left.lane[l]), right[j], sums[i * 4 + l][j]);
          }
        }
      }
    }
  }

  constexpr int N = P::kResultWidth;
  AT_UNROLL for (int i = 0; i < Down * 4; ++i) {
    AT_UNROLL for (int j = 0; j < Across * 4; j += N) {
      const I m = place.rows.first + i / 4 * kRowStep + row + i % 4;
      const I n = place.columns.first + j / 4 * kColumnStep + column + j % 4;
      vec<T, N> part;
      AT_EACH_LANE part.lane[l] = sums[i][j / 4].lane[j % 4 + l];
      if (m < place.rows.count && n < place.columns.count) finish(m, n, part);
    }
  }
}

// An operand of bytes as one of words, each of which holds four steps of the depth.
template <class O>
using InWords = Operand<O::kLines, O::kAlongDepth ? (O::kWidth + 3) / 4 : O::kWidth, O::kAlongDepth>;

template <class O, class I, class Read>
AT_INLINE auto read_words(Read read, I depth) {
  return [=](I line, I word) AT_LAMBDA {
    constexpr int kWords = InWords<O>::kWidth, kStep = O::kAlongDepth ? O::kWidth : 1;
    vec<i32, kWords> words = {};
    AT_UNROLL for (int k = 0; k < (O::kAlongDepth ? 4 * kWords : 4); k += kStep) {
      if (kStep < 4 && 4 * word + k >= depth) break;
      const vec<i32, O::kWidth> bytes = read(line, 4 * word + k);
      AT_UNROLL for (int l = 0; l < O::kWidth; ++l) {
        const int step = O::kAlongDepth ? k + l : k;
        words.lane[O::kAlongDepth ? step / 4 : l] |= i32(u32(bytes.lane[l] & 255) << step % 4 * 8);
      }
    }
    return words;
  };
}

// As register_product(), where one operand's values are u8 and the other's i8.
template <bool LeftIsUnsigned, class P, int Down, int Across, class I, class ReadA, class ReadB, class Finish>
AT_INLINE void byte_product(Place<I> place, ReadA read_a, ReadB read_b, Finish finish) {
  using A = typename P::A;
  using B = typename P::B;
  using Words = Tiles<P::kThreads, P::kDepth, false, InWords<A>, InWords<B>, P::kResultWidth>;
  register_product<i32, Words, Down, Across>(
      Place<I>{place.rows, place.columns, I((place.depth + 3) / 4)}, read_words<A>(read_a, place.depth),
      read_words<B>(read_b, place.depth), finish,
      [](vec<i32, 4> a, vec<i32, 4> b, vec<i32, 4> sum) AT_LAMBDA {
        constexpr int N = 4;
        AT_LANES(i32, LeftIsUnsigned ? add_byte_dot(a[l], b[l], sum[l]) : add_byte_dot(b[l], a[l], sum[l]));
      });
}

// A 16-bit operand's tile, lying as it does in memory. The padding puts eight rows in eight different banks.
template <class H, class P, class O>
struct HalfTile {
  static constexpr int kPitch = (O::kAlongDepth ? P::kDepth : O::kLines) + 8;
  static constexpr int kElements = (O::kAlongDepth ? O::kLines : P::kDepth) * kPitch;

  static AT_INLINE u32 offset(u32 line, u32 k) {
    return O::kAlongDepth ? line * kPitch + k : k * kPitch + line;
  }

  template <class I, class Copy>
  static AT_INLINE void fill(H* tile, Copy copy, Span<I> lines, I first, I depth) {
    for_each_share<P, O>([&](int, u32 line, u32 k) AT_LAMBDA {
      // Eight threads write at once. If that is several rows, they take rows that share no bank.
      if constexpr (constexpr int kRun = (kPitch - 8) / 8; O::kWidth == 8 && (kRun == 2 || kRun == 4)) {
        u32& row = O::kAlongDepth ? line : k;
        row = row / 8 * 8 + row % (8 / kRun) * kRun + row % 8 / (8 / kRun);
      }
      copy(inside<O>(lines, line), inside_depth<P, O, I>(depth, first + k), tile + offset(line, k),
           P::kWholeSteps || first + k < depth);
    });
  }

  // 16 lines by 16 of depth. Matrix i holds the lines from 8 * (i % 2) and the depth from 8 * (i / 2).
  static AT_INLINE void fragment(u32 (&to)[4], const H* tile, u32 line, u32 k) {
    const u32 matrix = thread_index() % kWarp / 8, within = thread_index() % 8;
    load_matrices<!O::kAlongDepth>(
        to, tile + offset(line + matrix % 2 * 8, k + matrix / 2 * 8) + within * kPitch);
  }
};

template <class H, int N>
AT_INLINE void place_vector(H* to, vec<f32, N> v, bool live) {
  store<N, Space::Shared>(to, live ? v : splat<N>(0.0f));
}

// Each warp owns Down x Across squares of 16x16, and `Stages` steps of the operands are on their way at once.
// copy_a(row, k, to, live) puts a vector of H at `to`, or zeros unless `live`, and may do so asynchronously.
template <class H, class P, int Down, int Across, int Stages, class I, class CopyA, class CopyB, class Finish>
AT_INLINE void tensor_product(Place<I> place, CopyA copy_a, CopyB copy_b, Finish finish) {
  using TileA = HalfTile<H, P, typename P::A>;
  using TileB = HalfTile<H, P, typename P::B>;
  constexpr int kWarpsAcross = P::B::kLines / (16 * Across);
  const u32 warp = thread_index() / kWarp, lane = thread_index() % kWarp;
  const u32 row = warp / kWarpsAcross * (16 * Down), column = warp % kWarpsAcross * (16 * Across);
  const auto buffer = [](u32 stage) AT_LAMBDA {
    return reinterpret_cast<H*>(shared_memory()) + stage * (TileA::kElements + TileB::kElements);
  };
  const auto start = [&](u32 stage, I first) AT_LAMBDA {
    if (first < place.depth) {
      TileA::fill(buffer(stage), copy_a, place.rows, first, place.depth);
      TileB::fill(buffer(stage) + TileA::kElements, copy_b, place.columns, first, place.depth);
    }
    commit_copies();
  };

  f32 sums[Down][Across * 2][4] = {};
  AT_KEEP_LOOP for (u32 stage = 0; stage < Stages - 1; ++stage) start(stage, I(stage) * P::kDepth);
  u32 stage = 0;
  AT_KEEP_LOOP for (I first = 0; first < place.depth; first += P::kDepth) {
    await_copies<Stages - 2>();
    barrier();
    start(stage == 0 ? Stages - 1 : stage - 1, first + (Stages - 1) * P::kDepth);
    AT_UNROLL for (int k = 0; k < P::kDepth; k += 16) {
      u32 right[Across][4];
      AT_UNROLL for (int j = 0; j < Across; ++j) {
        TileB::fragment(right[j], buffer(stage) + TileA::kElements, column + 16 * j, k);
      }
      AT_UNROLL for (int i = 0; i < Down; ++i) {
        u32 left[4];
        TileA::fragment(left, buffer(stage), row + 16 * i, k);
        AT_UNROLL for (int j = 0; j < Across * 2; ++j) {
          mma(H(), sums[i][j], left, right[j / 2][j % 2], right[j / 2][j % 2 + 2]);
        }
      }
    }
    stage = stage == Stages - 1 ? 0 : stage + 1;
  }

  // A fragment holds pairs of elements. Going through shared memory gives the epilogue whole vectors.
  constexpr int kPitch = P::B::kLines + 8;
  constexpr int N = P::kResultWidth;
  // A vector of eight is read in halves. The first halves lie together, so that no two share a bank.
  const auto result = [](u32 i, u32 j) AT_LAMBDA {
    return reinterpret_cast<f32*>(shared_memory()) + i * kPitch +
           (N == 8 ? j / 4 % 2 * (kPitch / 2) + j / 8 * 4 + j % 4 : j);
  };
  await_copies<0>();
  barrier();
  AT_UNROLL for (int i = 0; i < Down * 2; ++i) {
    AT_UNROLL for (int j = 0; j < Across * 2; ++j) {
      const f32* pair = sums[i / 2][j] + i % 2 * 2;
      store<2, Space::Shared>(result(row + 8 * i + lane / 4, column + 8 * j + lane % 4 * 2),
                              vec<f32, 2>{{pair[0], pair[1]}});
    }
  }
  barrier();
  AT_KEEP_LOOP for (u32 at = thread_index() * N; at < P::A::kLines * P::B::kLines; at += P::kThreads * N) {
    const u32 i = at / P::B::kLines, j = at % P::B::kLines;
    const I m = place.rows.first + i, n = place.columns.first + j;
    if (m < place.rows.count && n < place.columns.count) {
      constexpr int kPart = N < 4 ? N : 4;
      vec<vec<f32, kPart>, N / kPart> parts;
      AT_UNROLL for (int part = 0; part < N / kPart; ++part) parts.lane[part] =
          load<kPart, kPart>(result(i, j + 4 * part));
      finish(m, n, bit_cast<vec<f32, N>>(parts));
    }
  }
}

}  // namespace at

// Everything that names the GPU itself: built-in variables, barriers and PTX instructions. The rest of the
// prelude is plain C++ over these, and over the C maths functions that NVRTC declares by itself.
#pragma once

#include "autotune/scalar.h"

#define AT_INLINE __device__ __forceinline__
#define AT_LAMBDA __attribute__((always_inline))
#define AT_UNROLL _Pragma("unroll")
#define AT_KEEP_LOOP _Pragma("unroll 1")
#define AT_KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)

namespace at {

AT_INLINE u32 thread_index() { return threadIdx.x; }
AT_INLINE u32 block_index() { return blockIdx.x; }
AT_INLINE void barrier() { __syncthreads(); }

AT_INLINE char* shared_memory() {
  extern __shared__ __align__(16) char dynamic_shared_memory[];
  return dynamic_shared_memory;
}

// The whole warp must call it.
AT_INLINE u32 shuffle_xor(u32 word, int lanes) { return __shfl_xor_sync(0xffffffffu, word, lanes); }

// One access of T's size. `address` must be a multiple of it.
template <class T>
AT_INLINE T read_aligned(const void* address) {
  return *static_cast<const T*>(address);
}
template <class T>
AT_INLINE void write_shared(void* address, T value) {
  *static_cast<T*>(address) = value;
}
// NVRTC often takes a wide store apart unless it is spelt out.
template <class T>
AT_INLINE void write_global(void* address, T value) {
  if constexpr (sizeof(T) == 16) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(address)),
                 "r"(value.words[0]), "r"(value.words[1]), "r"(value.words[2]), "r"(value.words[3])
                 : "memory");
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(address)),
                 "r"(value.words[0]), "r"(value.words[1])
                 : "memory");
  } else {
    *static_cast<T*>(address) = value;
  }
}

AT_INLINE f32 widen(f16 half) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half.bits));
  return value;
}

AT_INLINE f16 to_f16(f32 value) {
  f16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
  return half;
}

AT_INLINE bf16 to_bf16(f32 value) {
  bf16 half;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half.bits) : "f"(value));
#else
  const u32 bits = __float_as_uint(value);
  half.bits = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  return half;
}

// Adds the products of the four u8 in `a` with the four i8 in `b` to `sum`.
AT_INLINE i32 add_byte_dot(i32 a, i32 b, i32 sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

AT_INLINE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// The rest needs sm_80.

// Starts a copy of 16 bytes from global to shared memory, or of zeros unless `live`.
AT_INLINE void copy_async(void* to, const void* from, bool live) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(live ? 16 : 0)
               : "memory");
}
AT_INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
// Waits for all but this thread's latest `Pending` groups of copies.
template <int Pending>
AT_INLINE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Four 8x8 matrices of 16-bit elements. Lane l gives the address of row l % 8 of matrix l / 8.
template <bool Transposed>
AT_INLINE void load_matrices(u32 (&to)[4], const void* row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

// c += a b, where a is 16x16 and b is 16x8, spread over the warp as PTX lays down for m16n8k16.
#define AT_DEFINE_MMA(type)                                                        \
  AT_INLINE void mma(type, f32(&c)[4], const u32(&a)[4], u32 b0, u32 b1) {         \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type          \
                 ".f32 "                                                           \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));  \
  }
AT_DEFINE_MMA(f16)
AT_DEFINE_MMA(bf16)

}  // namespace at

// Stands in for the prelude's header of this name, so that a CUDA source compiles for the CPU unchanged.
#pragma once

#include "autotune/scalar.h"
#include "services.h"

#define AT_INLINE inline
#define AT_LAMBDA
#define AT_UNROLL
#define AT_KEEP_LOOP
#define AT_KERNEL(threads) static void

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EMULATOR_DECLARE(name, ...)                  \
  float name##f(float __VA_OPT__(, float)) noexcept; \
  double name(double __VA_OPT__(, double)) noexcept;
// clang-format off
extern "C" {
EMULATOR_DECLARE(sqrt) EMULATOR_DECLARE(exp) EMULATOR_DECLARE(expm1) EMULATOR_DECLARE(log)
EMULATOR_DECLARE(log1p) EMULATOR_DECLARE(sin) EMULATOR_DECLARE(cos) EMULATOR_DECLARE(tanh)
EMULATOR_DECLARE(erf) EMULATOR_DECLARE(floor) EMULATOR_DECLARE(ceil) EMULATOR_DECLARE(trunc)
EMULATOR_DECLARE(rint) EMULATOR_DECLARE(fabs) EMULATOR_DECLARE(copysign, 2) EMULATOR_DECLARE(fmod, 2)
EMULATOR_DECLARE(pow, 2)
float fmaf(float, float, float) noexcept;
double fma(double, double, double) noexcept;
void* memcpy(void*, const void*, __SIZE_TYPE__) noexcept;
}
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return float(rsqrt(x)); }

// The linker defines these if there is such a section.
// NOLINTNEXTLINE
extern "C" __attribute__((weak, visibility("hidden"))) char __start_emulated_shared[],
    __stop_emulated_shared[];

namespace emulator {

inline Services* services;

template <class... T>
constexpr unsigned kSizes[] = {sizeof(T)..., 0};

// As the driver does: each parameter is as many bytes as the kernel declares, from the address given for it.
template <auto Kernel, class... Parameter>
constexpr Entry entry_of(void (*)(Parameter...), unsigned most_threads) {
  const auto run = [](Services* given, void** parameters) {
    services = given;
    struct Caller {
      Caller(Parameter... values) { Kernel(values...); }
    };
    Caller{*static_cast<Parameter*>(*parameters++)...};  // braces fix the order
  };
  return {most_threads, run, kSizes<Parameter...>, __start_emulated_shared, __stop_emulated_shared};
}

}  // namespace emulator

namespace at {

inline u32 thread_index() { return emulator::services->thread; }
inline u32 block_index() { return emulator::services->block; }
inline void barrier() { emulator::services->barrier(); }
inline char* shared_memory() { return emulator::services->shared; }

inline u32 shuffle_xor(u32 word, int lanes) {
  const u32 other = (thread_index() ^ lanes) % 32;
  return emulator::services->exchange({{word}})[other].words[0];
}

template <class T>
T read_aligned(const void* address) {
  emulator::services->check_aligned(address, sizeof(T));
  return *static_cast<const T*>(address);
}
template <class T>
void write_shared(void* address, T value) {
  emulator::services->check_aligned(address, sizeof(T));
  *static_cast<T*>(address) = value;
}
template <class T>
void write_global(void* address, T value) {
  emulator::services->check_aligned(address, sizeof(T));
  *static_cast<T*>(address) = value;
}

inline f32 widen(f16 half) { return emulator::services->f16_to_float(half.bits); }
inline f16 to_f16(f32 value) { return {emulator::services->float_to_f16(value)}; }
inline bf16 to_bf16(f32 value) { return {emulator::services->float_to_bf16(value)}; }

inline void copy_async(void* to, const void* from, bool live) {
  emulator::services->copy_async(to, from, live);
}
inline void commit_copies() { emulator::services->commit_copies(); }
template <int Pending>
void await_copies() {
  emulator::services->await_copies(Pending);
}

template <bool Transposed>
void load_matrices(u32 (&to)[4], const void* row) {
  emulator::services->load_matrices(to, row, Transposed);
}
inline i32 add_byte_dot(i32 a, i32 b, i32 sum) {
  for (int shift = 0; shift < 32; shift += 8) sum = i32(u32(sum) + u32(u8(a >> shift) * i8(b >> shift)));
  return sum;
}
inline void mma(f16, f32 (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  emulator::services->mma(false, c, a, b0, b1);
}
inline void mma(bf16, f32 (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  emulator::services->mma(true, c, a, b0, b1);
}

}  // namespace at

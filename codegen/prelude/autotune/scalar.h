// Element types and index arithmetic. Plain C++ with no includes, for host, CPU and CUDA sources alike.
#pragma once

#ifdef __CUDACC__
#define AT_HOST_DEVICE __host__ __device__
#else
#define AT_HOST_DEVICE
#endif

namespace at {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
#ifdef __INT64_TYPE__
using i64 = __INT64_TYPE__;
using u64 = __UINT64_TYPE__;
#else
using i64 = long long;
using u64 = unsigned long long;
#endif
using f32 = float;
using f64 = double;

// Storage only: loads widen these and stores narrow to them.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct boolean {
  u8 bits;  // any but 0 reads as true
};

AT_HOST_DEVICE constexpr i64 floor_div(i64 a, i64 b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
AT_HOST_DEVICE constexpr i64 floor_mod(i64 a, i64 b) { return a - floor_div(a, b) * b; }
AT_HOST_DEVICE constexpr i64 ceil_div(i64 a, i64 b) { return a / b + (a % b != 0 && (a < 0) == (b < 0)); }
AT_HOST_DEVICE constexpr i64 round_up(i64 a, i64 multiple) { return ceil_div(a, multiple) * multiple; }
AT_HOST_DEVICE constexpr i64 min(i64 a, i64 b) { return a < b ? a : b; }
AT_HOST_DEVICE constexpr i64 max(i64 a, i64 b) { return a > b ? a : b; }
AT_HOST_DEVICE constexpr i64 clamp(i64 value, i64 low, i64 high) { return min(max(value, low), high); }

// The least and the greatest of a run of numbers, or of one of their digits.
struct Ends {
  i64 first;
  i64 last;
};

AT_HOST_DEVICE constexpr Ends first_digit(Ends run, u64 weight, u64) {
  return {i64(run.first / weight), i64(run.last / weight)};
}

// A digit takes all its values where a greater one changes.
AT_HOST_DEVICE constexpr Ends later_digit(Ends run, u64 weight, u64 base) {
  const u64 first = run.first / weight, last = run.last / weight;
  return first / base == last / base ? Ends{i64(first % base), i64(last % base)} : Ends{0, i64(base) - 1};
}

}  // namespace at

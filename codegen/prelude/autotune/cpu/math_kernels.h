// What the functions of math.h are made of: polynomials, tables and the reduction of arguments.
#pragma once

#include "autotune/cpu/coefficients.h"
#include "autotune/cpu/pointwise.h"

namespace at::detail {

constexpr f64 kLog2E = 0x1.71547652b82fep+0;
constexpr f64 kLn2 = 0x1.62e42fefa39efp-1;
constexpr f64 kPi = 0x1.921fb54442d18p+1;
constexpr f64 kPiRest = 0x1.1a62633145c07p-53;

template <class T>
constexpr int kMantissaBits = sizeof(T) == 4 ? 23 : 52;
template <class T>
constexpr int kExponentBias = sizeof(T) == 4 ? 127 : 1023;
// Adding this rounds to an integer, and leaves it in the sum's low bits.
template <class T>
constexpr T kRounder = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;

template <class T, int N>
using Bits = vec<Signed<T>, N>;

// Coefficients come lowest first.
template <int First = 0, class T, int N, int Count>
AT_INLINE vec<T, N> polynomial(vec<T, N> x, const T (&c)[Count]) {
  if constexpr (First == Count - 1)
    return splat<N>(c[First]);
  else
    return fma(polynomial<First + 1>(x, c), x, splat<N>(c[First]));
}

// The table's entry at each index's low bits.
template <int N, int Size>
AT_INLINE vec<f32, N> look_up(const f32 (&table)[Size], vec<i32, N> index) {
  constexpr int kLanes = min(kRegisterLanes<f32>, Size);
  using Register = vec<f32, kLanes>;
  const auto instruction = [&](vec<i32, kLanes> i) AT_LAMBDA -> Register {
#if defined(AT_AVX512_MATH)
    static_assert(Size == 32);
    return __builtin_ia32_vpermi2varps512(*(const Register*)table, i, *(const Register*)(table + 16));
#elif defined(__AVX2__)
    static_assert(Size == 8);
    return __builtin_ia32_permvarsf256(*(const Register*)table, i);
#else
    i &= Size - 1;
    return Register{table[i[0]], table[i[1]], table[i[2]], table[i[3]]};
#endif
  };
  return by_register<kLanes>(instruction, index);
}

// Each lane evaluates the polynomial of its own piece; c[k] holds every piece's coefficient of x^k.
template <int First = 0, int N, int Count, int Pieces>
AT_INLINE vec<f32, N> piecewise(vec<f32, N> x, vec<i32, N> piece, const f32 (&c)[Count][Pieces]) {
  if constexpr (First == Count - 1)
    return look_up(c[First], piece);
  else
    return fma(piecewise<First + 1>(x, piece, c), x, look_up(c[First], piece));
}

// These keep NaN.
AT_POINTWISE at_least(vec<T, N> x, f64 bound) { return maximum_number(x, splat<N>(T(bound))); }
AT_POINTWISE at_most(vec<T, N> x, f64 bound) { return minimum_number(x, splat<N>(T(bound))); }

// x - n ln 2. The first part of ln 2 is short, so that its product with n is exact.
AT_POINTWISE minus_ln2_times(vec<T, N> x, vec<T, N> n) {
  constexpr T kHigh = sizeof(T) == 4 ? 0x1.62e4p-1 : 0x1.62e42fee00000p-1;
  constexpr T kLow = sizeof(T) == 4 ? kLn2 - kHigh : 0x1.a39ef35793c76p-33;
  return fma(n, splat<N>(-kLow), fma(n, splat<N>(-kHigh), x));
}

// x = n ln 2 + rest, with |rest| <= ln 2 / 2.
template <class T, int N>
struct ExpArgument {
  vec<T, N> rest;
  Bits<T, N> exponent;  // n plus the bias, in the low bits

  AT_INLINE explicit ExpArgument(vec<T, N> x) {
    const vec<T, N> rounder = kRounder<T> + kExponentBias<T>;
    const vec<T, N> sum = fma(x, splat<N>(T(kLog2E)), rounder);
    rest = minus_ln2_times(x, sum - rounder);
    exponent = (Bits<T, N>)sum;
  }
};

template <class T, int N>
AT_INLINE vec<T, N> from_exponent(Bits<T, N> biased) {
  return (vec<T, N>)(biased << kMantissaBits<T>);
}

// x 2^n for |n| up to twice the largest exponent, with gradual underflow.
AT_POINTWISE scale_widely(vec<T, N> x, Bits<T, N> n) {
  const Bits<T, N> half = n >> 1;
  return x * from_exponent<T>(half + kExponentBias<T>) * from_exponent<T>(n - half + kExponentBias<T>);
}

template <int N>
AT_INLINE vec<f64, N> exp_f64(vec<f64, N> x) {
  const ExpArgument<f64, N> argument(at_most(at_least(x, -746), 710));
  const vec<i64, N> n = argument.exponent - __builtin_bit_cast(i64, kRounder<f64> + kExponentBias<f64>);
  // Lanes that vanish are zeroed first, since underflowing takes a slow path in the CPU.
  const vec<f64, N> power = polynomial(argument.rest, kExpF64);
  return scale_widely(where(lt(x, splat<N>(-745.2)), vec<f64, N>{}, power), n);
}

#ifdef AT_AVX512_MATH
// exp(x) = 2^floor(n) power exp(rest), where n is a multiple of 1/32 and `power` comes from a table.
template <int N>
struct TableArgument {
  vec<f32, N> n, power, rest;

  AT_INLINE explicit TableArgument(vec<f32, N> x) {
    const vec<f32, N> rounder = kRounder<f32> / 32;
    const vec<f32, N> sum = fma(x, splat<N>(f32(kLog2E)), rounder);
    n = sum - rounder;
    rest = minus_ln2_times(x, n);
    power = look_up(kExp2Fractions, (vec<i32, N>)sum);
  }

  // value 2^floor(n) where `on`, else 0.
  AT_INLINE vec<f32, N> scaled(vec<f32, N> value, mask<N> on) const {
    const auto scale = [](vec<f32, 16> v, vec<f32, 16> by, mask<16> m) AT_LAMBDA -> vec<f32, 16> {
      return __builtin_ia32_scalefps512_mask(v, by, vec<f32, 16>{}, mask_bits(m), 4);
    };
    return by_register<16>(scale, value, n, on);
  }
};

// For x <= 89. The mask both replaces a clamp and keeps denormals, which are slow, from being made.
template <int N>
AT_INLINE vec<f32, N> exp_by_table(vec<f32, N> x) {
  const TableArgument<N> at(x);
  return at.scaled(fma(at.power * at.rest, polynomial(at.rest, kExpSlope), at.power), ~(x < -87.3366f));
}
#endif

// A piece's number is a parabola in x, so the pieces widen as the curve flattens.
template <int N>
AT_INLINE vec<i32, N> piece_of(vec<f32, N> x, const f32 (&parabola)[2]) {
  return (vec<i32, N>)fma(x, polynomial(x, parabola), splat<N>(kRounder<f32>));
}

// x = 2^exponent mantissa, with the mantissa in [0.75, 1.5). The exponent is -inf for 0 and inf for inf; one
// of the two is NaN when x is negative or NaN.
template <class T, int N>
struct LogArgument {
  vec<T, N> mantissa;
  vec<T, N> exponent;

  AT_INLINE explicit LogArgument(vec<T, N> x) {
#ifdef AT_AVX512_MATH
    constexpr int kLanes = kRegisterLanes<T>;
    using Register = vec<T, kLanes>;
    const auto mantissa_of = [](Register v) AT_LAMBDA -> Register {
      constexpr int kAroundOneOrNan = 0b1111;
      if constexpr (sizeof(T) == 4)
        return __builtin_ia32_getmantps512_mask(v, kAroundOneOrNan, v, 0xffff, 4);
      else
        return __builtin_ia32_getmantpd512_mask(v, kAroundOneOrNan, v, 0xff, 4);
    };
    const auto exponent_of = [](Register v) AT_LAMBDA -> Register {
      if constexpr (sizeof(T) == 4)
        return __builtin_ia32_getexpps512_mask(v, v, 0xffff, 4);
      else
        return __builtin_ia32_getexppd512_mask(v, v, 0xff, 4);
    };
    mantissa = by_register<kLanes>(mantissa_of, x);
    exponent = by_register<kLanes>(exponent_of, x) - by_register<kLanes>(exponent_of, mantissa);
#else
    const vec<T, N> zero{};
    const vec<T, N> infinity = T(__builtin_inf());
    const mask<N> tiny = lt(x, splat<N>(T(0x1p-100)));
    const auto bits = (Bits<T, N>)where(tiny, x * T(0x1p60), x);
    const Bits<T, N> n = (bits - __builtin_bit_cast(Signed<T>, T(0.75))) >> kMantissaBits<T>;
    mantissa = (vec<T, N>)(bits - (n << kMantissaBits<T>));
    exponent = convert<T>(convert<i32>(n) - (tiny & 60));
    exponent = where(lt(x, infinity), exponent, x);
    exponent = where(le(x, zero), where(lt(x, zero), splat<N>(T(__builtin_nan(""))), -infinity), exponent);
#endif
  }
};

// sin(x), or cos(x), as +-sin(|x| - n pi) with n whole, or half of an odd number.
template <bool Cosine, int N>
AT_INLINE vec<f32, N> sine_wave(vec<f32, N> x) {
  const vec<f32, N> a = abs(x);
  const vec<f32, N> rounder = kRounder<f32>;
  const vec<f32, N> inverse_pi = f32(1 / kPi);
  const vec<f32, N> sum = Cosine ? fma(a, inverse_pi, splat<N>(0.5f)) + rounder : fma(a, inverse_pi, rounder);
  const vec<f32, N> n = Cosine ? sum - rounder - 0.5f : sum - rounder;
#ifdef AT_FMA
  constexpr f32 kHigh = kPi, kMiddle = kPi - kHigh, kLow = kPi - kHigh - kMiddle + kPiRest;
  const vec<f32, N> r = fma(n, splat<N>(-kLow), fma(n, splat<N>(-kMiddle), fma(n, splat<N>(-kHigh), a)));
#else
  constexpr f64 kHigh = 0x1.921fb544p+1, kLow = kPi - kHigh + kPiRest;
  const vec<f32, N> r = convert<f32>(convert<f64>(a) - convert<f64>(n) * kHigh - convert<f64>(n) * kLow);
#endif
  // Rounding could carry a crest just past 1.
  const vec<f32, N> wave = at_most(at_least(fma(r * r * r, polynomial(r * r, kSine), r), -1), 1);
  vec<u32, N> flip = (vec<u32, N>)sum << 31;
  if constexpr (!Cosine) flip ^= (vec<u32, N>)x & 0x80000000u;
  const auto result = (vec<f32, N>)((vec<u32, N>)wave ^ flip);
  const mask<N> huge = a > 0x1p17f;
  if (__builtin_expect(!any(huge), true)) return result;
  return where(huge, each_lane([](f32 v) { return Cosine ? __builtin_cosf(v) : __builtin_sinf(v); }, x),
               result);
}

// Computed in f64 and rounded once, so that a power which f32 can hold is exact.
template <int N>
AT_INLINE vec<f32, N> pow_f32(vec<f32, N> x, vec<f32, N> y) {
  const LogArgument<f32, N> base(abs(x));
  const vec<f64, N> m = convert<f64>(base.mantissa);
  const vec<f64, N> s = (m - 1.0) / (m + 1.0);
  const vec<f64, N> log2 = fma(s, polynomial(s * s, kLog2ForPow), convert<f64>(base.exponent));
  const vec<f64, N> exponent = at_most(at_least(log2 * convert<f64>(y), -200), 200);
  const vec<f64, N> rounder = kRounder<f64> + kExponentBias<f64>;
  const vec<f64, N> sum = exponent + rounder;
  const vec<f32, N> magnitude = convert<f32>(polynomial(exponent - (sum - rounder), kExp2ForPow) *
                                             from_exponent<f64>((vec<i64, N>)sum));

  const vec<f32, N> infinity = __builtin_inff();
  const mask<N> whole = trunc(y) == y;
  const mask<N> odd = whole & (trunc(y * 0.5f) != y * 0.5f);
  const mask<N> complex = (x < 0.0f) & (x > -infinity) & ~whole;
  const mask<N> one = (y == 0.0f) | (x == 1.0f) | ((x == -1.0f) & (abs(y) == infinity));
  const vec<f32, N> result = where(odd, copysign(magnitude, x), magnitude);
  return where(one, splat<N>(1.0f), where(complex, splat<N>(__builtin_nanf("")), result));
}

// A negative exponent gives 0, unless the base is 1 or -1.
AT_POINTWISE pow_integer(vec<T, N> base, vec<T, N> exponent) {
  const vec<T, N> one = T(1);
  const mask<N> negative = lt(exponent, vec<T, N>{});
  vec<T, N> result = from_bool<T>(~negative | eq(abs(base), one));
  for (vec<T, N> rest = where(negative, exponent & one, exponent); any(to_bool(rest)); rest >>= one) {
    result = where(to_bool(rest & one), result * base, result);
    base *= base;
  }
  return result;
}

}  // namespace at::detail

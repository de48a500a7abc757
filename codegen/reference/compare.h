// Judges a kernel's output. It works on plain memory, so the bounds may be shared between processes.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "codegen/reference/interpreter.h"

namespace autotune::codegen {

// The bytes of Expected::low and Expected::high, wherever they now are.
struct Accepted {
  DType dtype = DType::F32;
  std::span<const std::int64_t> shape;
  const void* low = nullptr;
  const void* high = nullptr;
};

inline Accepted accepted(const Expected& expected) {
  return {expected.low.dtype, expected.low.shape, expected.low.bytes.data(), expected.high.bytes.data()};
}

struct Comparison {
  std::int64_t mismatches = 0;
  std::string first;  // "[3, 17] is 0.25, expected 0.4999 to 0.5001"; empty without a mismatch
};

// `actual` is the output's first element, and `strides` count elements.
Comparison compare(const Accepted& accepted, const void* actual, std::span<const std::int64_t> strides);

// Sets each element to a value that compare() rejects, where there is one, so that an element which a kernel
// skips is found whatever its dtype. The gaps between strided elements are left alone.
void poison(const Accepted& accepted, void* output, std::span<const std::int64_t> strides);

// Whether element `index` of `data` is accepted at this row-major position.
bool accepts(const Accepted& accepted, std::int64_t position, const void* data, std::int64_t index);

// The elements whose bounds are too wide to prove much: they accept an error of a tenth of the element, and
// of the output's typical element. They follow an unspecified result, or a step or a cancellation that
// rounding decides. An integer may have two neighbouring values.
std::int64_t count_vague(const Accepted& accepted);
// Estimates the share of such elements for any fraction in place of a tenth, from a few thousand of them.
double share_wider_than(const Accepted& accepted, double tolerance);

// For reports.
double element_value(DType dtype, const void* data, std::int64_t index);
std::string element_text(DType dtype, const void* data, std::int64_t index);
std::vector<std::int64_t> index_at(std::span<const std::int64_t> shape, std::int64_t position);

}  // namespace autotune::codegen

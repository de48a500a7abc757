// Which rows of a long attention the reference computes, when all of them would take minutes.
#pragma once

#include <cstdint>
#include <map>

#include "codegen/reference/index_map.h"

namespace autotune::codegen::reference {

// About as many scores as the reference takes in a second, with its noise.
inline constexpr std::int64_t kMostSampledScores = 1 << 18;

// By batch, rows of a product of this depth: the first, the last, and others spread between them. With
// `needs_whole_batch`, as in a backward pass, any row costs all the scores of its batch.
std::map<std::int64_t, Extents> sample_rows(std::int64_t batches, std::int64_t rows, std::int64_t depth,
                                            bool needs_whole_batch, std::uint64_t seed);

}  // namespace autotune::codegen::reference

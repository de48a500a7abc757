// Resizing and grid sampling, as composites over gathers.
#pragma once

#include <cstdint>

#include "codegen/graph/builder.h"

namespace autotune::codegen {

struct Filter {
  enum class Kind : std::uint8_t { Nearest, Linear, Cubic };

  Kind kind = Kind::Nearest;
  double cubic_slope = -0.75;
  double width = 1;               // above 1, it is stretched, against aliasing
  bool excludes_outside = false;  // taps past an edge get no weight, instead of the edge's value
};

// Dimension `dim` gets an element for each of the float `coordinates`. Nearest takes their floors.
Value resample(GraphBuilder& b, const Value& x, int dim, const Value& coordinates, const Filter& filter);
// Each element along `dim` is repeated, which needs no gather.
Value repeat_elements(GraphBuilder& b, const Value& x, int dim, const Size& times);
// The floor of their product. A symbolic size needs a factor that is a multiple of 2^-10.
Size scaled_size(const Size& size, double factor);

enum class GridPadding : std::uint8_t { Zeros, Border, Reflection };
GridPadding grid_padding_named(std::string_view name);

// As PyTorch's, in any number of dimensions.
Value grid_sample(GraphBuilder& b, const Value& x, const Value& grid, Filter::Kind kind, GridPadding padding,
                  bool align_corners);

}  // namespace autotune::codegen

// Arc tangents, sines and cosines, as composites.
#pragma once

#include "codegen/graph/builder.h"

namespace autotune::codegen {

Value arc_tangent(GraphBuilder& b, const Value& x);
Value arc_sine(GraphBuilder& b, const Value& x);
Value arc_cosine(GraphBuilder& b, const Value& x);

}  // namespace autotune::codegen

#include "driver/measure/floor.h"

#include <algorithm>

#include "driver/tensor_files/strided.h"
#include "runtime/base/error.h"

namespace autotune::driver {

Floors build_floors(Builder& builder, const SymbolValues& sizes) {
  const Signature& signature = builder.op().signature();
  Work work = builder.op().work(sizes);
  auto bytes = work.bytes.begin();
  for (const auto* tensors : {&signature.inputs, &signature.outputs}) {
    for (const TensorSpec& spec : *tensors) {
      const std::int64_t extent = strided_extent(evaluate(spec.shape, sizes), evaluate(spec.strides, sizes));
      *bytes = std::min(*bytes, extent * byte_size(spec.dtype));
      ++bytes;
    }
  }
  const FloorSources floor = builder.target().toolchain->floor(
      {work.bytes, signature.inputs.size(), signature.symbols.size(),
       static_cast<std::int64_t>(work.product_flops), builder.settings().threads});
  const Library library = builder.build({&floor.sources, 1}, floor.flags).front();
  if (!library.verdict.ok())
    fail(ErrorKind::WorkFailed, "the floor's loops do not compile: {}", library.verdict.message);
  Floors floors;
  for (const auto& [description, config] : floor.loops)
    floors.loops.push_back({description, {library.path, config}});
  if (floor.peak) floors.peak = Built{library.path, *floor.peak};
  return floors;
}

}  // namespace autotune::driver

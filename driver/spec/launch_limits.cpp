#include "driver/spec/launch_limits.h"

namespace autotune::driver {
namespace {

constexpr std::int64_t kMostThreadsInBlock = 1024;
constexpr std::int64_t kMostBlocksInYOrZ = 65535;

}  // namespace

codegen::DeviceKernel describe_launch(const BoundKernel& kernel, const StepSpec& step,
                                      const NumberPrinter& numbers) {
  const auto known = [&](const Expression& size, std::int64_t least, std::int64_t most,
                         std::string_view what) {
    if (kernel.is_computed_field(size) || !numbers.is_constant(size)) return least;
    const std::int64_t value = numbers.whole(size);
    if (value < least || value > most)
      bad_input("{} is {}, and CUDA allows {} to {}", what, value, least, most);
    return value;
  };
  std::int64_t threads = 1;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    known(step.grid[axis], 1, axis == 0 ? INT32_MAX : kMostBlocksInYOrZ, fmt::format("grid[{}]", axis));
    threads *= known(step.block[axis], 1, kMostThreadsInBlock, fmt::format("block[{}]", axis));
  }
  if (threads > kMostThreadsInBlock)
    bad_input("the block has {} threads, and CUDA allows {}", threads, kMostThreadsInBlock);
  return {step.entry, static_cast<int>(threads),
          static_cast<int>(known(step.shared_bytes, 0, INT32_MAX, "shared_bytes"))};
}

}  // namespace autotune::driver

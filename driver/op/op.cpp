#include "driver/op/op.h"

#include "codegen/graph/names.h"

namespace autotune::driver {

// The lowering has already contracted what may be: `x * s - max` as one FMA would break a softmax.
std::vector<std::string> KernelSource::device_flags() const {
  return {"--std=c++17", "--fmad=false", "--device-as-default-execution-space", "-w"};
}

void Op::rename(const std::string& name) {
  info_.name = name;
  info_.identifier = codegen::snake_case_identifier(name);
  naming_.force = Naming::Force::Sole;
}

}  // namespace autotune::driver

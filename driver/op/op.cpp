#include "driver/op/op.h"

#include "codegen/graph/names.h"

namespace autotune::driver {

void Op::rename(const std::string& name) {
  info_.name = name;
  info_.identifier = codegen::snake_case_identifier(name);
  naming_.force = Naming::Force::Sole;
}

}  // namespace autotune::driver

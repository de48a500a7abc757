// Between the types of <autotune/driver.h> and the driver's own.
#pragma once

#include <autotune/driver.h>

#include <memory>

#include "driver/workload/workload.h"
#include "runtime/base/error.h"

namespace autotune::api {

struct Op::State {
  std::unique_ptr<const driver::Workload> op;
};

#pragma GCC visibility push(hidden)

struct Access {
  static Op wrap(std::unique_ptr<driver::Workload> op) {
    return Op(std::make_shared<Op::State>(std::move(op)));
  }
  static const driver::Workload& unwrap(const Op& op) { return *op.state_->op; }
};

Error exported(const autotune::Error& error);

// Runs `job`, and throws our errors as the public type.
template <typename Job>
decltype(auto) at_boundary(const Job& job) {
  try {
    return job();
  } catch (const autotune::Error& error) {
    throw exported(error);
  }
}

DType exported(autotune::DType dtype);
Shape exported(const autotune::Shape& shape);
// These throw BadInput.
autotune::DType imported(DType dtype);
autotune::Tensor imported(Tensor tensor, const std::string& name);

#pragma GCC visibility pop

}  // namespace autotune::api

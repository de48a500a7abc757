// A spec with other dtypes or strides than it was written with. Both throw BadInput if it has no way to say
// them.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "runtime/base/dtype.h"

namespace autotune::driver {

// The float types among the entries' template arguments and the values of -D options become this one.
void retype_spec(nlohmann::ordered_json& spec, DType dtype);

// Sets each number that is a tensor's stride. `strides_of` takes a shape, and both are expressions.
void restride_spec(
    nlohmann::ordered_json& spec,
    const std::function<std::vector<std::string>(const std::vector<std::string>&)>& strides_of);

}  // namespace autotune::driver

// An op as one file that needs no other: its stored source, the values that ship with it, and its naming.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "driver/workload/workload.h"

namespace autotune::driver {

std::string pack_op(const Workload& op);

bool is_packed_op(std::string_view bytes);
// `label` names the file in messages. Throws BadInput.
std::unique_ptr<Workload> unpack_op(std::string_view bytes, const std::string& label);

}  // namespace autotune::driver

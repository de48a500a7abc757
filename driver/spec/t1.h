// T1, the autotuning community's description of a tuning problem.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace autotune::driver {

bool is_t1_document(const nlohmann::ordered_json& document);

// The same problem as a kernel spec. Keys that mean nothing here are ignored. Throws BadInput.
nlohmann::ordered_json t1_to_spec(const nlohmann::ordered_json& document);

}  // namespace autotune::driver

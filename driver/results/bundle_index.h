// bundle.json: it marks a folder as a bundle, and lists what is in it for people and for packaging tools.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "runtime/store/store.h"

namespace autotune::driver {

// A build as the index lists it.
nlohmann::ordered_json index_entry(const Manifest& manifest);

// Lists the builds that the bundle has now. Throws Unavailable.
void publish_bundle_index(const Store& bundle);

// Throws Unavailable if the folder is a bundle of a later format.
void require_known_bundle_format(const std::string& folder);

}  // namespace autotune::driver

// What export and import share: writing a build into a store or a bundle, and the order to do it in.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "driver/bundle/source_store.h"
#include "runtime/system/files.h"

namespace autotune::driver {

using BuildsByOp = std::map<std::string, std::vector<Manifest>>;

// The ops' ids, with each model after its pieces: a copy that stops half-way leaves no model without them.
std::vector<std::string> pieces_first(const BuildsByOp& ops);

// Publishes those of the manifest's files that `contents` has, and then the manifest. The caller holds the
// locks. Throws Unavailable.
void publish_build(const Store& store, const BuildFiles& files, Access access);

}  // namespace autotune::driver

// The source of a user's kernel stays in the stores that tune it, and goes into no bundle unasked.
#pragma once

#include "runtime/store/store.h"

namespace autotune::driver {

// Whether it is a user's kernel, and has no source.
bool lacks_source(const StoredOp& op);

// Takes the source and the compiler's options out of a user's kernel. False if it had neither.
bool strip_source(Manifest& manifest);

// Gives `source` to the op's builds that came without one. Throws Unavailable.
void restore_source(const Store& store, const std::string& op_id, const std::string& source);

}  // namespace autotune::driver

// A search's result in words.
#pragma once

#include "driver/measure/limit.h"
#include "tuner/search/search.h"

namespace autotune::driver {

// Why the winner won, and what bounds it now. Empty if there is nothing to say.
std::string explain(const tuner::SearchResult& found, const KernelSource& source, const Limit& limit);

}  // namespace autotune::driver

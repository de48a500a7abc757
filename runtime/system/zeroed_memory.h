// Host memory for weights and results, which are large and are read from end to end.
#pragma once

#include <cstddef>
#include <memory>

namespace autotune {

// Aligned as a workspace is, and never null. Large buffers lie side by side in huge pages, which spares most
// page faults and TLB misses. Throws std::bad_alloc.
std::shared_ptr<void> zeroed_memory(std::size_t bytes);

}  // namespace autotune

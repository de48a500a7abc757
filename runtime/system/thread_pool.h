// The parallel-for that kernels get unless the host brings its own.
#pragma once

#include <autotune/kernel_abi.h>

namespace autotune {

enum class TeamSize {
  Adaptive,  // smaller while other work takes cores from it
  Fixed,     // for timing and checking
};

// A context that runs task i on thread i % threads; thread 0 is the caller. It is a plain value, which any
// number of threads may use at once, also in the child of a fork. It never uses more threads than the process
// has cores.
//
// The threads are OpenMP's. A process that has loaded an OpenMP runtime, as PyTorch does, shares its threads.
// Otherwise the first parallel call loads libgomp, and without that tasks run one after another.
AutotuneKernelContext cpu_context(int threads, TeamSize size = TeamSize::Adaptive);

// The file of the OpenMP runtime in use, or null if there is none.
const char* thread_runtime_path();

}  // namespace autotune

// Which primitives an op is read into.
#pragma once

namespace autotune::codegen {

// Mending an expansion changes the op id of every graph that has it. A graph is read as release 0.1.0 read it
// only to find what that release committed for it.
enum class Expansions { Current, FirstRelease };

}  // namespace autotune::codegen

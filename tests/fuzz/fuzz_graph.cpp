// Any text is either a graph, which then has an id and a name, or is refused as bad input.
#include <cstdlib>

#include "codegen/graph/names.h"
#include "codegen/graph/op_id.h"
#include "codegen/graph/read_json.h"
#include "runtime/base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace autotune;
  try {
    const codegen::Graph graph = codegen::read_graph_json({data, size}, "fuzz");
    if (codegen::op_id(graph).empty() || codegen::snake_case_identifier(graph.name).empty()) std::abort();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
  }
  return 0;
}

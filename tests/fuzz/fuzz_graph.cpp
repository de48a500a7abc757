// Any text is either a graph, which then has an id and a name, or is refused as bad input.
#include <cstdlib>
#include "codegen/graph/names.h"
#include "codegen/graph/op_id.h"
#include "codegen/graph/read_json.h"
#include "fuzzing.h"

namespace autotune {
namespace {

void fuzz(std::string_view bytes) {
  is_accepted([&] {
    const codegen::Graph graph = codegen::read_graph_json(bytes, "fuzz");
    if (codegen::op_id(graph).empty() || codegen::snake_case_identifier(graph.name).empty()) std::abort();
  });
}

}  // namespace
}  // namespace autotune

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  autotune::fuzz({data, size});
  return 0;
}

// Any text is either a kernel spec or a T1 file, or is refused as bad input. Any text scans as a source.
#include <nlohmann/json.hpp>

#include "driver/spec/source_files.h"
#include "driver/spec/spec.h"
#include "driver/spec/t1.h"
#include "runtime/text/json.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace autotune;
  using namespace autotune::driver;
  scan_source({data, size});
  try {
    const nlohmann::ordered_json document = parse_json_text({data, size}, "fuzz");
    read_kernel_spec(is_t1_document(document) ? t1_to_spec(document) : document);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
  }
  return 0;
}

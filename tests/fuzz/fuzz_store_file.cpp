// Any bytes in a file of a store, a bundle or a profile are either read, or are reported as damaged.
#include <nlohmann/json.hpp>

#include "driver/results/result.h"
#include "driver/spec/stored_spec.h"
#include "driver/workload/read_op.h"
#include "fuzzing.h"
#include "runtime/base/hash.h"
#include "runtime/load/abi_check.h"
#include "runtime/store/demand.h"
#include "runtime/store/layout.h"
#include "runtime/store/manifest_json.h"
#include "runtime/store/plan.h"

namespace autotune {
namespace {

void fuzz(std::string_view bytes) {
  const auto attempt = [](const auto& read) {
    is_accepted(read, {ErrorKind::BadInput, ErrorKind::WorkFailed, ErrorKind::Unavailable});
  };
  // Checksums would keep the fuzzer out of what they guard.
  const std::string sealed = layout::seal(bytes), head = R"({"format":1,"checksum":")";
  const std::string manifest_file =
      fmt::format("{}{}\",\"manifest\":{}}}\n", head, Hasher().add(head).add(bytes).hex(), bytes);
  why_abi_is_unknown(bytes);
  attempt([&] { layout::parse_name_file(sealed); });
  attempt([&] { write_plan(read_plan(bytes)); });
  attempt([&] { write_demands(read_demands(bytes)); });
  attempt([&] { write_naming(read_naming(bytes)); });
  attempt([&] { write_signature(read_signature(bytes)); });
  attempt([&] { driver::without_user_text(bytes); });
  if (!driver::is_stored_spec(bytes))
    attempt([&] { driver::restore_op(bytes); });  // a spec's would read files
  attempt([&] {
    const Manifest manifest = read_manifest(manifest_file);
    write_manifest(manifest);
    for (const Bucket& bucket : manifest.buckets) {
      find_bucket(manifest.buckets, bucket.low);
      driver::to_json(driver::read_result(Store("/"), manifest, bucket));
      integer_knobs(bucket.ranking.front().config);
    }
  });
}

}  // namespace
}  // namespace autotune

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  autotune::fuzz({data, size});
  return 0;
}

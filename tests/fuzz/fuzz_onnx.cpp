// Any bytes are either a model, which can then be cut and stored, or a tensor, or are refused as bad input.
#include "driver/workload/make_plan.h"
#include "driver/workload/workload.h"
#include "fuzzing.h"

namespace autotune {
namespace {

void fuzz(std::string_view bytes) {
  is_accepted([&] { driver::read_tensor_proto(bytes, "fuzz"); });
  is_accepted([&] {
    const auto model =
        driver::make_onnx_workload(driver::read_onnx_in_part(bytes, "fuzz", std::nullopt, {}, {}));
    model->stored_source();
    if (model->is_cut()) write_plan(driver::make_plan(*model));
  });
}

}  // namespace
}  // namespace autotune

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  autotune::fuzz({data, size});
  return 0;
}

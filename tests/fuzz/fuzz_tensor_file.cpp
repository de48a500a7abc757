// Any bytes are either tensors that survive being written again, or are refused as bad input.
#include <algorithm>
#include <cstdlib>
#include "driver/tensor_files/tensor_files.h"
#include "fuzzing.h"

namespace autotune {
namespace {

bool are_same(const Tensor& a, const Tensor& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.bytes == b.bytes;
}

void fuzz(std::string_view bytes) {
  Tensor array;
  if (is_accepted([&] { array = driver::parse_npy(bytes, "fuzz"); }) && array.dtype != DType::BF16 &&
      !are_same(array, driver::parse_npy(driver::npy_header(array) + std::string(array.as_text()), "fuzz")))
    std::abort();

  std::vector<driver::NamedTensor> tensors;
  if (!is_accepted([&] { tensors = driver::parse_safetensors(bytes, "fuzz"); })) return;
  std::string file = driver::safetensors_header(tensors);
  for (const driver::NamedTensor& named : tensors) file += named.tensor.as_text();
  const auto same = [](const auto& a, const auto& b) {
    return a.name == b.name && are_same(a.tensor, b.tensor);
  };
  if (!std::ranges::is_permutation(tensors, driver::parse_safetensors(file, "fuzz"), same)) std::abort();
}

}  // namespace
}  // namespace autotune

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  autotune::fuzz({data, size});
  return 0;
}

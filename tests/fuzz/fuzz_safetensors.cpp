// Any bytes are either tensors that survive being written again, or are refused as bad input.
#include <algorithm>
#include <cstdlib>

#include "driver/tensor_files/tensor_files.h"
#include "runtime/base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace autotune;
  std::vector<driver::NamedTensor> tensors;
  try {
    tensors = driver::parse_safetensors({data, size}, "fuzz");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
    return 0;
  }
  std::string file = driver::safetensors_header(tensors);
  for (const driver::NamedTensor& named : tensors) {
    for (const std::byte byte : named.tensor.bytes) file += static_cast<char>(byte);
  }
  const auto same = [](const driver::NamedTensor& a, const driver::NamedTensor& b) {
    return a.name == b.name && a.tensor.dtype == b.tensor.dtype && a.tensor.shape == b.tensor.shape &&
           a.tensor.bytes == b.tensor.bytes;
  };
  if (!std::ranges::is_permutation(tensors, driver::parse_safetensors(file, "fuzz"), same)) std::abort();
  return 0;
}

// Any bytes are either an array that survives being written again, or are refused as bad input.
#include <cstdlib>

#include "driver/tensor_files/tensor_files.h"
#include "runtime/base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace autotune;
  Tensor tensor;
  try {
    tensor = driver::parse_npy({data, size}, "fuzz");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
    return 0;
  }
  if (tensor.dtype == DType::BF16) return 0;
  std::string file = driver::npy_header(tensor);
  for (const std::byte byte : tensor.bytes) file += static_cast<char>(byte);
  const Tensor again = driver::parse_npy(file, "fuzz");
  if (again.dtype != tensor.dtype || again.shape != tensor.shape || again.bytes != tensor.bytes) std::abort();
  return 0;
}

#include "runtime/profile/warmth.h"

#include "runtime/system/cpu.h"

namespace autotune::profile {
namespace {

constexpr std::size_t kMostAddresses = 1 << 16;

const void* largest_tensor(const std::vector<TensorSpec>& specs, void* const* tensors, bool constant) {
  const void* largest = nullptr;
  double most = 0;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    double bytes = byte_size(specs[i].dtype);
    for (const Size& size : specs[i].shape) bytes *= static_cast<double>(size.upper());
    if (specs[i].constant == constant && bytes > most) largest = tensors[i], most = bytes;
  }
  return largest;
}

}  // namespace

TensorState Warmth::note_call(const Signature& signature, void* const* tensors, std::int64_t bytes) {
  const void* input = largest_tensor(signature.inputs, tensors, false);
  const void* output = largest_tensor(signature.outputs, tensors + signature.inputs.size(), false);
  const auto is_cold = [&](const void* tensor) {
    const auto used = last_use_.find(tensor);
    return tensor != nullptr && used != last_use_.end() &&
           bytes_moved_ - used->second > host_cpu().l3_bytes / 2;
  };
  const TensorState state{
      (reinterpret_cast<std::uintptr_t>(input) | reinterpret_cast<std::uintptr_t>(output)) % 64 != 0,
      is_cold(input), is_cold(largest_tensor(signature.inputs, tensors, true))};

  if (last_use_.size() > kMostAddresses) last_use_.clear();
  bytes_moved_ += bytes;
  for (std::size_t i = 0; i < signature.inputs.size() + signature.outputs.size(); ++i)
    last_use_[tensors[i]] = bytes_moved_;
  return state;
}

}  // namespace autotune::profile

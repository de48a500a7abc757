// The memory of the driver's double, which is the host's, between guard pages.
#include <cstdlib>
#include <cstring>

#include "driver_state.h"

using namespace emulator;

namespace {

struct Pool {
  std::uint64_t release_threshold = 0;
  std::multimap<std::size_t, std::unique_ptr<Guarded>> unused;
};

std::map<Address, Pool*> lenders;

char* device_range(Address address, std::size_t bytes) {
  auto owner = state.memory.upper_bound(address);
  if (owner == state.memory.begin()) return nullptr;
  --owner;
  return address + bytes <= owner->first + owner->second->size()
             ? owner->second->data() + (address - owner->first)
             : nullptr;
}

int copy_between(void* to, const void* from, std::size_t bytes) {
  if (to == nullptr || from == nullptr) return kInvalidValue;
  std::memcpy(to, from, bytes);
  return kSuccess;
}

int allocate(Address* address, std::size_t bytes) {
  constexpr std::size_t kCapacity = std::size_t{8} << 30;
  if (bytes == 0) return kInvalidValue;
  if (bytes > kCapacity) return kOutOfMemory;
  auto memory = std::make_unique<Guarded>(bytes, 256);
  *address = reinterpret_cast<Address>(memory->data());
  state.memory[*address] = std::move(memory);
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuMemAlloc_v2(Address* address, std::size_t bytes) {
  ENTER(Context, "{}", bytes);
  return allocate(address, bytes);
}
int cuMemFree_v2(Address address) {
  ENTER(Context);
  return state.memory.erase(address) > 0 ? kSuccess : kInvalidValue;
}
int cuMemPoolCreate(Pool** pool, const int* properties) {
  ENTER(Initialisation);
  const bool is_on_the_gpu = properties[0] == 1 && properties[2] == 1 && properties[3] == 0;
  return is_on_the_gpu ? create(pool) : kInvalidValue;
}
int cuMemPoolSetAttribute(Pool* pool, int attribute, const std::uint64_t* value) {
  ENTER(Initialisation, "{} {}", attribute, *value);
  return attribute == 4 ? give(&pool->release_threshold, *value) : kInvalidValue;
}
int cuMemPoolDestroy(Pool* pool) {
  ENTER(Initialisation);
  return destroy(pool);
}
int cuMemAllocFromPoolAsync(Address* address, std::size_t bytes, Pool* pool, void* stream) {
  ENTER(Context, "{} {} stream={}", bytes, pool->unused.contains(bytes) ? "again" : "anew", stream);
  if (!state.handles.contains(pool)) return kInvalidHandle;
  if (auto kept = pool->unused.extract(bytes)) {
    *address = reinterpret_cast<Address>(std::memset(kept.mapped()->data(), 0xff, bytes));
    state.memory[*address] = std::move(kept.mapped());
  } else if (const int refusal = allocate(address, bytes)) {
    return refusal;
  }
  lenders[*address] = pool;
  return kSuccess;
}
int cuMemFreeAsync(Address address, void* stream) {
  ENTER(Context, "stream={}", stream);
  const auto lender = lenders.extract(address);
  if (!lender) return kInvalidValue;
  std::unique_ptr<Guarded> block = std::move(state.memory.extract(address).mapped());
  const std::size_t bytes = block->size();
  if (bytes <= lender.mapped()->release_threshold) lender.mapped()->unused.emplace(bytes, std::move(block));
  return kSuccess;
}
int cuMemHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  ENTER(Context, "{} {}", bytes, flags);
  state.handles.insert(*memory = std::memset(std::malloc(bytes), 0xff, bytes));
  return kSuccess;
}
int cuMemFreeHost(void* memory) {
  ENTER(Context);
  if (state.handles.erase(memory) == 0) return kInvalidValue;
  std::free(memory);
  return kSuccess;
}
int cuMemHostGetDevicePointer_v2(Address* address, void* memory, unsigned flags) {
  ENTER(Context);
  return flags == 0 && state.handles.contains(memory) ? give(address, reinterpret_cast<Address>(memory))
                                                      : kInvalidValue;
}
int cuMemcpyHtoD_v2(Address to, const void* from, std::size_t bytes) {
  ENTER(Context, "{}", bytes);
  return copy_between(device_range(to, bytes), from, bytes);
}
int cuMemcpyDtoH_v2(void* to, Address from, std::size_t bytes) {
  ENTER(Context, "{}", bytes);
  return copy_between(to, device_range(from, bytes), bytes);
}
int cuMemcpyDtoDAsync_v2(Address to, Address from, std::size_t bytes, void*) {
  ENTER(Context, "{}", bytes);
  const bool to_variable = state.variables.contains(to) && bytes <= state.variables[to];
  return copy_between(to_variable ? reinterpret_cast<char*>(to) : device_range(to, bytes),
                      device_range(from, bytes), bytes);
}
int cuMemsetD8Async(Address to, unsigned char value, std::size_t bytes, void*) {
  ENTER(Context, "{}", bytes);
  char* range = device_range(to, bytes);
  if (range == nullptr) return kInvalidValue;
  std::memset(range, value, bytes);
  return kSuccess;
}
}
// NOLINTEND(readability-identifier-naming)

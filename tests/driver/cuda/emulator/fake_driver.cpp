// A test double of libcuda.so.1. It refuses what the real one refuses, and runs kernels from the double of
// NVRTC on fibers. The times that it gives are the CPU's, and mean nothing.
//
//   FAKE_CUDA_LOG    a file that gets a line for each call: the process, the function and its arguments
//   FAKE_CUDA_SM     the GPU's architecture; 90 unless set
//   FAKE_CUDA_FAIL   "FUNCTION RESULT [TEXT]": calls of FUNCTION whose arguments hold TEXT give RESULT
#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "grid.h"

namespace {

using Address = unsigned long long;

enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialised = 3,
  kNoDevice = 100,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
};

struct Function {
  const emulator::Entry* entry = nullptr;
  std::string name;
  unsigned most_shared_bytes = 48 << 10;
};

struct Module {
  void* library = nullptr;
  std::map<std::string, Function> functions;
};

struct Event {
  std::chrono::steady_clock::time_point time;
  bool is_complete = false;  // only once it has been waited for
  unsigned long long position = 0;
};

struct State {
  bool initialised = false;
  int retains = 0;  // its address is the primary context
  std::string fault;
  std::map<Address, std::unique_ptr<emulator::Guarded>> memory;
  std::map<Address, std::size_t> variables;
  std::set<void*> modules, host_memory;
  std::set<Event*> events;
  unsigned long long records = 0;
} state;

// It has no destructor, since the driver may be called from exit handlers, which run after a thread's own.
struct ContextStack {
  bool empty() const { return size == 0; }
  void* back() const { return contexts.at(size - 1); }
  void push_back(void* context) { contexts.at(size++) = context; }
  void pop_back() { --size; }

  std::array<void*, 16> contexts;
  std::size_t size;
};
thread_local ContextStack context_stack;

int architecture() {
  const char* text = std::getenv("FAKE_CUDA_SM");
  return text ? static_cast<int>(std::strtol(text, nullptr, 10)) : 90;
}

enum class Needs { Nothing, Initialisation, Context };

int enter(const char* function, Needs needs, const std::string& arguments = "") {
  if (const char* path = std::getenv("FAKE_CUDA_LOG")) {
    static std::FILE* const kLog = std::fopen(path, "a");
    fmt::print(kLog, "{} {} {}\n", getpid(), function, arguments);
    std::fflush(kLog);
  }
  if (const char* rule = std::getenv("FAKE_CUDA_FAIL");
      rule && std::string_view(rule).starts_with(function + std::string(" "))) {
    char* text = nullptr;
    const auto result = static_cast<int>(std::strtol(std::strchr(rule, ' '), &text, 10));
    if (arguments.find(text) != std::string::npos) {
      if (result == kIllegalAddress) state.fault = "illegal address";
      return result;
    }
  }
  if (needs != Needs::Nothing && !state.initialised) return kNotInitialised;
  if (needs != Needs::Context) return kSuccess;
  if (context_stack.empty() || state.retains == 0) return kInvalidContext;
  return state.fault.empty() ? kSuccess : kIllegalAddress;
}

#define ENTER(needs, ...) \
  if (const int refusal = enter(__func__, Needs::needs __VA_OPT__(, fmt::format(__VA_ARGS__)))) return refusal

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
  auto memory = std::make_unique<emulator::Guarded>(bytes, 256);
  *address = reinterpret_cast<Address>(memory->data());
  state.memory[*address] = std::move(memory);
  return kSuccess;
}

template <typename T>
int give(T* to, T value) {
  *to = value;
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned flags) {
  ENTER(Nothing);
  return flags == 0 ? give(&state.initialised, true) : kInvalidValue;
}
int cuDriverGetVersion(int* version) {
  const char* text = std::getenv("FAKE_CUDA_VERSION");
  return give(version, text ? static_cast<int>(std::strtol(text, nullptr, 10)) : 13000);
}
int cuGetErrorName(int result, const char** name) {
  return give(name, result == kNoDevice         ? "CUDA_ERROR_NO_DEVICE"
                    : result == kOutOfMemory    ? "CUDA_ERROR_OUT_OF_MEMORY"
                    : result == kIllegalAddress ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                                : "CUDA_ERROR_OTHER");
}
int cuGetErrorString(int result, const char** text) {
  static std::string latest;
  latest = result == kIllegalAddress ? state.fault : fmt::format("result {}", result);
  return give(text, latest.c_str());
}

int cuDeviceGetCount(int* count) {
  ENTER(Initialisation);
  return give(count, 1);
}
int cuDeviceGet(int* device, int ordinal) {
  ENTER(Initialisation);
  return ordinal == 0 ? give(device, 0) : kInvalidValue;
}
int cuDeviceGetName(char* name, int length, int) {
  ENTER(Initialisation);
  std::snprintf(name, length, "Emulated GPU");
  return kSuccess;
}
int cuDeviceGetAttribute(int* value, int attribute, int) {
  ENTER(Initialisation, "{}", attribute);
  const std::map<int, int> known{{38, 1 << 15}, {75, architecture() / 10}, {76, architecture() % 10}};
  return known.contains(attribute) ? give(value, known.at(attribute)) : kInvalidValue;
}

int cuDevicePrimaryCtxRetain(void** context, int) {
  ENTER(Initialisation);
  ++state.retains;
  return give<void*>(context, &state.retains);
}
int cuDevicePrimaryCtxRelease_v2(int) {
  ENTER(Initialisation, "live={}",
        state.memory.size() + state.modules.size() + state.host_memory.size() + state.events.size());
  return state.retains-- > 0 ? kSuccess : kInvalidContext;
}
int cuCtxGetCurrent(void** context) {
  return give(context, context_stack.empty() ? nullptr : context_stack.back());
}
int cuCtxPushCurrent_v2(void* context) {
  ENTER(Initialisation);
  if (context != &state.retains) return kInvalidContext;
  context_stack.push_back(context);
  return kSuccess;
}
int cuCtxPopCurrent_v2(void** context) {
  ENTER(Initialisation);
  if (context_stack.empty()) return kInvalidContext;
  *context = context_stack.back();
  context_stack.pop_back();
  return kSuccess;
}

int cuModuleLoadData(Module** module, const char* image) {
  const std::string_view kind(image, std::strcspn(image, " "));
  if (kind != "cubin" && kind != "ptx") return kInvalidImage;
  ENTER(Context, "{}", kind);
  char* path = nullptr;
  const long built_for = std::strtol(image + kind.size(), &path, 10);
  if (built_for > architecture() || (kind == "cubin" && built_for / 10 != architecture() / 10))
    return kNoBinaryForGpu;
  void* library = dlopen(path + 1, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return kInvalidImage;
  state.modules.insert(*module = new Module{library});
  return kSuccess;
}
int cuModuleUnload(Module* module) {
  ENTER(Context);
  if (state.modules.erase(module) == 0) return kInvalidHandle;
  dlclose(module->library);
  delete module;
  return kSuccess;
}
int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  ENTER(Context, "{}", name);
  if (!state.modules.contains(module)) return kInvalidHandle;
  const auto* entry =
      static_cast<const emulator::Entry*>(dlsym(module->library, (name + std::string("_entry")).c_str()));
  return entry ? give(function, &module->functions.try_emplace(name, Function{entry, name}).first->second)
               : kNotFound;
}
// NAME_variable describes each, as NAME_entry does a kernel.
int cuModuleGetGlobal_v2(Address* address, std::size_t* bytes, Module* module, const char* name) {
  ENTER(Context, "{}", name);
  if (!state.modules.contains(module)) return kInvalidHandle;
  const auto* variable = static_cast<const emulator::Variable*>(
      dlsym(module->library, (name + std::string("_variable")).c_str()));
  if (variable == nullptr) return kNotFound;
  *address = reinterpret_cast<Address>(variable->data);
  *bytes = state.variables[*address] = variable->bytes;
  return kSuccess;
}
int cuFuncSetAttribute(Function* function, int attribute, int value) {
  ENTER(Context, "{} {}", attribute, value);
  const int most = architecture() >= 90 ? 227 << 10 : architecture() == 80 ? 163 << 10 : 64 << 10;
  return attribute == 8 && value <= most ? give<unsigned>(&function->most_shared_bytes, value)
                                         : kInvalidValue;
}

// As on a GPU, a fault shows only in the calls that follow, and in every one of them.
int cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** parameters,
                   void** extra) {
  ENTER(Context, "{} blocks={} threads={} shared={} stream={}", function->name, grid_x, block_x, shared_bytes,
        stream);
  const unsigned blocks = grid_x * grid_y * grid_z, threads = block_x * block_y * block_z;
  if (blocks == 0 || grid_x > 0x7fffffff || grid_y > 65535 || grid_z > 65535 || threads == 0 ||
      threads > 1024 || threads > function->entry->most_threads ||
      shared_bytes > function->most_shared_bytes || extra != nullptr) {
    return kInvalidValue;
  }
  state.fault = emulator::run_grid({*function->entry,
                                    blocks,
                                    threads,
                                    shared_bytes,
                                    parameters,
                                    {grid_x, grid_y, grid_z},
                                    {block_x, block_y, block_z}});
  return kSuccess;
}

int cuMemAlloc_v2(Address* address, std::size_t bytes) {
  ENTER(Context, "{}", bytes);
  return allocate(address, bytes);
}
int cuMemFree_v2(Address address) {
  ENTER(Context);
  return state.memory.erase(address) > 0 ? kSuccess : kInvalidValue;
}
int cuMemAllocAsync(Address* address, std::size_t bytes, void* stream) {
  ENTER(Context, "{} stream={}", bytes, stream);
  return allocate(address, bytes);
}
int cuMemFreeAsync(Address address, void* stream) {
  ENTER(Context, "stream={}", stream);
  return state.memory.erase(address) > 0 ? kSuccess : kInvalidValue;
}
int cuMemHostAlloc(void** memory, std::size_t bytes, unsigned flags) {
  ENTER(Context, "{} {}", bytes, flags);
  state.host_memory.insert(*memory = std::memset(std::malloc(bytes), 0xff, bytes));
  return kSuccess;
}
int cuMemFreeHost(void* memory) {
  ENTER(Context);
  if (state.host_memory.erase(memory) == 0) return kInvalidValue;
  std::free(memory);
  return kSuccess;
}
int cuMemHostGetDevicePointer_v2(Address* address, void* memory, unsigned flags) {
  ENTER(Context);
  return flags == 0 && state.host_memory.contains(memory) ? give(address, reinterpret_cast<Address>(memory))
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

int cuStreamSynchronize(void* stream) {
  ENTER(Context, "stream={}", stream);
  return kSuccess;
}
int cuStreamIsCapturing(void* stream, int* status) {
  ENTER(Context);
  constexpr std::uintptr_t kCapturingStream = 0xca;
  return give(status, reinterpret_cast<std::uintptr_t>(stream) == kCapturingStream ? 1 : 0);
}
int cuEventCreate(Event** event, unsigned) {
  ENTER(Context);
  state.events.insert(*event = new Event);
  return kSuccess;
}
int cuEventDestroy_v2(Event* event) {
  ENTER(Context);
  if (state.events.erase(event) == 0) return kInvalidHandle;
  delete event;
  return kSuccess;
}
int cuEventRecord(Event* event, void*) {
  ENTER(Context);
  return state.events.contains(event)
             ? give(event, {std::chrono::steady_clock::now(), false, ++state.records})
             : kInvalidHandle;
}
int cuEventSynchronize(Event* event) {
  ENTER(Context);
  for (Event* other : state.events)
    other->is_complete |= other->position > 0 && other->position <= event->position;
  return kSuccess;
}
int cuEventElapsedTime(float* milliseconds, Event* start, Event* stop) {
  ENTER(Context);
  if (!start->is_complete || !stop->is_complete) return kNotReady;
  return give(milliseconds, std::chrono::duration<float, std::milli>(stop->time - start->time).count());
}
}
// NOLINTEND(readability-identifier-naming)

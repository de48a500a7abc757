// A test double of libcuda.so.1. It refuses what the real one refuses, and runs kernels from the double of
// NVRTC on fibers. The times that it gives are the CPU's, and mean nothing.
//
//   FAKE_CUDA_LOG    a file that gets a line for each call: the process, the function and its arguments
//   FAKE_CUDA_SM     the GPU's architecture; 90 unless set
//   FAKE_CUDA_VERSION  the driver's; 13000 unless set
//   FAKE_CUDA_FAIL   "FUNCTION RESULT [TEXT]": calls of FUNCTION whose arguments hold TEXT give RESULT
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

#include "driver_state.h"

namespace emulator {
namespace {

struct Event {
  std::chrono::steady_clock::time_point time;
  bool is_complete = false;  // only once it has been waited for
  unsigned long long position = 0;
};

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

int number_in(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
}

std::set<Event*> events;
unsigned long long records = 0;

}  // namespace

State state;

int architecture() { return number_in("FAKE_CUDA_SM", 90); }
int driver_version() { return number_in("FAKE_CUDA_VERSION", 13000); }

int enter(const char* function, Needs needs, const std::string& arguments) {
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

}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned flags) {
  ENTER(Nothing);
  return flags == 0 ? give(&state.initialised, true) : kInvalidValue;
}
int cuDriverGetVersion(int* version) { return give(version, driver_version()); }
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
  ENTER(Initialisation, "live={}", state.memory.size() + state.handles.size() + events.size());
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

int cuStreamSynchronize(void* stream) {
  ENTER(Context, "stream={}", stream);
  return kSuccess;
}
int cuEventCreate(Event** event, unsigned) {
  ENTER(Context);
  events.insert(*event = new Event);
  return kSuccess;
}
int cuEventDestroy_v2(Event* event) {
  ENTER(Context);
  if (events.erase(event) == 0) return kInvalidHandle;
  delete event;
  return kSuccess;
}
int cuEventRecord(Event* event, void*) {
  ENTER(Context);
  return events.contains(event) ? give(event, {std::chrono::steady_clock::now(), false, ++records})
                                : kInvalidHandle;
}
int cuEventSynchronize(Event* event) {
  ENTER(Context);
  for (Event* other : events) other->is_complete |= other->position > 0 && other->position <= event->position;
  return kSuccess;
}
int cuEventElapsedTime(float* milliseconds, Event* start, Event* stop) {
  ENTER(Context);
  if (!start->is_complete || !stop->is_complete) return kNotReady;
  return give(milliseconds, std::chrono::duration<float, std::milli>(stop->time - start->time).count());
}
}
// NOLINTEND(readability-identifier-naming)

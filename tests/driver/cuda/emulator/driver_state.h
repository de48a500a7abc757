// What the parts of the driver's double share.
#pragma once

#include <fmt/format.h>

#include <map>
#include <memory>
#include <set>
#include <string>

#include "grid.h"

namespace emulator {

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
  kUnsupportedPtx = 222,
  kInvalidHandle = 400,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kCaptureUnsupported = 900,
};

struct State {
  bool initialised = false;
  int retains = 0;  // its address is the primary context
  std::string fault;
  std::map<Address, std::unique_ptr<Guarded>> memory;
  std::map<Address, std::size_t> variables;
  std::set<void*> handles;  // of all else that the program has yet to release
};
extern State state;

int architecture();
int driver_version();

enum class Needs { Nothing, Initialisation, Context };

// Logs a call, and returns its refusal or 0.
int enter(const char* function, Needs needs, const std::string& arguments = "");

#define ENTER(needs, ...) \
  if (const int refusal = enter(__func__, Needs::needs __VA_OPT__(, fmt::format(__VA_ARGS__)))) return refusal

template <typename T>
int give(T* to, T value) {
  *to = value;
  return kSuccess;
}

template <typename T>
int create(T** handle, T value = {}) {
  state.handles.insert(*handle = new T(std::move(value)));
  return kSuccess;
}

template <typename T>
int destroy(T* handle) {
  if (state.handles.erase(handle) == 0) return kInvalidHandle;
  delete handle;
  return kSuccess;
}

}  // namespace emulator

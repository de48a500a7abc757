// The modules, launches and graphs of the driver's double.
#include <dlfcn.h>

#include <cstring>
#include <sstream>
#include <utility>
#include <vector>

#include "driver_state.h"

using namespace emulator;

namespace {

struct Function {
  const Entry* entry = nullptr;
  std::string name;
  int most_shared_bytes = (48 << 10) - own_shared_bytes();

  int own_shared_bytes() const { return static_cast<int>(entry->shared_end - entry->shared_begin); }
};

struct Module {
  void* library = nullptr;
  std::map<std::string, Function> functions;
};

// A launch, with its own copy of the parameters.
struct Node {
  const Function* function;
  Extent grid, block;
  unsigned shared_bytes;
  std::vector<std::vector<char>> parameters;

  // As on a GPU, a fault shows only in the calls that follow, and in every one of them.
  void run() {
    std::vector<void*> addresses;
    addresses.reserve(parameters.size());
    for (std::vector<char>& parameter : parameters) addresses.push_back(parameter.data());
    if (state.fault.empty())
      state.fault = run_grid({*function->entry, function->name, grid, block, shared_bytes, addresses.data()});
  }
};

using Graph = std::vector<Node>;

struct Stream {
  Graph* capture = nullptr;
};

// Tests also pass plain numbers as streams.
Graph* capture_of(void* stream) {
  return state.handles.contains(stream) ? static_cast<Stream*>(stream)->capture : nullptr;
}

bool is_capturing(void* stream) {
  constexpr std::uintptr_t kAlwaysCapturing = 0xca;
  return capture_of(stream) != nullptr || reinterpret_cast<std::uintptr_t>(stream) == kAlwaysCapturing;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuModuleLoadData(Module** module, const char* image) {
  std::istringstream words(image);
  std::string kind, built_for, path;
  int version = 0;
  std::getline(words >> kind >> built_for >> version >> std::ws, path);
  if (kind != "cubin" && kind != "ptx") return kInvalidImage;
  ENTER(Context, "{}", kind);
  const int number = std::stoi(built_for);
  if (number > architecture() || (built_for.ends_with('a') && number != architecture()) ||
      ((kind == "cubin" || built_for.ends_with('f')) && number / 10 != architecture() / 10))
    return kNoBinaryForGpu;
  if (version / 1000 > driver_version() / 1000) return kInvalidImage;
  if (kind == "ptx" && version > driver_version()) return kUnsupportedPtx;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  return library != nullptr ? create(module, {library}) : kInvalidImage;
}
int cuModuleUnload(Module* module) {
  ENTER(Context);
  if (state.handles.contains(module)) dlclose(module->library);
  return destroy(module);
}
int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  ENTER(Context, "{}", name);
  if (!state.handles.contains(module)) return kInvalidHandle;
  const auto* entry =
      static_cast<const Entry*>(dlsym(module->library, (name + std::string("_entry")).c_str()));
  return entry ? give(function, &module->functions.try_emplace(name, Function{entry, name}).first->second)
               : kNotFound;
}
// NAME_variable describes each, as NAME_entry does a kernel.
int cuModuleGetGlobal_v2(Address* address, std::size_t* bytes, Module* module, const char* name) {
  ENTER(Context, "{}", name);
  if (!state.handles.contains(module)) return kInvalidHandle;
  const auto* variable =
      static_cast<const Variable*>(dlsym(module->library, (name + std::string("_variable")).c_str()));
  if (variable == nullptr) return kNotFound;
  *address = reinterpret_cast<Address>(variable->data);
  *bytes = state.variables[*address] = variable->bytes;
  return kSuccess;
}
int cuFuncGetAttribute(int* value, int attribute, Function* function) {
  ENTER(Context, "{}", attribute);
  return attribute == 8 ? give(value, function->most_shared_bytes) : kInvalidValue;
}
int cuFuncSetAttribute(Function* function, int attribute, int value) {
  ENTER(Context, "{} {}", attribute, value);
  const int most = architecture() >= 90 ? 227 << 10 : architecture() == 80 ? 163 << 10 : 64 << 10;
  return attribute == 8 && value + function->own_shared_bytes() <= most
             ? give(&function->most_shared_bytes, value)
             : kInvalidValue;
}

int cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** parameters,
                   void** extra) {
  ENTER(Context, "{} blocks={} threads={} shared={} stream={}", function->name, grid_x, block_x, shared_bytes,
        stream);
  Node node{function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes};
  const unsigned threads = node.block.count();
  if (node.grid.count() == 0 || grid_x > 0x7fffffff || grid_y > 65535 || grid_z > 65535 || threads == 0 ||
      threads > 1024 || threads > function->entry->most_threads ||
      shared_bytes > static_cast<unsigned>(function->most_shared_bytes) || extra != nullptr) {
    return kInvalidValue;
  }
  for (const unsigned* bytes = function->entry->parameter_bytes; *bytes > 0; ++bytes) {
    const char* value = static_cast<const char*>(*parameters++);
    node.parameters.emplace_back(value, value + *bytes);
  }
  Graph* const capture = capture_of(stream);
  capture != nullptr ? capture->push_back(std::move(node)) : node.run();
  return kSuccess;
}

int cuStreamCreate(Stream** stream, unsigned) {
  ENTER(Context);
  return create(stream);
}
int cuStreamDestroy_v2(Stream* stream) {
  ENTER(Context);
  return destroy(stream);
}
int cuStreamIsCapturing(void* stream, int* status) {
  ENTER(Context);
  return give(status, is_capturing(stream) ? 1 : 0);
}
int cuStreamBeginCapture_v2(Stream* stream, int) {
  ENTER(Context);
  return state.handles.contains(stream) && !is_capturing(stream) ? create(&stream->capture)
                                                                 : kCaptureUnsupported;
}
int cuStreamEndCapture(Stream* stream, Graph** graph) {
  ENTER(Context);
  return capture_of(stream) != nullptr ? give(graph, std::exchange(stream->capture, nullptr)) : kInvalidValue;
}
int cuGraphDestroy(Graph* graph) {
  ENTER(Context);
  return destroy(graph);
}
int cuGraphInstantiateWithFlags(Graph** ready, Graph* graph, unsigned long long) {
  ENTER(Context, "nodes={}", graph->size());
  return create(ready, *graph);
}
int cuGraphLaunch(Graph* graph, void* stream) {
  ENTER(Context, "stream={}", stream);
  if (is_capturing(stream)) return kCaptureUnsupported;
  for (Node& node : *graph) node.run();
  return kSuccess;
}
int cuGraphExecDestroy(Graph* graph) {
  ENTER(Context);
  return destroy(graph);
}
}
// NOLINTEND(readability-identifier-naming)

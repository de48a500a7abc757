#include "runtime/cuda/device.h"

#include <algorithm>
#include <charconv>

#include "runtime/base/error.h"

namespace autotune::cuda {
namespace {

constexpr int kSharedBytesWithoutOptIn = 48 << 10;

thread_local std::string latest_launch_failure;

}  // namespace

Device::Device(int ordinal)
    : AutotuneDevice{launch_for_library, nullptr, set_variable_for_library},
      ordinal_(ordinal),
      info_(gpu_info(ordinal)) {
  try {
    check(api().get_device(&handle_, ordinal), "find the GPU");
    check(api().retain_primary_context(&context_, handle_), "open the GPU");
    const Current current(*this);
    void* word = nullptr;
    check(api().allocate_host(&word, sizeof(int), kHostAllocDeviceMap), "allocate the status word");
    status_word_ = static_cast<int*>(word);
    *status_word_ = AUTOTUNE_KERNEL_OK;
    Address address = 0;
    check(api().address_of_host(&address, word, 0), "map the status word");
    status = as_pointer(address);
  } catch (const Error& error) {
    close();
    throw Error(ErrorKind::Unavailable, error.what());
  }
}

Device::~Device() { close(); }

// Results are ignored: after a fault, or while the process exits, every call fails.
void Device::close() {
  if (context_ == nullptr) return;
  {
    const Current current(*this);
    for (const auto& [id, loaded] : modules_) {
      if (loaded.module != nullptr) api().unload_module(loaded.module);
    }
    if (status_word_ != nullptr) api().release_host(status_word_);
  }
  api().release_primary_context(handle_);
}

// If this fails, so does the next call, which reports it.
Device::Current::Current(const Device& device) {
  Context before = nullptr;
  api().current_context(&before);
  pushed_ = before != device.context_ && api().push_context(device.context_) == 0;
}

Device::Current::~Current() {
  Context popped = nullptr;
  if (pushed_) api().pop_context(&popped);
}

const std::string& Device::launch_failure() { return latest_launch_failure; }

int Device::take_status() const { return std::atomic_ref(*status_word_).exchange(AUTOTUNE_KERNEL_OK); }

Device::Loaded& Device::load(const AutotuneDeviceImage& image) const {
  Loaded& loaded = modules_[image.id];
  if (loaded.module == nullptr) {
    if (image.architecture > info_.architecture) {
      fail(ErrorKind::Unavailable, "the kernel is for sm_{}, and the GPU is sm_{}", image.architecture,
           info_.architecture);
    }
    // Machine code serves one major version. For a later one, the driver compiles the PTX.
    const bool runs_as_is = image.architecture / 10 == info_.architecture / 10;
    Module module = nullptr;
    check(api().load_module(&module, runs_as_is ? image.cubin : image.ptx), "load the kernel");
    loaded.module = module;
  }
  return loaded;
}

Function Device::function_for(const AutotuneLaunch& request) const {
  const std::lock_guard lock(mutex_);
  Loaded& loaded = load(*request.image);
  if (const auto known = loaded.functions.find(std::string_view(request.kernel));
      known != loaded.functions.end())
    return known->second;

  Function function = nullptr;
  check(api().get_function(&function, loaded.module, request.kernel), "find the kernel");
  if (request.shared_bytes > kSharedBytesWithoutOptIn) {
    check(api().set_function_attribute(function, kFunctionMaxDynamicShared, request.shared_bytes),
          "reserve the kernel's shared memory");
  }
  return loaded.functions[request.kernel] = function;
}

autotune_i32 Device::launch_for_library(const AutotuneKernelContext* context, const AutotuneLaunch* request) {
  const auto& self = static_cast<const Device&>(*static_cast<const AutotuneDevice*>(context->device));
  try {
    check(api().launch(self.function_for(*request), request->grid[0], request->grid[1], request->grid[2],
                       request->block[0], request->block[1], request->block[2], request->shared_bytes,
                       static_cast<Stream>(context->stream), request->parameters, nullptr),
          "launch the kernel");
    self.launches_.fetch_add(1, std::memory_order_relaxed);
    return AUTOTUNE_KERNEL_OK;
  } catch (const std::exception& error) {
    latest_launch_failure = error.what();
    return AUTOTUNE_KERNEL_DEVICE_ERROR;
  }
}

autotune_i32 Device::set_variable_for_library(const AutotuneKernelContext* context,
                                              const AutotuneDeviceImage* image, const char* name,
                                              const void* from, autotune_i64 bytes) {
  const auto& self = static_cast<const Device&>(*static_cast<const AutotuneDevice*>(context->device));
  try {
    const std::lock_guard lock(self.mutex_);
    Address to = 0;
    std::size_t room = 0;
    check(api().get_variable(&to, &room, self.load(*image).module, name), "find the kernel's variable");
    if (room < bytes) fail(ErrorKind::WorkFailed, "{} has {} bytes, and was given {}", name, room, bytes);
    check(api().copy_async(to, reinterpret_cast<Address>(from), bytes, static_cast<Stream>(context->stream)),
          "set the kernel's variable");
    return AUTOTUNE_KERNEL_OK;
  } catch (const std::exception& error) {
    latest_launch_failure = error.what();
    return AUTOTUNE_KERNEL_DEVICE_ERROR;
  }
}

Buffer::Buffer(const Device& device, std::size_t bytes) : device_(device), size_(bytes) {
  const Device::Current current(device);
  check(api().allocate(&address_, std::max<std::size_t>(bytes, 1)),
        "allocate memory");  // 0 bytes is an error
}

Buffer::~Buffer() {
  const Device::Current current(device_);
  api().release(address_);
}

StreamBuffer::StreamBuffer(std::size_t bytes, void* stream) : stream_(static_cast<Stream>(stream)) {
  if (bytes > 0) check(api().allocate_async(&address_, bytes, stream_), "allocate the workspace");
}

StreamBuffer::~StreamBuffer() {
  if (address_ != 0) api().release_async(address_, stream_);
}

int target_architecture(std::string_view target) {
  constexpr std::string_view kPrefix = "cuda:sm_";
  if (!target.starts_with(kPrefix)) return 0;
  int architecture = 0;
  const char* end = target.data() + target.size();
  const auto parsed = std::from_chars(target.data() + kPrefix.size(), end, architecture);
  return parsed.ptr == end ? std::max(architecture, 0) : 0;
}

}  // namespace autotune::cuda

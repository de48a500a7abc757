#include "runtime/device/cuda/gpu.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cuda {
namespace {

constexpr int kSharedBytesWithoutOptIn = 48 << 10;

thread_local std::string latest_launch_failure;

// Those for the latest architecture first.
void keep_builds_for_gpu(std::vector<Manifest>& builds, int device_id, std::vector<std::string>& notes) {
  const int gpu = gpu_info(device_id).architecture;
  const auto architecture = [](const Manifest& build) { return target_architecture(build.build.target); };
  std::erase_if(builds, [&](const Manifest& build) {
    if (architecture(build) <= gpu) return false;
    notes.push_back(
        fmt::format("build {} is for {}, and the GPU is sm_{}", build.build.id, build.build.target, gpu));
    return true;
  });
  std::ranges::stable_sort(builds, std::greater(), architecture);
}

}  // namespace

Gpu::Gpu(int ordinal)
    : Device({kDLCUDA, ordinal}),
      AutotuneDevice{launch_for_library, nullptr, set_variable_for_library},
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

Gpu::~Gpu() { close(); }

// Results are ignored: after a fault, or while the process exits, every call fails.
void Gpu::close() {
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
bool Gpu::enter() const {
  Context before = nullptr;
  api().current_context(&before);
  return before != context_ && api().push_context(context_) == 0;
}

void Gpu::leave() const {
  Context popped = nullptr;
  api().pop_context(&popped);
}

std::string Gpu::launch_failure() const { return latest_launch_failure; }

int Gpu::take_status() const { return std::atomic_ref(*status_word_).exchange(AUTOTUNE_KERNEL_OK); }

Gpu::Loaded& Gpu::load(const AutotuneDeviceImage& image) const {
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

Function Gpu::function_for(const AutotuneLaunch& request) const {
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

autotune_i32 Gpu::launch_for_library(const AutotuneKernelContext* context, const AutotuneLaunch* request) {
  const auto& self = static_cast<const Gpu&>(*static_cast<const AutotuneDevice*>(context->device));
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

autotune_i32 Gpu::set_variable_for_library(const AutotuneKernelContext* context,
                                           const AutotuneDeviceImage* image, const char* name,
                                           const void* from, autotune_i64 bytes) {
  const auto& self = static_cast<const Gpu&>(*static_cast<const AutotuneDevice*>(context->device));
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

void* Gpu::allocate(std::size_t bytes) const {
  const Current current(*this);
  Address address = 0;
  check(api().allocate(&address, bytes), "allocate memory");
  return as_pointer(address);
}

void Gpu::release(void* memory) const {
  const Current current(*this);
  api().release(as_address(memory));
}

void Gpu::write(void* to, const void* host, std::size_t bytes) const {
  if (bytes == 0) return;
  const Current current(*this);
  check(api().upload(as_address(to), host, bytes), "copy to the GPU");
  wait(nullptr);  // an upload from ordinary memory may still be on its way
}

void Gpu::read(void* host, const void* from, std::size_t bytes) const {
  const Current current(*this);
  if (bytes > 0) check(api().download(host, as_address(from), bytes), "copy from the GPU");
}

void Gpu::copy(void* to, const void* from, std::size_t bytes, void* after_stream) const {
  const Current current(*this);
  check(api().copy_async(as_address(to), as_address(from), bytes, static_cast<Stream>(after_stream)),
        "copy memory");
  wait(after_stream);
}

void Gpu::clear(void* to, std::size_t bytes) const {
  const Current current(*this);
  if (bytes > 0) check(api().fill_async(as_address(to), 0, bytes, nullptr), "clear memory");
  wait(nullptr);
}

void* Gpu::borrow(std::size_t bytes, void* stream) const {
  Address address = 0;
  check(api().allocate_async(&address, bytes, static_cast<Stream>(stream)), "allocate the workspace");
  return as_pointer(address);
}

void Gpu::give_back(void* memory, void* stream) const {
  api().release_async(as_address(memory), static_cast<Stream>(stream));
}

void Gpu::wait(void* stream) const {
  const Current current(*this);
  check(api().synchronize_stream(static_cast<Stream>(stream)), "wait for the stream");
}

// While a stream is being captured into a graph, an event has no time.
Device::Mark Gpu::mark(void* stream) const {
  const Current current(*this);
  int capture = 0;
  Event event = nullptr;
  if (api().capture_status(static_cast<Stream>(stream), &capture) != 0 || capture != 0 ||
      api().create_event(&event, 0) != 0)
    return nullptr;
  if (api().record_event(event, static_cast<Stream>(stream)) == 0) return event;
  api().destroy_event(event);
  return nullptr;
}

void Gpu::wait_for_mark(Mark mark) const {
  const Current current(*this);
  if (mark != nullptr) api().synchronize_event(static_cast<Event>(mark));
}

std::optional<std::int64_t> Gpu::elapsed_ns(Mark from, Mark to) const {
  const Current current(*this);
  float milliseconds = 0;
  if (from == nullptr || to == nullptr ||
      api().elapsed_milliseconds(&milliseconds, static_cast<Event>(from), static_cast<Event>(to)) != 0)
    return std::nullopt;
  return std::llround(milliseconds * 1e6);
}

void Gpu::release_mark(Mark mark) const {
  const Current current(*this);
  if (mark != nullptr) api().destroy_event(static_cast<Event>(mark));
}

int target_architecture(std::string_view target) {
  constexpr std::string_view kPrefix = "cuda:sm_";
  if (!target.starts_with(kPrefix)) return 0;
  return std::max(parse_number<int>(target.substr(kPrefix.size())).value_or(0), 0);
}

const DeviceKind kGpuKind = {
    .name = "cuda",
    .dlpack_type = kDLCUDA,
    .noun = "a CUDA device",
    .open = [](int ordinal) -> std::shared_ptr<const Device> { return std::make_shared<Gpu>(ordinal); },
    .portable_target = [](int ordinal) { return fmt::format("cuda:sm_{}", gpu_info(ordinal).architecture); },
    .keep_runnable = keep_builds_for_gpu};

}  // namespace autotune::cuda

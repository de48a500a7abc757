#include "runtime/device/cuda/gpu.h"

#include <algorithm>
#include <cmath>

#include "runtime/base/error.h"
#include "runtime/device/cuda/compatibility.h"

namespace autotune::cuda {
namespace {

thread_local std::string latest_launch_failure;

// Those for the latest architecture first.
void keep_builds_for_gpu(std::vector<Manifest>& builds, int device_id, std::vector<std::string>& notes) {
  const int gpu = gpu_info(device_id).architecture;
  const auto architecture = [](const Manifest& build) {
    return Architecture::of_target(build.build.target).value_or(Architecture{});
  };
  std::erase_if(builds, [&](const Manifest& build) {
    if (architecture(build).runs_on(gpu)) return false;
    notes.push_back(
        fmt::format("build {} is for {}, and the GPU is sm_{}", build.build.id, build.build.target, gpu));
    return true;
  });
  std::ranges::stable_sort(builds, std::greater(), architecture);
}

// The default pool returns its memory at every synchronisation, and its settings are the host program's. So
// all kernels on a GPU share a pool that keeps what it has.
std::shared_ptr<CUmemPoolHandle_st> shared_pool(int ordinal) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<CUmemPoolHandle_st>> pools;
  const std::lock_guard lock(mutex);
  if (auto known = pools[ordinal].lock()) return known;
  const PoolProperties properties{.device = ordinal};
  MemoryPool made = nullptr;
  if (api().create_pool(&made, reinterpret_cast<const CUmemPoolProps_st*>(&properties)) != 0) return nullptr;
  std::shared_ptr<CUmemPoolHandle_st> pool(made, api().destroy_pool);
  std::uint64_t kept_bytes = UINT64_MAX;
  check(api().set_pool_attribute(made, kPoolReleaseThreshold, &kept_bytes), "set up the workspace's pool");
  pools[ordinal] = pool;
  return pool;
}

}  // namespace

class Gpu::RecordedGraph final : public Recording {
 public:
  RecordedGraph(const Gpu& gpu, GraphExec graph) : gpu_(gpu), graph_(graph) {}
  ~RecordedGraph() override {
    const Current current(gpu_);
    api().destroy_graph_exec(graph_);
  }

  void replay(void* stream) const override {
    check(api().launch_graph(graph_, static_cast<Stream>(stream)), "launch the graph");
    gpu_.launches_.fetch_add(1, std::memory_order_relaxed);
  }

 private:
  const Gpu& gpu_;
  GraphExec graph_;
};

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
    pool_ = shared_pool(ordinal);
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
    pool_.reset();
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
    CodeOrigin origin = CodeOrigin::of_ptx(image.ptx);
    origin.architecture.number = image.architecture;
    require_compatible(origin, info_);
    const bool needs_ptx = origin.architecture.needs_ptx_on(info_.architecture);
    Module module = nullptr;
    check(api().load_module(&module, needs_ptx ? image.ptx : image.cubin), "load the kernel");
    loaded.module = module;
  }
  return loaded;
}

Function Gpu::function_for(const AutotuneLaunch& request) const {
  const std::lock_guard lock(mutex_);
  Loaded& loaded = load(*request.image);
  auto known = loaded.entries.find(std::string_view(request.kernel));
  if (known == loaded.entries.end()) {
    Entry found;
    check(api().get_function(&found.function, loaded.module, request.kernel), "find the kernel");
    check(api().function_attribute(&found.most_shared_bytes, kFunctionMaxDynamicShared, found.function),
          "inspect the kernel");
    known = loaded.entries.emplace(request.kernel, found).first;
  }
  Entry& entry = known->second;
  if (request.shared_bytes > entry.most_shared_bytes) {
    check(api().set_function_attribute(entry.function, kFunctionMaxDynamicShared, request.shared_bytes),
          "reserve the kernel's shared memory");
    entry.most_shared_bytes = request.shared_bytes;
  }
  return entry.function;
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
  if (!pool_) fail(ErrorKind::Unavailable, "this GPU has no memory pools: pass a workspace to each run");
  Address address = 0;
  check(api().allocate_async(&address, bytes, pool_.get(), static_cast<Stream>(stream)),
        "allocate the workspace");
  return as_pointer(address);
}

void Gpu::give_back(void* memory, void* stream) const {
  api().release_async(as_address(memory), static_cast<Stream>(stream));
}

void Gpu::wait(void* stream) const {
  const Current current(*this);
  check(api().synchronize_stream(static_cast<Stream>(stream)), "wait for the stream");
}

bool Gpu::is_capturing(void* stream) const {
  int capture = 0;
  return api().capture_status(static_cast<Stream>(stream), &capture) != 0 || capture != 0;
}

// On a stream of its own, since the default one cannot be captured, and other threads may use the caller's.
std::unique_ptr<Device::Recording> Gpu::record(const std::function<void(void* stream)>& queue) const {
  Stream stream = nullptr;
  if (api().create_stream(&stream, kStreamNonBlocking) != 0) return nullptr;
  const std::unique_ptr<CUstream_st, int (*)(Stream)> owner(stream, api().destroy_stream);
  if (api().begin_capture(stream, kCaptureRelaxed) != 0) return nullptr;
  bool is_whole = true;
  try {
    queue(stream);
  } catch (const Error&) {
    is_whole = false;  // the caller queues the work itself, and meets the error then
  }
  Graph graph = nullptr;
  if (api().end_capture(stream, &graph) != 0) return nullptr;
  GraphExec ready = nullptr;
  is_whole = is_whole && api().instantiate_graph(&ready, graph, 0) == 0;
  api().destroy_graph(graph);
  return is_whole ? std::make_unique<RecordedGraph>(*this, ready) : nullptr;
}

// While a stream is being captured into a graph, an event has no time.
Device::Mark Gpu::mark(void* stream) const {
  const Current current(*this);
  Event event = nullptr;
  if (is_capturing(stream) || api().create_event(&event, 0) != 0) return nullptr;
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

const DeviceKind kGpuKind = {
    .name = "cuda",
    .dlpack_type = kDLCUDA,
    .noun = "a CUDA device",
    .open = [](int ordinal) -> std::shared_ptr<const Device> { return std::make_shared<Gpu>(ordinal); },
    .portable_target = [](int ordinal) { return fmt::format("cuda:sm_{}", gpu_info(ordinal).architecture); },
    .keep_runnable = keep_builds_for_gpu,
    .require_loadable =
        [](std::string_view library, int ordinal) {
          require_compatible(CodeOrigin::of_ptx(library), gpu_info(ordinal));
        }};

}  // namespace autotune::cuda

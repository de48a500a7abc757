// The run worker on a GPU. After any failure it is replaced, since a kernel's fault spoils the whole process.
#include <algorithm>
#include <cstring>

#include "driver/tensor_files/strided.h"
#include "driver/workers/candidates.h"
#include "driver/workers/operands.h"
#include "driver/workers/runner.h"
#include "runtime/base/error.h"
#include "runtime/device/cuda/gpu.h"

namespace autotune::driver {
namespace {

using cuda::api;
using cuda::check;

constexpr std::size_t kDeviceZoneBytes = 4096;
constexpr unsigned char kDevicePattern = 0xff;  // NaN in every float type
constexpr std::size_t kMostBytesInCopies = 256 << 20;
constexpr std::size_t kMostCallsInBatch = 32;
// The host queues about this many launches in the time that the GPU takes to fill its L2 cache twice.
constexpr std::int64_t kLaunchesInFlush = 8;
constexpr std::int64_t kMostFlushes = 32;

std::size_t in_whole(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }
std::size_t copy_pitch(std::size_t bytes) { return in_whole(bytes, 256); }

void fill_with_pattern(const DeviceBuffer& buffer) {
  check(api().fill_async(cuda::as_address(buffer.data()), kDevicePattern, buffer.size(), nullptr),
        "fill memory");
}

std::vector<unsigned char> download(cuda::Address from, std::size_t bytes) {
  std::vector<unsigned char> values(bytes);
  if (bytes > 0) check(api().download(values.data(), from, bytes), "copy from the GPU");
  return values;
}

bool is_pattern(std::span<const unsigned char> bytes) {
  return std::ranges::all_of(bytes, [](unsigned char byte) { return byte == kDevicePattern; });
}

class CudaRunner final : public Runner {
 public:
  explicit CudaRunner(RunSetup setup);
  ~CudaRunner() override;

  RunReply answer(const RunRequest& request) override;

 private:
  // A tensor that has memory of its own.
  struct Mirror {
    std::size_t operand = 0;
    std::size_t bytes = 0;  // from its first element to its last
    bool is_written = false;
    DeviceBuffer guarded;  // for checked runs
    DeviceBuffer copies;   // for timed runs; after them, an input's untouched values
  };

  RunReply run_checked(LoadedCandidate& candidate, const RunRequest& request);
  RunReply run_timed(LoadedCandidate& candidate, const RunRequest& request);
  std::string fetch(const Mirror& mirror, std::size_t offset);
  std::string check_workspace(std::size_t bytes);
  void make_copies();
  void restore_copies(int count);
  void call(LoadedCandidate& candidate, void* const* arguments);
  double elapsed_nanoseconds();
  // Completes a list of addresses with those of the outputs that go into inputs, and of the numbers
  // that stay on the host.
  void complete_arguments(std::vector<void*>& arguments);

  RunSetup setup_;
  std::shared_ptr<const cuda::Gpu> device_;
  Device::Current current_;
  Operands operands_;  // on the host, where they are filled and judged
  std::vector<Mirror> mirrors_;
  std::vector<std::vector<void*>> timed_arguments_;  // for each copy
  Candidates candidates_;
  std::optional<Meters> meters_;
  DeviceBuffer workspace_;
  DeviceBuffer cache_filler_;
  cuda::Event start_ = nullptr;
  cuda::Event stop_ = nullptr;
};

CudaRunner::CudaRunner(RunSetup setup)
    : setup_(std::move(setup)),
      device_(std::make_shared<cuda::Gpu>(0)),
      current_(*device_),
      operands_(setup_),
      candidates_(setup_.symbols, device_) {
  if (setup_.is_users_kernel) meters_.emplace(Meters::Of::Gpu);
  for (std::size_t i = 0; i < setup_.operands.size(); ++i) {
    const Operand& operand = setup_.operands[i];
    if (operand.into >= 0) {
      mirrors_[operand.into].is_written = true;
      continue;
    }
    const std::size_t bytes = strided_extent(operand.shape, operand.strides) * byte_size(operand.dtype);
    mirrors_.push_back({i, bytes, i >= setup_.input_count,
                        DeviceBuffer(device_, in_whole(bytes, kDeviceZoneBytes) + 2 * kDeviceZoneBytes)});
  }
  for (cuda::Event* event : {&start_, &stop_}) check(api().create_event(event, 0), "make an event");
}

CudaRunner::~CudaRunner() {
  for (cuda::Event event : {start_, stop_}) api().destroy_event(event);
}

RunReply CudaRunner::answer(const RunRequest& request) {
  LoadedCandidate& candidate = candidates_.load(request);
  operands_.place(request.data, Placement::Aligned);
  const std::size_t room = in_whole(candidate.needs.workspace_bytes, kDeviceZoneBytes) + 2 * kDeviceZoneBytes;
  if (workspace_.size() < room) {
    workspace_ = {};
    workspace_ = DeviceBuffer(device_, room);
  }
  RunReply reply = request.samples > 0 ? run_timed(candidate, request) : run_checked(candidate, request);
  reply.steps_ns = candidate.steps_ns;
  return reply;
}

void CudaRunner::complete_arguments(std::vector<void*>& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (setup_.operands[i].into >= 0) arguments[i] = arguments[setup_.operands[i].into];
    if (setup_.operands[i].on_host) arguments[i] = operands_.arguments(0)[i];
  }
}

void CudaRunner::call(LoadedCandidate& candidate, void* const* arguments) {
  const int status = candidate.run(arguments, static_cast<char*>(workspace_.data()) + kDeviceZoneBytes,
                                   nullptr, device_->context({}, 1));
  if (status == AUTOTUNE_KERNEL_OK) return;
  throw Error(ErrorKind::WorkFailed, status == AUTOTUNE_KERNEL_DEVICE_ERROR ? device_->launch_failure()
                                                                            : kernel_status_text(status));
}

double CudaRunner::elapsed_nanoseconds() {
  check(api().record_event(stop_, nullptr), "run the kernel");
  check(api().synchronize_event(stop_), "run the kernel");
  float milliseconds = 0;
  check(api().elapsed_milliseconds(&milliseconds, start_, stop_), "read the time");
  return 1e6 * milliseconds;
}

RunReply CudaRunner::run_checked(LoadedCandidate& candidate, const RunRequest& request) {
  operands_.prepare_for_check(request.blank);
  std::vector<void*> arguments(setup_.operands.size());
  std::vector<std::size_t> offsets;
  for (const Mirror& mirror : mirrors_) {
    // One element in, a tensor takes the unaligned kernel.
    const std::size_t offset = request.placement == Placement::Aligned ? kDeviceZoneBytes
                               : request.placement == Placement::Back
                                   ? mirror.guarded.size() - mirror.bytes
                                   : byte_size(setup_.operands[mirror.operand].dtype);
    const cuda::Address address = cuda::as_address(mirror.guarded.data()) + offsets.emplace_back(offset);
    arguments[mirror.operand] = cuda::as_pointer(address);
    fill_with_pattern(mirror.guarded);
    if (mirror.bytes > 0)
      check(api().upload(address, operands_.arguments(0)[mirror.operand], mirror.bytes), "copy to the GPU");
  }
  complete_arguments(arguments);
  fill_with_pattern(workspace_);

  check(api().record_event(start_, nullptr), "record an event");
  call(candidate, arguments.data());
  const double nanoseconds = elapsed_nanoseconds();

  if (const int status = device_->take_status()) return {tuner::Status::Wrong, kernel_status_text(status)};
  std::string fault = check_workspace(candidate.needs.workspace_bytes);
  for (std::size_t i = 0; i < mirrors_.size() && fault.empty(); ++i) fault = fetch(mirrors_[i], offsets[i]);
  if (fault.empty()) fault = operands_.check(request);
  if (!fault.empty()) return {tuner::Status::Wrong, fault};
  return {.samples_ns = {nanoseconds}};
}

std::string CudaRunner::check_workspace(std::size_t bytes) {
  for (const std::size_t zone : {std::size_t{0}, kDeviceZoneBytes + bytes}) {
    if (!is_pattern(download(cuda::as_address(workspace_.data()) + zone, kDeviceZoneBytes)))
      return "wrote outside the workspace";
  }
  return {};
}

// Brings an output back to the host. Returns what the kernel wrote that it should not have.
std::string CudaRunner::fetch(const Mirror& mirror, std::size_t offset) {
  const std::string& label = setup_.operands[mirror.operand].label;
  const std::vector<unsigned char> all =
      download(cuda::as_address(mirror.guarded.data()), mirror.guarded.size());
  if (!is_pattern(std::span(all).first(offset)) || !is_pattern(std::span(all).subspan(offset + mirror.bytes)))
    return "wrote outside " + label;
  void* host = operands_.arguments(0)[mirror.operand];
  if (mirror.is_written) {
    std::memcpy(host, all.data() + offset, mirror.bytes);
  } else if (std::memcmp(host, all.data() + offset, mirror.bytes) != 0) {
    return "wrote to " + label;
  }
  return {};
}

// Each call of a batch has tensors of its own, so that none finds them in the cache.
void CudaRunner::make_copies() {
  std::size_t bytes = 1;
  for (const Mirror& mirror : mirrors_) bytes += copy_pitch(mirror.bytes);
  const std::size_t count = std::clamp<std::size_t>(kMostBytesInCopies / bytes, 1, kMostCallsInBatch);
  timed_arguments_.assign(count, std::vector<void*>(setup_.operands.size()));
  operands_.restore();
  for (Mirror& mirror : mirrors_) {
    const bool is_input = mirror.operand < setup_.input_count;
    const std::size_t places = count + (is_input && mirror.is_written ? 1 : 0);
    mirror.copies = DeviceBuffer(device_, places * copy_pitch(mirror.bytes));
    const cuda::Address first = cuda::as_address(mirror.copies.data());
    for (std::size_t copy = 0; copy < places; ++copy) {
      const cuda::Address address = first + copy * copy_pitch(mirror.bytes);
      if (copy < count) timed_arguments_[copy][mirror.operand] = cuda::as_pointer(address);
      if (!is_input || mirror.bytes == 0) continue;
      check(copy == 0 ? api().upload(first, operands_.arguments(0)[mirror.operand], mirror.bytes)
                      : api().copy_async(address, first, mirror.bytes, nullptr),
            "copy to the GPU");
    }
  }
  cache_filler_ =
      DeviceBuffer(device_, std::max(2 * std::size_t(device_->info().l2_bytes), kDeviceZoneBytes));
}

void CudaRunner::restore_copies(int count) {
  for (const Mirror& mirror : mirrors_) {
    if (mirror.operand >= setup_.input_count || !mirror.is_written || mirror.bytes == 0) continue;
    const auto place = [&](std::size_t copy) {
      return cuda::as_address(mirror.copies.data()) + copy * copy_pitch(mirror.bytes);
    };
    for (int copy = 0; copy < count; ++copy)
      check(api().copy_async(place(copy), place(timed_arguments_.size()), mirror.bytes, nullptr),
            "restore an input");
  }
}

RunReply CudaRunner::run_timed(LoadedCandidate& candidate, const RunRequest& request) {
  if (timed_arguments_.empty()) make_copies();
  for (std::vector<void*>& arguments : timed_arguments_) complete_arguments(arguments);
  // One call loads the module. Further warm-up calls would warm nothing that the flush leaves.
  restore_copies(1);
  const std::int64_t launches_before = device_->launches();
  call(candidate, timed_arguments_[0].data());
  const std::int64_t launches_in_call = device_->launches() - launches_before;

  const auto time_batch = [&](int calls) {
    restore_copies(calls);
    // The flush also keeps the GPU busy while the batch is queued, so that it never waits for the host.
    const std::int64_t flushes = std::min(1 + calls * launches_in_call / kLaunchesInFlush, kMostFlushes);
    for (std::int64_t flush = 0; flush < flushes; ++flush) fill_with_pattern(cache_filler_);
    check(api().record_event(start_, nullptr), "record an event");
    for (int copy = 0; copy < calls; ++copy) call(candidate, timed_arguments_[copy].data());
    return elapsed_nanoseconds();
  };
  RunReply reply;
  const auto batch = static_cast<int>(timed_arguments_.size());
  if (meters_) meters_->start();
  for (int sample = 0; sample < request.samples; ++sample) {
    double nanoseconds = 0;
    for (int left = request.calls_per_sample; left > 0; left -= batch)
      nanoseconds += time_batch(std::min(left, batch));
    reply.samples_ns.push_back(nanoseconds / request.calls_per_sample);
  }
  if (meters_) reply.readings = meters_->stop(request.samples * request.calls_per_sample);
  if (device_->take_status() != AUTOTUNE_KERNEL_OK)
    return {tuner::Status::Wrong, "a repeated call failed, though the first did not"};
  return reply;
}

}  // namespace

std::unique_ptr<Runner> make_cuda_runner(RunSetup setup) {
  return std::make_unique<CudaRunner>(std::move(setup));
}

}  // namespace autotune::driver

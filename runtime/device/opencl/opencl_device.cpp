// An OpenCL device, as a Device. Its buffers stand on the caller's memory from a call's first launch to its
// last.
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/device/host.h"
#include "runtime/device/opencl/opencl.h"

namespace autotune::opencl {
namespace {

struct LentTensor {
  void* host;
  cl_mem buffer;
  std::size_t written_bytes;
};

struct CallInProgress {
  std::vector<LentTensor> tensors;
  std::vector<cl_event> launches;
  std::int64_t busy_ns = 0;
  std::string failure;
};

thread_local CallInProgress this_call;

// Kernels stay for the life of the process, as the libraries that hold their images do.
cl_kernel kernel_for(const AutotuneLaunch& request) {
  static std::map<std::pair<std::int64_t, std::string>, cl_kernel> kernels;
  cl_kernel& kernel = kernels[{request.image->id, request.kernel}];
  if (kernel != nullptr) return kernel;
  const Platform& cl = platform();
  const auto bytes = static_cast<std::size_t>(request.image->bytes);
  const auto* binary = static_cast<const unsigned char*>(request.image->cubin);
  cl_int status = CL_SUCCESS;
  cl_program program =
      cl.clCreateProgramWithBinary(cl.context, 1, &cl.device, &bytes, &binary, nullptr, &status);
  if (status == CL_SUCCESS) status = cl.clBuildProgram(program, 1, &cl.device, "", nullptr, nullptr);
  if (status == CL_SUCCESS) kernel = cl.clCreateKernel(program, request.kernel, &status);
  if (program != nullptr) cl.clReleaseProgram(program);
  check_status(status, "load the kernel");
  return kernel;
}

cl_mem lend(void* host, const AutotuneParameter& kind) {
  for (const LentTensor& tensor : this_call.tensors) {
    if (tensor.host == host) return tensor.buffer;
  }
  if (kind.bytes == 0) return nullptr;
  const bool is_written = kind.kind == AUTOTUNE_PARAMETER_WRITTEN;
  cl_int status = CL_SUCCESS;
  cl_mem buffer = platform().clCreateBuffer(
      platform().context, CL_MEM_USE_HOST_PTR | (is_written ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY),
      kind.bytes, host, &status);
  check_status(status, "make a buffer");
  this_call.tensors.push_back({host, buffer, static_cast<std::size_t>(is_written ? kind.bytes : 0)});
  return buffer;
}

void enqueue(const AutotuneLaunch& request) {
  static std::mutex mutex;  // a kernel holds its arguments until it is queued
  const std::lock_guard lock(mutex);
  const Platform& cl = platform();
  cl_kernel kernel = kernel_for(request);
  for (int i = 0; i < request.parameter_count; ++i) {
    const AutotuneParameter& kind = request.kinds[i];
    const bool is_tensor = kind.kind == AUTOTUNE_PARAMETER_READ || kind.kind == AUTOTUNE_PARAMETER_WRITTEN;
    cl_mem buffer = is_tensor ? lend(*static_cast<void**>(request.parameters[i]), kind) : nullptr;
    const void* const value = is_tensor ? static_cast<void*>(&buffer) : request.parameters[i];
    check_status(cl.clSetKernelArg(kernel, i, is_tensor ? sizeof(cl_mem) : kind.bytes,
                                   kind.kind == AUTOTUNE_PARAMETER_LOCAL ? nullptr : value),
                 "pass an argument");
  }
  std::size_t whole[3], block[3];
  cl_uint axes = 1;
  for (cl_uint axis = 0; axis < 3; ++axis) {
    block[axis] = request.block[axis];
    whole[axis] = block[axis] * request.grid[axis];
    if (whole[axis] > 1) axes = axis + 1;
  }
  cl_event event = nullptr;
  check_status(cl.clEnqueueNDRangeKernel(cl.queue, kernel, axes, nullptr, whole, block, 0, nullptr, &event),
               "launch the kernel");
  this_call.launches.push_back(event);
}

// Whatever fails, nothing stays lent.
void take_back() {
  const Platform& cl = platform();
  cl_int failure = CL_SUCCESS;
  for (const LentTensor& tensor : this_call.tensors) {
    if (tensor.written_bytes == 0 || failure != CL_SUCCESS) continue;
    void* const mapped = cl.clEnqueueMapBuffer(cl.queue, tensor.buffer, CL_FALSE, CL_MAP_READ, 0,
                                               tensor.written_bytes, 0, nullptr, nullptr, &failure);
    if (failure == CL_SUCCESS)
      cl.clEnqueueUnmapMemObject(cl.queue, tensor.buffer, mapped, 0, nullptr, nullptr);
  }
  const cl_int finished = cl.clFinish(cl.queue);
  for (cl_event event : std::exchange(this_call.launches, {})) {
    cl_ulong start = 0, end = 0;
    cl.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, nullptr);
    cl.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr);
    this_call.busy_ns += static_cast<std::int64_t>(end - start);
    cl.clReleaseEvent(event);
  }
  for (const LentTensor& tensor : std::exchange(this_call.tensors, {})) cl.clReleaseMemObject(tensor.buffer);
  check_status(failure != CL_SUCCESS ? failure : finished, "run the kernel");
}

autotune_i32 status_of(const AutotuneLaunch* request) {
  try {
    request != nullptr ? enqueue(*request) : take_back();
    return AUTOTUNE_KERNEL_OK;
  } catch (const std::exception& error) {
    this_call.failure = error.what();
    return AUTOTUNE_KERNEL_DEVICE_ERROR;
  }
}

class OpenClDevice final : public Host {
 public:
  OpenClDevice() { platform(); }

  AutotuneKernelContext context(const AutotuneRunOptions& /*options*/, int /*threads*/) const override {
    static constexpr AutotuneDevice kServices = {
        .launch = [](const AutotuneKernelContext*,
                     const AutotuneLaunch* request) { return status_of(request); },
        .finish = [](const AutotuneKernelContext*) { return status_of(nullptr); }};
    return {nullptr, nullptr, nullptr, &kServices};
  }
  std::string launch_failure() const override { return this_call.failure; }
  std::optional<std::int64_t> take_busy_ns() const override { return std::exchange(this_call.busy_ns, 0); }
};

void keep_builds_for_model(std::vector<Manifest>& builds, int /*ordinal*/, std::vector<std::string>& notes) {
  std::erase_if(builds, [&](const Manifest& build) {
    if (build.build.model == platform().model) return false;
    notes.push_back(fmt::format("build {} is for {}, and this is {}", build.build.id, build.build.model,
                                platform().model));
    return true;
  });
}

}  // namespace

const DeviceKind kOpenClKind = {
    .name = "opencl",
    .dlpack_type = kDLCPU,
    .noun = "an OpenCL device",
    .open = [](int) -> std::shared_ptr<const Device> { return std::make_shared<OpenClDevice>(); },
    .portable_target = [](int) { return std::string("opencl"); },
    .keep_runnable = keep_builds_for_model};

}  // namespace autotune::opencl

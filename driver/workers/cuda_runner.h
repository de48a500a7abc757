// Runs, checks and times CUDA candidates, inside the run worker. After any failure the worker is replaced,
// since a kernel's fault spoils the whole process.
#pragma once

#include <map>
#include <memory>

#include "driver/workers/operands.h"
#include "runtime/cuda/device.h"
#include "runtime/kernel/library.h"

namespace autotune::driver {

class CudaRunner {
 public:
  explicit CudaRunner(RunSetup setup);
  ~CudaRunner();

  RunReply answer(const RunRequest& request);

 private:
  // A tensor that has memory of its own.
  struct Mirror {
    std::size_t operand = 0;
    std::size_t bytes = 0;  // from its first element to its last
    bool is_written = false;
    std::unique_ptr<cuda::Buffer> guarded;  // for checked runs
    std::unique_ptr<cuda::Buffer> copies;   // for timed runs; after them, an input's untouched values
  };

  RunReply run_checked(const AutotuneKernelDescriptor& kernel, const Tiling& tiling,
                       const RunRequest& request);
  RunReply run_timed(const AutotuneKernelDescriptor& kernel, const Tiling& tiling, const RunRequest& request);
  std::string fetch(const Mirror& mirror, std::size_t offset);
  std::string check_workspace(std::size_t bytes);
  void make_copies();
  void restore_copies(int count);
  void call(const AutotuneKernelDescriptor& kernel, const Tiling& tiling, void* const* arguments);
  double elapsed_nanoseconds();
  // Completes a list of addresses with those of the outputs that go into inputs.
  void alias_outputs(std::vector<void*>& arguments) const;

  RunSetup setup_;
  cuda::Device device_;
  cuda::Device::Current current_;
  Operands operands_;  // on the host, where they are filled and judged
  std::vector<Mirror> mirrors_;
  std::vector<std::vector<void*>> timed_arguments_;  // for each copy
  std::map<std::string, KernelLibrary> libraries_;
  std::unique_ptr<cuda::Buffer> workspace_;
  std::unique_ptr<cuda::Buffer> cache_filler_;
  cuda::Event start_ = nullptr;
  cuda::Event stop_ = nullptr;
};

}  // namespace autotune::driver

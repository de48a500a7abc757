// A model with a kernel chosen for each piece, run in this process as the runtime would run it.
#pragma once

#include <memory>
#include <vector>

#include "driver/choose_kernel.h"
#include "driver/model/model_op.h"
#include "driver/run.h"
#include "runtime/model/model.h"

namespace autotune::driver {

// Throws BadInput if it names knobs.
void require_config_of_model(const ConfigChoice& choice);

class LoadedModel {
 public:
  // Compiles the kernels that the store lacks, and commits nothing.
  // Throws BadInput if nodes were left out.
  LoadedModel(const ModelOp& model, const Settings& settings, const ConfigChoice& choice, BoundInputs inputs);

  const Target& target() const { return target_; }
  int threads() const { return threads_; }
  // "rank:1" or "default" if every piece has that, else "best".
  const std::string& origin() const { return origin_; }

  // Returns when the run has finished, on a GPU too. Throws WorkFailed if a kernel reports an error.
  void run(const autotune::Model::AfterStep& after_step = {});
  std::vector<Tensor> outputs();

 private:
  std::shared_ptr<const Program> load_piece(const Op& piece, const SymbolValues& sizes,
                                            const ConfigChoice& choice);
  void* place(std::size_t bytes, const std::byte* contents = nullptr);

  const ModelOp& model_;
  const Settings& settings_;
  Target target_;
  int threads_ = 1;
  std::string origin_;
  SymbolValues sizes_;
  std::vector<std::int64_t> symbols_;
  std::unique_ptr<cuda::Device> gpu_;
  std::vector<std::unique_ptr<cuda::Buffer>> on_gpu_;
  std::vector<AlignedBuffer> on_cpu_;
  std::vector<void*> args_;
  void* buffers_ = nullptr;
  std::unique_ptr<autotune::Model> runner_;
};

}  // namespace autotune::driver

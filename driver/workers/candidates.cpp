#include "driver/workers/candidates.h"

#include "driver/core/stopwatch.h"
#include "runtime/execute/plan_executable.h"
#include "runtime/store/manifest_json.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

constexpr std::size_t kMaxLoadedLibraries = 512;

class LibraryCandidate final : public LoadedCandidate {
 public:
  LibraryCandidate(const KernelLibrary& library, Tiling tiling, int threads)
      : library_(library), tiling_(std::move(tiling)), threads_(threads) {
    needs = tiling_.needs;
    if (library.descriptor().prepare == nullptr) needs.packed_bytes = 0;
  }

  int prepare(void* const* args, void* packed, const AutotuneKernelContext& context) override {
    return library_.descriptor().prepare(args, tiling_.data(), packed, &context);
  }
  int run(void* const* args, void* workspace, const void* packed,
          const AutotuneKernelContext& context) override {
    return library_.run(args, tiling_.data(), workspace, packed, context, threads_);
  }
  bool spares(int argument) const override { return library_.spares(argument); }

 private:
  const KernelLibrary& library_;
  Tiling tiling_;
  int threads_;
};

// The runtime runs it as it would for a server, with memory of its own, and throws for a kernel's error.
class PlanCandidate final : public LoadedCandidate {
 public:
  PlanCandidate(const std::shared_ptr<const LoadedBuild>& plan, std::vector<std::int64_t> symbols,
                int threads)
      : build_(*plan),
        symbols_(std::move(symbols)),
        plan_(plan, threads, Constants::Stay, [this](std::size_t step) { end_step(step); }) {}

  void time_steps(bool wanted) { steps_ns.assign(wanted ? build_.plan.steps.size() : 0, 0); }

  int run(void* const* args, void* /*workspace*/, const void* /*packed*/,
          const AutotuneKernelContext& context) override {
    const Signature& signature = build_.manifest.op.signature;
    const std::size_t count = signature.inputs.size() + signature.outputs.size();
    const FrameLease lease(count, symbols_.size());
    std::copy_n(args, count, lease.frame().args.begin());
    std::ranges::copy(symbols_, lease.frame().symbols.begin());
    lap_ = {};
    plan_.run({lease.frame(),
               {.parallel_for = context.parallel_for, .pool = context.pool, .stream = context.stream}});
    return AUTOTUNE_KERNEL_OK;
  }

 private:
  void end_step(std::size_t step) {
    if (steps_ns.empty()) return;
    build_.device->wait(nullptr);
    steps_ns[step] = std::exchange(lap_, {}).nanoseconds();
  }

  const LoadedBuild& build_;
  std::vector<std::int64_t> symbols_;
  PlanExecutable plan_;
  Stopwatch lap_;
};

}  // namespace

LoadedCandidate& Candidates::load(const RunRequest& request) {
  if (request.pieces.empty()) {
    latest_library_.reset();
    if (libraries_.size() > kMaxLoadedLibraries) libraries_.clear();
    const KernelLibrary& library = libraries_.try_emplace(request.library, request.library).first->second;
    latest_library_ = std::make_unique<LibraryCandidate>(library, library.tiling(symbols_, knobs_of(request)),
                                                         request.threads);
    return *latest_library_;
  }
  std::unique_ptr<LoadedCandidate>& plan = plans_[request.library];
  if (!plan) {
    std::vector<std::shared_ptr<const LoadedBuild>> pieces;
    pieces.reserve(request.pieces.size());
    for (const BuiltPiece& piece : request.pieces) {
      pieces.push_back(load_lone_library(piece.library,
                                         {.name = piece.name, .signature = read_signature(piece.signature)},
                                         {.threads = request.threads}, piece.config, {}, device_));
    }
    plan = std::make_unique<PlanCandidate>(
        load_lone_plan(read_plan(try_read_file(request.library).value_or("")),
                       {.signature = read_signature(request.plan_signature)}, std::move(pieces)),
        symbols_, request.threads);
  }
  static_cast<PlanCandidate&>(*plan).time_steps(request.time_steps);
  return *plan;
}

}  // namespace autotune::driver

// What does an op's work once its tensors have passed their checks: its libraries, or a plan of other ops.
#pragma once

#include <functional>
#include <memory>

#include "runtime/execute/frame.h"
#include "runtime/load/loaded_build.h"

namespace autotune {

class CallTrace;

// A call's frame has the addresses of the op's inputs and outputs in `args`, and its sizes in `symbols`.
struct CheckedCall {
  Frame& frame;
  const AutotuneRunOptions& options;
  CallTrace* trace = nullptr;  // null while the profiler is off
  // If not null, each of a plan's caches has its input's part already, and these are the values of the plan's
  // further symbols. Otherwise those are 0.
  const std::int64_t* spares = nullptr;
};

struct Serving {
  std::shared_ptr<const LoadedBuild> build;  // for its buckets and routes
  int updates = 0;                           // how often it, or a piece, has been replaced
  bool provisional = false;                  // whether any bucket is
};

// Any threads may use one at once.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual std::size_t workspace_bytes(const std::int64_t* symbols) const = 0;
  // Packs the constants now, and not in the first run at these sizes. It reads no other argument.
  virtual void prepare(const CheckedCall& call) const = 0;
  // Throws BadInput if the caller's workspace will not do, and WorkFailed if a kernel reports an error.
  virtual void run(const CheckedCall& call) const = 0;

  // Takes up what the store has now, unless this is a static op and final, and has not been withdrawn.
  // Returns whether that is new.
  virtual bool refresh() const = 0;
  virtual Serving serving() const = 0;
  // Calls `visit` with each build, as it was opened and as it serves now.
  using VisitBuild = std::function<void(const LoadedBuild& opened, const LoadedBuild& serving)>;
  virtual void for_each_build(const VisitBuild& visit) const = 0;
};

// Whether the constant inputs hold the same values in every call, and so may be packed once.
enum class Constants : std::uint8_t { Vary, Stay };

std::unique_ptr<Executable> make_executable(std::shared_ptr<const LoadedBuild> build, int threads,
                                            Constants constants);

}  // namespace autotune

// The run worker's own copy of an op's tensors, in their strided layouts.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "driver/measure/protocol.h"
#include "driver/workers/guarded_buffer.h"
#include "runtime/load/library.h"

namespace autotune::driver {

// Inputs are read-only pages, unless an output goes into them. For a cold cache there are several copies of
// everything; checked runs use the first.
class Operands {
 public:
  // Throws Unavailable.
  explicit Operands(const RunSetup& setup);

  int copies() const { return static_cast<int>(arguments_.size()); }
  int count() const { return static_cast<int>(arguments_[0].size()); }
  void* const* arguments(int copy) const { return arguments_[copy].data(); }
  bool works_in_place() const;

  // Loads the inputs from the worker's shared file, unless they are there already.
  void place(const std::vector<OperandData>& data, Placement placement);
  // The first copy's, with each output so many bytes further on. That spoils its guard zone until the next
  // check.
  std::vector<void*> shifted_arguments(std::int64_t bytes) const;
  void evict_if_cold(int input) const;
  // Refills the inputs that outputs go into.
  void restore();
  // Restores, and makes every output wrong.
  void prepare_for_check(unsigned char blank);
  // What is wrong with the outputs or the memory round them; empty if nothing is.
  std::string check(const RunRequest& request);

 private:
  struct Slot {
    Operand operand;
    OperandData data;
    std::int64_t count = 0;
    std::int64_t extent_bytes = 0;
    std::int64_t pitch = 0;  // from one copy to the next
    bool overwritten = false;
    std::unique_ptr<GuardedBuffer> buffer;  // null for an output that goes into an input
  };

  void map_shared_file();
  void load(Slot& input, int copy) const;
  std::string check_values(const Slot& output, const std::byte* memory, unsigned char blank) const;
  bool passes_verifier();
  std::string check_gaps(const Slot& output, const Slot& owner) const;
  Slot& owner_of(Slot& slot) { return slot.buffer ? slot : slots_[slot.operand.into]; }

  std::byte* shared_ = nullptr;
  std::size_t shared_bytes_ = 0;
  std::size_t input_count_;
  std::vector<std::int64_t> symbols_;
  std::optional<KernelLibrary> verifier_;
  std::vector<Slot> slots_;
  std::vector<std::vector<void*>> arguments_;
  std::optional<Placement> placement_;
};

}  // namespace autotune::driver

#include "driver/workers/operands.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "codegen/reference/compare.h"
#include "driver/measure/shared_file.h"
#include "driver/process/serve.h"
#include "driver/tensor_files/strided.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

constexpr std::int64_t kMaxCopies = 1 << 18;
// Past this many bytes of gaps, they are neither filled nor checked.
constexpr std::int64_t kMaxGapBytes = 32 << 20;

// Calls visit(byte offset, bytes) for each run of adjacent elements, in row-major order.
template <typename Visit>
void for_each_run(const Operand& operand, Visit visit) {
  std::size_t rank = operand.shape.size();
  std::int64_t run = 1;
  while (rank > 0 && (operand.shape[rank - 1] == 1 || operand.strides[rank - 1] == run))
    run *= operand.shape[--rank];
  if (std::ranges::count(operand.shape, 0) > 0) return;
  const int element = byte_size(operand.dtype);
  std::vector<std::int64_t> index(rank);
  for (std::int64_t offset = 0;;) {
    visit(offset * element, run * element);
    std::size_t dim = rank;
    for (; dim > 0 && ++index[dim - 1] == operand.shape[dim - 1]; --dim) {
      offset -= (operand.shape[dim - 1] - 1) * operand.strides[dim - 1];
      index[dim - 1] = 0;
    }
    if (dim == 0) return;
    offset += operand.strides[dim - 1];
  }
}

}  // namespace

Operands::Operands(const RunSetup& setup) : input_count_(setup.input_count) {
  if (const off_t bytes = lseek(kWorkerSharedFile, 0, SEEK_END); bytes > 0) {
    void* mapping = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, kWorkerSharedFile, 0);
    if (mapping == MAP_FAILED)
      fail(ErrorKind::Unavailable, "cannot map the {} bytes of the op's data", bytes);
    shared_ = static_cast<const std::byte*>(mapping);
  }
  const auto is_sparse = [](const Slot& slot) {
    const std::int64_t bytes = slot.count * byte_size(slot.operand.dtype);
    return slot.extent_bytes - bytes > std::max(bytes, kMaxGapBytes);
  };
  std::int64_t bytes_of_one_copy = 0;
  for (const Operand& operand : setup.operands) {
    Slot& slot = slots_.emplace_back(Slot{.operand = operand, .count = 1});
    for (const std::int64_t size : operand.shape) slot.count *= size;
    slot.extent_bytes = strided_extent(operand.shape, operand.strides) * byte_size(operand.dtype);
    if (operand.into >= 0) {
      slots_[operand.into].overwritten = true;
    } else if (!is_sparse(slot)) {
      slot.pitch = (slot.extent_bytes + 127) / 128 * 128;
      bytes_of_one_copy += slot.pitch;
    }
  }
  const bool rotates = setup.rotation_bytes > 0 && bytes_of_one_copy > 0;
  arguments_.resize(rotates ? std::min(1 + setup.rotation_bytes / bytes_of_one_copy, kMaxCopies) : 1);
  for (Slot& slot : slots_) {
    if (slot.operand.into >= 0) continue;
    slot.buffer = std::make_unique<GuardedBuffer>(
        slot.operand.label, slot.pitch * (copies() - 1) + slot.extent_bytes, is_sparse(slot));
  }
}

bool Operands::works_in_place() const { return std::ranges::any_of(slots_, &Slot::overwritten); }

void Operands::load(Slot& input, int copy) const {
  std::byte* target = input.buffer->data() + copy * input.pitch;
  const std::byte* source = shared_ + input.operand.data_offset;
  for_each_run(input.operand, [&](std::int64_t offset, std::int64_t bytes) {
    std::memcpy(target + offset, source, bytes);
    source += bytes;
  });
}

void Operands::place(Placement placement) {
  if (placement_ == placement) return;
  placement_ = placement;
  for (auto& arguments : arguments_) arguments.clear();
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    // Only aligned tensors are timed, so only they need their copies.
    const int placed = placement == Placement::Aligned && slot.pitch > 0 ? copies() : 1;
    if (slot.buffer) {
      slot.buffer->place(slot.pitch * (placed - 1) + slot.extent_bytes, byte_size(slot.operand.dtype),
                         placement);
      // An input's gaps read as NaN, so that a kernel which uses one is wrong.
      if (i >= input_count_ || slot.overwritten) {
        slot.buffer->fill(GuardedBuffer::kPattern);
      } else if (slot.extent_bytes > slot.count * byte_size(slot.operand.dtype)) {
        slot.buffer->fill(0xff);
      }
    }
    if (i < input_count_) {
      for (int copy = 0; copy < placed; ++copy) load(slot, copy);
      if (!slot.overwritten) slot.buffer->make_read_only();
    }
    const Slot& owner = owner_of(slot);
    for (int copy = 0; copy < copies(); ++copy)
      arguments_[copy].push_back(owner.buffer->data() + copy * owner.pitch);
  }
}

void Operands::restore() {
  for (Slot& slot : slots_) {
    const int placed = placement_ == Placement::Aligned && slot.pitch > 0 ? copies() : 1;
    for (int copy = 0; slot.overwritten && copy < placed; ++copy) load(slot, copy);
  }
}

void Operands::prepare_for_check(unsigned char blank) {
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    const Operand& operand = slot.operand;
    if (!slot.buffer || (i < input_count_ && !slot.overwritten)) continue;
    const bool has_gaps = slot.extent_bytes > slot.count * byte_size(operand.dtype);
    const bool has_bounds = operand.low_offset >= 0;
    // Timed calls, the floor's among them, may have written anywhere.
    slot.buffer->place(slot.buffer->size(), byte_size(operand.dtype), *placement_);
    if (has_gaps || (!has_bounds && !slot.overwritten))
      slot.buffer->fill(has_gaps ? GuardedBuffer::kPattern : blank);
    if (has_bounds) {
      codegen::poison(
          {operand.dtype, operand.shape, shared_ + operand.low_offset, shared_ + operand.high_offset},
          slot.buffer->data(), operand.strides);
    }
  }
  restore();
}

std::string Operands::check_gaps(const Slot& output, const Slot& owner) const {
  if (owner.extent_bytes <= owner.count * byte_size(owner.operand.dtype) || owner.buffer->sparse()) return {};
  for_each_run(output.operand, [&](std::int64_t offset, std::int64_t bytes) {
    std::memset(owner.buffer->data() + offset, GuardedBuffer::kPattern, bytes);
  });
  return owner.buffer->starts_with_pattern(owner.extent_bytes)
             ? ""
             : "wrote between the elements of " + output.operand.label;
}

std::string Operands::check(bool return_outputs) {
  for (std::size_t i = input_count_; i < slots_.size(); ++i) {
    const Slot& owner = owner_of(slots_[i]);
    const Operand& operand = slots_[i].operand;
    if (std::string fault = owner.buffer->check_zones(); !fault.empty()) return fault;
    if (return_outputs) {
      const Tensor dense = gather(operand.dtype, operand.shape, owner.buffer->data(), operand.strides);
      write_shared(kWorkerSharedFile, operand.data_offset, dense.bytes);
    } else if (operand.low_offset >= 0) {
      const codegen::Comparison comparison = codegen::compare(
          {operand.dtype, operand.shape, shared_ + operand.low_offset, shared_ + operand.high_offset},
          owner.buffer->data(), operand.strides);
      if (comparison.mismatches > 0) {
        return fmt::format("{} of {} elements of {} are wrong: {}", comparison.mismatches, slots_[i].count,
                           operand.label, comparison.first);
      }
    }
    if (std::string fault = check_gaps(slots_[i], owner); !fault.empty()) return fault;
  }
  return {};
}

}  // namespace autotune::driver

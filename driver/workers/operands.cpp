#include "driver/workers/operands.h"

#include <sys/mman.h>
#include <unistd.h>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "codegen/reference/compare.h"
#include "driver/core/serve.h"
#include "driver/measure/shared_file.h"
#include "driver/tensor_files/strided.h"
#include "driver/workers/evict.h"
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

// Calls visit(row-major position, byte offset) for each element.
template <typename Visit>
void for_each_element(const Operand& operand, Visit visit) {
  const int element = byte_size(operand.dtype);
  std::int64_t position = 0;
  for_each_run(operand, [&](std::int64_t offset, std::int64_t bytes) {
    for (std::int64_t done = 0; done < bytes; done += element) visit(position++, offset + done);
  });
}

}  // namespace

Operands::Operands(const RunSetup& setup) : input_count_(setup.input_count), symbols_(setup.symbols) {
  if (!setup.verifier.empty()) verifier_.emplace(setup.verifier);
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

// The driver adds cases as it goes.
void Operands::map_shared_file() {
  const std::size_t bytes = lseek(kWorkerSharedFile, 0, SEEK_END);
  if (bytes == shared_bytes_) return;
  if (shared_ != nullptr) munmap(shared_, shared_bytes_);
  void* mapping = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, kWorkerSharedFile, 0);
  if (mapping == MAP_FAILED) fail(ErrorKind::Unavailable, "cannot map the {} bytes of the op's data", bytes);
  shared_ = static_cast<std::byte*>(mapping);
  shared_bytes_ = bytes;
}

void Operands::load(Slot& input, int copy) const {
  std::byte* target = input.buffer->data() + copy * input.pitch;
  const std::byte* source = shared_ + input.data.values;
  for_each_run(input.operand, [&](std::int64_t offset, std::int64_t bytes) {
    std::memcpy(target + offset, source, bytes);
    source += bytes;
  });
}

void Operands::place(const std::vector<OperandData>& data, Placement placement) {
  if (placement_ == placement && std::ranges::equal(slots_, data, {}, &Slot::data)) return;
  map_shared_file();
  placement_ = placement;
  for (auto& arguments : arguments_) arguments.clear();
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    slot.data = data[i];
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

std::vector<void*> Operands::shifted_arguments(std::int64_t bytes) const {
  std::vector<void*> arguments = arguments_[0];
  for (std::size_t i = input_count_; i < slots_.size(); ++i) {
    if (slots_[i].buffer) arguments[i] = slots_[i].buffer->data() + bytes;
  }
  return arguments;
}

void Operands::evict_if_cold(int input) const {
  if (slots_[input].operand.is_cold) evict(arguments_[0][input], slots_[input].extent_bytes);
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
    const bool has_bounds = slot.data.low >= 0 && !verifier_;
    // Timed calls, the floor's among them, may have written anywhere.
    slot.buffer->place(slot.buffer->size(), byte_size(operand.dtype), *placement_);
    if (has_gaps || (!has_bounds && !slot.overwritten))
      slot.buffer->fill(has_gaps ? GuardedBuffer::kPattern : blank);
    if (has_bounds) {
      codegen::poison({operand.dtype, operand.shape, shared_ + slot.data.low, shared_ + slot.data.high},
                      slot.buffer->data(), operand.strides);
    }
    if (slot.data.left < 0) continue;
    for_each_element(operand, [&](std::int64_t position, std::int64_t offset) {
      if (shared_[slot.data.left + position] != std::byte{0})
        std::memset(slot.buffer->data() + offset, blank, byte_size(operand.dtype));
    });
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

std::string Operands::check_values(const Slot& output, const std::byte* memory, unsigned char blank) const {
  const Operand& operand = output.operand;
  const OperandData& data = output.data;
  const codegen::Comparison comparison = codegen::compare(
      {operand.dtype, operand.shape, shared_ + data.low, shared_ + data.high}, memory, operand.strides);
  if (comparison.mismatches > 0) {
    return fmt::format("{} of {} elements of {} are wrong: {}", comparison.mismatches, output.count,
                       operand.label, comparison.first);
  }
  if (data.left < 0 && data.exact < 0) return {};
  std::int64_t first_written = -1;
  double total_error = 0;
  for_each_element(operand, [&](std::int64_t position, std::int64_t offset) {
    const std::span element(memory + offset, byte_size(operand.dtype));
    if (data.left >= 0 && shared_[data.left + position] != std::byte{0}) {
      if (first_written < 0 && std::ranges::count(element, std::byte{blank}) < std::ssize(element))
        first_written = position;
    } else if (data.exact >= 0) {
      const double error = codegen::element_value(operand.dtype, element.data(), 0) -
                           codegen::element_value(operand.dtype, shared_ + data.exact, position);
      if (std::isfinite(error)) total_error += std::fabs(error);  // the bounds have judged the others
    }
  });
  if (first_written >= 0) {
    return fmt::format("wrote [{}] of {}, which the reference leaves as it was",
                       fmt::join(codegen::index_at(operand.shape, first_written), ", "), operand.label);
  }
  if (total_error <= data.most_total_error) return {};
  return fmt::format("the errors of {} add up to {:g}, and {:g} is allowed", operand.label, total_error,
                     data.most_total_error);
}

bool Operands::passes_verifier() {
  std::vector<Tensor> outputs;
  std::vector<void*> arguments;
  for (Slot& slot : slots_) {
    const Operand& operand = slot.operand;
    const bool is_input = arguments.size() < input_count_;
    if (!is_input)
      outputs.push_back(gather(operand.dtype, operand.shape, owner_of(slot).buffer->data(), operand.strides));
    arguments.push_back(is_input ? shared_ + slot.data.values : outputs.back().bytes.data());
  }
  return verifier_->run(arguments.data(), verifier_->tiling(symbols_, {}).data(), nullptr, nullptr, {}, 1) ==
         AUTOTUNE_KERNEL_OK;
}

std::string Operands::check(const RunRequest& request) {
  if (verifier_ && !request.return_outputs && slots_.back().data.low >= 0 && !passes_verifier())
    return "the verifier refuses its outputs";
  for (std::size_t i = input_count_; i < slots_.size(); ++i) {
    const Slot& owner = owner_of(slots_[i]);
    const Operand& operand = slots_[i].operand;
    if (std::string fault = owner.buffer->check_zones(); !fault.empty()) return fault;
    if (request.return_outputs) {
      const Tensor dense = gather(operand.dtype, operand.shape, owner.buffer->data(), operand.strides);
      write_shared(kWorkerSharedFile, slots_[i].data.values, dense.bytes);
    } else if (slots_[i].data.low >= 0) {
      if (std::string fault = check_values(slots_[i], owner.buffer->data(), request.blank); !fault.empty())
        return fault;
    }
    if (std::string fault = check_gaps(slots_[i], owner); !fault.empty()) return fault;
  }
  return {};
}

}  // namespace autotune::driver

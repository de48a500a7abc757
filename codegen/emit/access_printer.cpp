// Picks the cheapest way to load or store a vector, from how its index moves across the lanes.
#include <algorithm>

#include "codegen/emit/value_printer.h"

namespace autotune::codegen {

std::string ValuePrinter::address(BufferId buffer, const Index& index) {
  const std::string name = buffer_name(buffers_[buffer], buffer);
  return index == Index() ? name : fmt::format("{} + ({})", name, this->index(index));
}

std::string ValuePrinter::load(const IrValue& load, int width) {
  const ValueId guard = load.args[0];
  const bool guarded = ir_.known_truth(guard) != true;
  const std::optional<Size> stride = width == 1 ? Size(1) : ir_.stride(load.index, lanes().var);
  const bool partial = width > 1 && !lanes().active.empty() && !buffers_[load.buffer].padded;

  if (!guarded && stride) {
    if (const auto step = stride->constant(); step && *step > 1 && *step <= kWidestShuffledStride) {
      if (const auto shuffled = load_by_shuffles(load, *step)) return *shuffled;
    }
    const std::string from = address(load.buffer, load.index);
    if (*stride == 1)
      return fmt::format("at::load<{}>({}{})", width, from, partial ? ", " + lanes().active : "");
    if (*stride == -1) return fmt::format("at::load_reversed<{}>({}, {})", width, from, active_count());
    return fmt::format("at::load_strided<{}>({}, {}, {})", width, from, sizes_(*stride), active_count());
  }

  std::string mask = guarded ? as_width(guard, width) : active_mask();
  if (guarded && partial) mask = fmt::format("at::logical_and({}, {})", mask, active_mask());
  if (stride == Size(1)) return fmt::format("at::load_if({}, {})", address(load.buffer, load.index), mask);
  return fmt::format("at::gather({}, {}, {})", address(load.buffer, Index()),
                     index_lanes(load.index, fits_i32(load.index) ? "i32" : "i64"), mask);
}

// Reads whole groups of `stride` elements, if they are known to lie in the buffer.
std::optional<std::string> ValuePrinter::load_by_shuffles(const IrValue& load, std::int64_t stride) {
  const auto offset = load.index.offset.constant();
  if (!offset) return std::nullopt;
  for (const std::int64_t phase : {(*offset % stride + stride) % stride, stride - 1}) {
    const Index group = load.index - Index(phase);
    if (ir_.always_within(group, buffers_[load.buffer].span - (stride - 1))) {
      return fmt::format("at::load_every<{}, {}, {}>({}, {})", lanes().width, stride, phase,
                         address(load.buffer, group), active_count());
    }
  }
  return std::nullopt;
}

// Stores that fill one another's gaps are written together, as whole vectors.
bool ValuePrinter::store_interleaved(std::span<const ElementAccess> stores, std::size_t first,
                                     std::vector<bool>& done) {
  const ElementAccess& leader = stores[first];
  const auto stride = ir_.stride(leader.index, lanes().var).value_or(0).constant();
  if (!stride || *stride < 2 || *stride > kWidestShuffledStride) return false;
  std::vector<std::size_t> members;
  for (std::int64_t phase = 0; phase < *stride; ++phase) {
    const auto member = std::ranges::find_if(stores, [&](const ElementAccess& store) {
      return store.buffer == leader.buffer && store.index == leader.index + Index(phase);
    });
    if (member == stores.end()) return false;
    members.push_back(member - stores.begin());
  }
  std::vector<std::string> vectors;
  for (const std::size_t member : members) {
    vectors.push_back(as_width(stores[member].value, lanes().width));
    done[member] = true;
  }
  out_.line("at::store_interleaved({}, {}, {});", address(leader.buffer, leader.index), active_count(),
            joined(vectors));
  return true;
}

void ValuePrinter::store(std::span<const ElementAccess> stores, bool streaming) {
  for (const ElementAccess& entry : stores)
    value(entry.value);  // in place, every load comes before any store
  const int width = lanes().width;
  std::vector<bool> done(stores.size());
  for (std::size_t at = 0; at < stores.size(); ++at) {
    if (done[at] || (width > 1 && store_interleaved(stores, at, done))) continue;
    const ElementAccess& entry = stores[at];
    const std::string vector = as_width(entry.value, width);
    const std::optional<Size> stride = width == 1 ? Size(1) : ir_.stride(entry.index, lanes().var);
    if (!stride) {
      out_.line("at::scatter({}, {}, {}, {});", address(entry.buffer, Index()),
                index_lanes(entry.index, "i64"), vector, active_mask());
      continue;
    }
    const std::string to = address(entry.buffer, entry.index);
    if (*stride != 1) {
      out_.line("at::store_strided({}, {}, {}, {});", to, sizes_(*stride), vector, active_count());
    } else if (!lanes().active.empty() && !buffers_[entry.buffer].padded) {
      out_.line("at::store({}, {}, {});", to, vector, lanes().active);
    } else {
      const bool streams = streaming && width > 1 && buffers_[entry.buffer].role == BufferRole::Output;
      out_.line("at::store{}({}, {});", streams ? "_streaming" : "", to, vector);
    }
  }
}

}  // namespace autotune::codegen

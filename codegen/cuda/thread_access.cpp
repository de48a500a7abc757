// Picks the widest instruction for each load and store, and notes what that asks of the caller's tensors.
#include "codegen/cuda/thread_printer.h"

namespace autotune::codegen::cuda {
namespace {

// Elements up to this far apart move together with what lies between them.
constexpr std::int64_t kWidestGroup = 4;
// A shifted load takes two accesses.
constexpr int kFewestShiftedLanes = 4;

}  // namespace

int ThreadPrinter::alignment(BufferId buffer, const Index& index, int count) {
  if (kernel.buffers[buffer].role == BufferRole::Scratch) return 1;
  const int element = byte_size(kernel.buffers[buffer].dtype);
  int elements = std::min(count & -count, kWidestAccess / element);
  std::vector<Size> steps{index.offset};
  for (const Term& term : index.terms) {
    if (term.atom != lanes().var) steps.push_back(term.scale);
  }
  for (const Size& step : steps) {
    while (step.constant().value_or(0) % elements != 0) elements /= 2;
  }
  if (elements == 1) return 1;
  for (const Size& step : steps) {
    if (!step.divide_exactly(elements)) kernel.multiples[step] = std::max(kernel.multiples[step], elements);
  }
  kernel.aligned_buffers[buffer] = std::max(kernel.aligned_buffers[buffer], elements * element);
  return elements;
}

std::string ThreadPrinter::alignment_text(BufferId buffer, const Index& index, int count) {
  const int elements = alignment(buffer, index, count);
  return elements == 1 ? "1" : fmt::format("kWide ? {} : 1", elements);
}

std::string ThreadPrinter::count_argument(std::int64_t scale) const {
  if (lanes().active.empty()) return "";
  return scale == 1 ? ", " + lanes().active : fmt::format(", {} * {}", lanes().active, scale);
}

std::string ThreadPrinter::load(const IrValue& load, int width) {
  const ValueId guard = load.args[0];
  const bool guarded = ir.known_truth(guard) != true;
  const std::optional<Size> stride = width == 1 ? Size(1) : ir.stride(load.index, lanes().var);

  if (stride == Size(1) && width_of(guard) == 1) {
    const std::string arguments = address(load.buffer, load.index) + (width == 1 ? "" : count_argument());
    std::string aligned = alignment_text(load.buffer, load.index, width);
    const Buffer& buffer = kernel.buffers[load.buffer];
    if (aligned == "1" && buffer.role != BufferRole::Scratch &&
        width * byte_size(buffer.dtype) % kWidestAccess == 0 && width >= kFewestShiftedLanes)
      aligned = "at::kShifted";
    return guarded ? fmt::format("at::load_if<{}, {}>({}, {})", width, aligned, value(guard), arguments)
                   : fmt::format("at::load<{}, {}>({})", width, aligned, arguments);
  }
  if (stride && !guarded) {
    const std::int64_t step = stride->constant().value_or(0);
    if (step > 1 && step <= kWidestGroup && load.index.offset.constant()) {
      const std::int64_t phase = (*load.index.offset.constant() % step + step) % step;
      const Index group = load.index - Index(phase);
      if (ir.always_within(group, kernel.buffers[load.buffer].span - (step - 1))) {
        const int count = width * static_cast<int>(step);
        return fmt::format("at::every<{}, {}>(at::load<{}, {}>({}{}))", step, phase, count,
                           alignment_text(load.buffer, group, count), address(load.buffer, group),
                           count_argument(step));
      }
    }
    return fmt::format("at::load_strided<{}>({}, {}{})", width, address(load.buffer, load.index),
                       sizes(*stride), count_argument());
  }
  std::string wanted = as_width(guard, width);
  if (!lanes().active.empty()) wanted = fmt::format("at::logical_and({}, {})", wanted, active_mask());
  return fmt::format("at::gather({}, {}, {})", address(load.buffer, Index()),
                     index_lanes(load.index, fits_i32(load.index) ? "i32" : "i64"), wanted);
}

// Stores that fill one another's gaps are written together.
bool ThreadPrinter::store_group(std::span<const ElementAccess> stores, const ElementAccess& leader,
                                std::set<const ElementAccess*>& done) {
  const std::int64_t step = ir.stride(leader.index, lanes().var).value_or(0).constant().value_or(0);
  if (step < 2 || step > kWidestGroup) return false;
  std::vector<const ElementAccess*> members;
  for (std::int64_t phase = 0; phase < step; ++phase) {
    const auto member = std::ranges::find_if(stores, [&](const ElementAccess& store) {
      return store.buffer == leader.buffer && store.index == leader.index + Index(phase);
    });
    if (member == stores.end()) return false;
    members.push_back(&*member);
  }
  std::vector<std::string> vectors;
  vectors.reserve(members.size());
  for (const ElementAccess* member : members) vectors.push_back(as_width(member->value, lanes().width));
  done.insert(members.begin(), members.end());
  out.line("at::store<{}>({}, at::interleave({}){});",
           alignment_text(leader.buffer, leader.index, lanes().width * static_cast<int>(step)),
           address(leader.buffer, leader.index), joined(vectors), count_argument(step));
  return true;
}

void ThreadPrinter::store_one(const ElementAccess& store) {
  const int width = lanes().width;
  const std::string vector = as_width(store.value, width);
  const std::optional<Size> stride = width == 1 ? Size(1) : ir.stride(store.index, lanes().var);
  if (!stride) {
    out.line("at::scatter({}, {}, {}{});", address(store.buffer, Index()), index_lanes(store.index, "i64"),
             vector, count_argument());
  } else if (*stride == 1) {
    out.line("at::store<{}>({}, {}{});", alignment_text(store.buffer, store.index, width),
             address(store.buffer, store.index), vector, count_argument());
  } else {
    out.line("at::store_strided({}, {}, {}{});", address(store.buffer, store.index), sizes(*stride), vector,
             count_argument());
  }
}

void ThreadPrinter::store_at(const Point& point, std::span<const ElementAccess> stores,
                             std::string condition) {
  if (stores.empty()) return;
  set_lanes(point.lanes);
  for (const ElementAccess& store : stores)
    value(store.value);  // in place, every load comes before any store
  if (ir.known_truth(point.live) != true)
    condition += (condition.empty() ? "" : " && ") + value(point.live) + "[0]";
  if (!condition.empty()) open(fmt::format("if ({})", condition));
  std::set<const ElementAccess*> done;
  for (const ElementAccess& store : stores) {
    if (!done.contains(&store) && (lanes().width == 1 || !store_group(stores, store, done))) store_one(store);
  }
  if (!condition.empty()) close();
}

}  // namespace autotune::codegen::cuda

#include "codegen/cpu/stage_printer.h"

#include <algorithm>

#include "codegen/emit/host_printer.h"

namespace autotune::codegen::cpu {
namespace {

constexpr int kCacheLineBytes = 64;

}  // namespace

std::vector<ValueId> Body::roots() const {
  std::vector<ValueId> all;
  all.reserve(stores.size() + accumulations.size());
  for (const ElementAccess& store : stores) all.push_back(store.value);
  for (const Accumulation& accumulation : accumulations) all.push_back(accumulation.term);
  return all;
}

Body Body::rewritten(Rewriter& rewriter) const {
  Body copy = *this;
  rewriter.rewrite(copy.stores);
  for (Accumulation& accumulation : copy.accumulations) accumulation.term = rewriter.value(accumulation.term);
  for (Prefetch& prefetch : copy.prefetches) prefetch.index = rewriter.index(prefetch.index);
  return copy;
}

void Body::append(const Body& other) {
  stores.insert(stores.end(), other.stores.begin(), other.stores.end());
  accumulations.insert(accumulations.end(), other.accumulations.begin(), other.accumulations.end());
  prefetches.insert(prefetches.end(), other.prefetches.begin(), other.prefetches.end());
}

BufferId StagePrinter::add_scratch(const std::string& label, DType dtype, const Size& count) {
  buffers.push_back({BufferRole::Scratch, label, dtype, count});
  return scratch.emplace_back(static_cast<BufferId>(buffers.size()) - 1);
}

Size StagePrinter::knob(std::string_view name, std::int64_t least) const {
  constexpr std::int64_t kWithoutKnob = 64;
  return schedule.has(name) ? runtime_size(knob_field(name), least, 1 << 20) : kWithoutKnob;
}

Size StagePrinter::define(std::string_view label, const std::string& value) {
  const std::string name = print.fresh_name(label);
  out.line("const i64 {} = {};", name, value);
  return runtime_size(name);
}

VarId StagePrinter::bound_var(const Size& value, const Range& range) {
  const VarId var = ir.new_var(range.begin, range.end);
  print.bind_var(var, value.constant() ? fmt::format("i64({})", sizes(value)) : sizes(value));
  return var;
}

Range StagePrinter::range_of(VarId var) {
  const Size end = sizes.extent(ir.end(var));
  const auto& limit = ir.atom(var).limit;
  if (!limit) return {ir.begin(var), end};
  return {ir.begin(var), define("end", fmt::format("at::clamp({}, 0, {})", print.index(*limit), sizes(end)))};
}

Size StagePrinter::open_loop(std::string_view label, const Range& range, const Size& step) {
  const std::string name = print.fresh_name(label);
  print.open(fmt::format("AT_KEEP_LOOP for (i64 {0} = {1}; {0} < {2}; {0} += {3})", name, sizes(range.begin),
                         sizes(range.end), sizes(step)));
  return runtime_size(name);
}

void StagePrinter::open_var_loop(VarId var, const Range& range) {
  const Size counter = open_loop("i", range);
  print.bind_var(var, sizes(counter));
}

Range StagePrinter::task_share(const Size& count) {
  units = count;
  const std::string total = sizes(sizes.extent(count));
  return {define("first", fmt::format("at::share_begin({}, task, tasks)", total)),
          define("end", fmt::format("at::share_begin({}, task + 1, tasks)", total))};
}

Size StagePrinter::open_task_loop(const Size& count, int step, Size* end) {
  const Range share = task_share(count);
  if (end) *end = share.end;
  return open_loop("unit", share, step);
}

void StagePrinter::unless_empty(const Range& range, const std::function<void()>& print_body) {
  if (always_at_most(range.end, range.begin)) return;
  const bool may_be_empty = !always_at_most(range.begin + 1, range.end);
  print.open(may_be_empty ? fmt::format("if ({} < {})", sizes(range.begin), sizes(range.end)) : "");
  print_body();
  print.close();
}

void StagePrinter::bind_digits(std::span<const VarId> vars, const Size& counter) {
  for (std::size_t at = 0; at < vars.size(); ++at) {
    const Size weight = sizes.extent(ir.count(vars.subspan(at + 1)));
    std::string digit = sizes(counter);
    if (weight != 1 || at > 0) digit = fmt::format("u64({})", digit);
    if (weight != 1) digit += " / " + sizes(weight);
    if (at > 0) digit += " % " + sizes(sizes.extent(ir.end(vars[at])));
    print.bind_var(vars[at], vars.size() == 1 ? digit : sizes(define("i", digit)));
  }
}

std::string StagePrinter::accumulated(const std::string& accumulator, Primitive reduction, ValueId term,
                                      int width) {
  const IrValue& value = ir[term];
  if (reduction == Primitive::Sum && stage.contracts(term)) {
    const std::string left = print.as_width(value.args[0], width);
    return fmt::format("at::fma({}, {}, {})", left, print.as_width(value.args[1], width), accumulator);
  }
  if (reduction == Primitive::Amax && value.function == "maximum_number") {
    return fmt::format("at::maximum_number({}, {})", accumulator, print.as_width(value.args[1], width));
  }
  return fmt::format("at::{}({}, {})", primitive_name(Ir::combiner(reduction, value.dtype)), accumulator,
                     print.as_width(term, width));
}

void StagePrinter::step(const std::vector<Body>& vectors) {
  const Lanes lanes = print.lanes();
  if (lanes.active.empty()) print_prefetches(vectors);
  std::vector<std::vector<ValueId>> groups;
  std::vector<ElementAccess> stores;
  for (const Body& body : vectors) {
    groups.push_back(body.roots());
    stores.insert(stores.end(), body.stores.begin(), body.stores.end());
  }
  print.interleave(groups);
  for (std::size_t vector = 0; vector < vectors.size(); ++vector) {
    for (const Accumulation& accumulation : vectors[vector].accumulations) {
      const std::string name = fmt::format("{}[{}]", accumulation.name, vector);
      const std::string next = accumulated(name, accumulation.reduction, accumulation.term, lanes.width);
      if (lanes.active.empty()) {
        out.line("{} = {};", name, next);
      } else {
        out.line("{0} = at::where({1}, {2}, {0});", name, print.active_mask(), next);
      }
    }
  }
  print.store(stores, schedule.value(kStream) != 0);
}

std::vector<ElementAccess> StagePrinter::loads_of(std::span<const ValueId> roots) const {
  std::vector<ElementAccess> loads;
  for (const ValueId id : ir.cone(roots, false)) {
    if (ir[id].kind == Kind::Load) loads.push_back({ir[id].buffer, ir[id].index, id});
  }
  return loads;
}

std::vector<Prefetch> StagePrinter::prefetches_for(std::string_view knob,
                                                   std::span<const ElementAccess> accesses,
                                                   VarId axis) const {
  std::vector<Prefetch> prefetches;
  if (!schedule.has(knob)) return prefetches;
  for (const ElementAccess& access : accesses) {
    const Buffer& buffer = buffers[access.buffer];
    const bool is_streamed =
        knob == kPrefetchOut && schedule.value(kStream) && buffer.role == BufferRole::Output;
    const bool is_small = buffer.span.upper() * byte_size(buffer.dtype) < schedule.target().l1_bytes;
    const auto same_buffer = [&](const Prefetch& other) { return other.buffer == access.buffer; };
    if (buffer.role == BufferRole::Scratch || is_streamed || is_small ||
        ir.stride(access.index, axis) != Size(1) || !ir.operands(access.index).empty() ||
        std::ranges::any_of(prefetches, same_buffer)) {
      continue;
    }
    prefetches.push_back({knob, access.buffer, access.index});
  }
  return prefetches;
}

void StagePrinter::print_prefetches(const std::vector<Body>& vectors) {
  const auto print_group = [&](std::string_view knob, const std::string& condition, std::string_view function,
                               const std::string& ahead) {
    bool opened = false;
    for (std::size_t vector = 0; vector < vectors.size(); ++vector) {
      for (const Prefetch& prefetch : vectors[vector].prefetches) {
        const int bytes = print.lanes().width * byte_size(buffers[prefetch.buffer].dtype);
        if (prefetch.knob != knob || vector * bytes % kCacheLineBytes != 0) continue;
        if (!std::exchange(opened, true)) print.open(fmt::format("if ({})", condition));
        for (int line = 0; line < bytes; line += kCacheLineBytes) {
          out.line("at::{}(at::bytes_after({}, {}{}));", function,
                   print.address(prefetch.buffer, prefetch.index), ahead,
                   line == 0 ? "" : fmt::format(" + {}", line));
        }
      }
    }
    if (opened) print.close();
  };
  print_group(kPrefetch, knob_field(kPrefetch), "prefetch", knob_field(kPrefetch));
  print_group(kPrefetchOut, knob_field(kPrefetchOut), "prefetch_write", knob_field(kPrefetchOut));
  print_group(kPrefetchRow, knob_field(kPrefetchRow) + " == 1", "prefetch", "0");
  print_group(kPrefetchRow, knob_field(kPrefetchRow) + " == 2", "prefetch_l2", "0");
}

}  // namespace autotune::codegen::cpu

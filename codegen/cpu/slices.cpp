#include "codegen/cpu/slices.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/cpu/product_shape.h"
#include "codegen/emit/spelling.h"
#include "codegen/lower/rewrite.h"

namespace autotune::codegen::cpu {
namespace {

// Each slice of a product's rows packs the other operand again, which fewer rows would not repay.
constexpr std::int64_t kFewestSliceRows = 96;
constexpr std::int64_t kMostRowParts = 1024;
constexpr double kLeastBusyShare = 0.75;

// The buffers that one stage writes and another reads.
std::set<BufferId> links_of(const Program& program) {
  std::set<BufferId> links;
  for (const Stage& stage : program.stages) {
    for (const ElementAccess& store : stage.stores()) {
      if (program.buffers[store.buffer].role == BufferRole::Temporary) links.insert(store.buffer);
    }
    for (const ValueId id : stage.values()) {
      const IrValue& value = stage.ir[id];
      if (value.kind == Kind::Load && program.buffers[value.buffer].role != BufferRole::Input)
        links.insert(value.buffer);
    }
  }
  return links;
}

class StageSlicer {
 public:
  StageSlicer(Stage& stage, int number, const std::vector<Buffer>& buffers, const std::set<BufferId>& links,
              const Size& count)
      : stage_(stage), ir_(stage.ir), number_(number), buffers_(buffers), links_(links), count_(count) {}

  // The stage is spoilt if this gives nothing.
  std::optional<std::vector<SliceDigit>> slice() {
    ir_.records_split_wish = false;
    const std::vector<ElementAccess> accesses = stage_.accesses();
    const auto is_link = [&](const ElementAccess& access) { return links_.contains(access.buffer); };
    const auto link = std::ranges::find_if(accesses, is_link);
    if (link == accesses.end() || !fix_leading_axes(*link) || !rebase_links()) return std::nullopt;
    return digits_;
  }

 private:
  Size slice_span(BufferId buffer) const { return *buffers_[buffer].span.divide_exactly(count_); }

  // The outer variables that pick the access's slice become digits of the slice's number.
  bool fix_leading_axes(const ElementAccess& access) {
    Rewriter rewriter(ir_);
    for (Size left = count_; left != 1;) {
      const auto leads = [&](VarId var) {
        return access.index.scale_of(var) * ir_.end(var) == slice_span(access.buffer) * left;
      };
      const auto var = std::ranges::find_if(stage_.outer, leads);
      if (var == stage_.outer.end()) return false;
      const Size extent = ir_.end(*var);
      if (const auto weight = left.divide_exactly(extent)) {
        rewriter.replace_var(*var, add_digit(*weight, extent));
        stage_.outer.erase(var);
        left = *weight;
      } else if (const auto kept = extent.divide_exactly(left)) {
        const VarId within = ir_.new_var(*kept);
        rewriter.replace_var(*var, Index(add_digit(1, left) * *kept) + Index::of(within));
        *var = within;
        left = 1;
      } else {
        return false;
      }
    }
    rewrite(rewriter);
    return !stage_.outer.empty();
  }

  Size add_digit(const Size& weight, const Size& extent) {
    digits_.push_back({fmt::format("slice_{}_{}", number_, digits_.size()), weight, extent});
    const Size digit = runtime_size(digits_.back().name, 0, std::max<std::int64_t>(extent.upper() - 1, 1));
    slice_ = slice_ + digit * weight;
    return digit;
  }

  // Proves that the stage keeps to its own slice of each link. A temporary then holds only that slice.
  bool rebase_links() {
    const auto within_slice = [&](const ElementAccess& access) {
      return access.index - slice_ * slice_span(access.buffer);
    };
    for (const ElementAccess& access : stage_.accesses()) {
      if (links_.contains(access.buffer) &&
          !ir_.always_within(within_slice(access), slice_span(access.buffer)))
        return false;
    }
    const auto is_temporary = [&](BufferId buffer) { return buffers_[buffer].role == BufferRole::Temporary; };
    Rewriter rewriter(ir_);
    rewriter.rebind_reductions();
    for (const ValueId id : stage_.values()) {
      const IrValue& load = ir_[id];
      if (load.kind != Kind::Load || !is_temporary(load.buffer)) continue;
      const Index index = rewriter.index(within_slice({load.buffer, load.index}));
      rewriter.replace_value(id, ir_.load(load.buffer, load.dtype, index, rewriter.value(load.args[0])));
    }
    rewrite(rewriter);
    for (auto* stores : {&stage_.inner_stores, &stage_.row_stores}) {
      for (ElementAccess& store : *stores) {
        if (is_temporary(store.buffer)) store.index = within_slice(store);
      }
    }
    return true;
  }

  void rewrite(Rewriter& rewriter) {
    rewriter.rewrite(stage_.inner_stores);
    rewriter.rewrite(stage_.row_stores);
  }

  Stage& stage_;
  Ir& ir_;
  int number_;
  const std::vector<Buffer>& buffers_;
  const std::set<BufferId>& links_;
  Size count_;
  Size slice_ = 0;  // the slice's number, in the digits so far
  std::vector<SliceDigit> digits_;
};

// A slice must not cut a product's columns, nor turn its weight into one that `prepare` cannot pack.
bool keeps_product(const Stage& whole, const Stage& slice, const std::vector<Buffer>& buffers) {
  const auto before = find_product(whole, buffers);
  const auto after = find_product(slice, buffers);
  if (!before || !after) return !before && !after;
  return before->b_is_constant == after->b_is_constant &&
         whole.ir.count(before->columns) == slice.ir.count(after->columns);
}

std::optional<Slices> try_to_slice(Program& program, const std::set<BufferId>& links, const Size& count) {
  const auto divides = [&](BufferId id) {
    return program.buffers[id].span.divide_exactly(count).has_value();
  };
  if (!std::ranges::all_of(links, divides)) return std::nullopt;
  Slices slices{count};
  std::vector<Stage> stages = program.stages;
  for (int number = 0; number < stages.size(); ++number) {
    auto digits = StageSlicer(stages[number], number, program.buffers, links, count).slice();
    if (!digits || !keeps_product(program.stages[number], stages[number], program.buffers))
      return std::nullopt;
    slices.digits.push_back(std::move(*digits));
  }
  program.stages = std::move(stages);
  for (const BufferId id : links) {
    Buffer& buffer = program.buffers[id];
    if (buffer.role == BufferRole::Temporary) buffer.span = *buffer.span.divide_exactly(count);
  }
  return slices;
}

bool keeps_threads_busy(const Size& count, int threads) {
  const auto least = static_cast<double>(count.lower());
  return least / (std::ceil(least / threads) * threads) >= kLeastBusyShare;
}

}  // namespace

std::optional<Slices> slice_program(Program& program, const CpuTarget& target, int threads) {
  // Another slice may still need what an update in place would overwrite.
  if (program.stages.size() < 2 || std::ranges::any_of(program.buffers, &Buffer::in_place))
    return std::nullopt;
  if (std::ranges::any_of(program.stages, [](const Stage& stage) { return stage.line || stage.has_window; }))
    return std::nullopt;
  const auto is_product = [&](const Stage& stage) {
    return find_product(stage, program.buffers).has_value();
  };
  const auto first = std::ranges::find_if(program.stages, is_product);
  if (first == program.stages.end()) return std::nullopt;
  const ProductShape shape = *find_product(*first, program.buffers);
  const Size batches = first->ir.count(shape.batch);
  const Size rows = first->ir.count(shape.rows);

  const std::set<BufferId> links = links_of(program);
  double batch_bytes = 0;
  for (const BufferId id : links) {
    const auto span = program.buffers[id].span.divide_exactly(batches);
    if (!span || span->upper() == 0) return std::nullopt;
    batch_bytes += static_cast<double>(span->upper()) * byte_size(program.buffers[id].dtype);
  }

  // The fewest slices that fit the cache come first, and then the most that do not. A weight streams past
  // each slice of rows, which costs more than the temporaries do.
  const auto has_weight = [&](const Stage& stage) {
    const auto product = find_product(stage, program.buffers);
    return product && (product->b_is_constant || stage.ir.count(product->columns).lower() * 4.0 *
                                                         stage.ir.count(product->depth).lower() >
                                                     static_cast<double>(target.l2_bytes));
  };
  const bool may_cut_rows = std::ranges::none_of(program.stages, has_weight);
  std::vector<Size> counts;
  std::size_t fitting = 0;
  for (std::int64_t parts = 1; parts <= (may_cut_rows ? kMostRowParts : 1); ++parts) {
    const auto slice_rows = rows.divide_exactly(parts);
    if (!slice_rows || (parts > 1 && slice_rows->constant().value_or(kFewestSliceRows) < kFewestSliceRows))
      continue;
    if (batches * parts == 1 || !keeps_threads_busy(batches * parts, threads)) continue;
    const bool fits = batch_bytes / static_cast<double>(parts) <= static_cast<double>(target.l2_bytes) / 2;
    counts.insert(counts.begin() + static_cast<std::ptrdiff_t>(fits ? fitting++ : fitting), batches * parts);
  }
  for (const Size& count : counts) {
    if (auto slices = try_to_slice(program, links, count)) return slices;
  }
  return std::nullopt;
}

}  // namespace autotune::codegen::cpu

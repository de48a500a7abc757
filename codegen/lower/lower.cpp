// Cuts a graph into stages and orders them.
#include "codegen/lower/lower.h"

#include <algorithm>

#include "codegen/lower/long_argmax.h"
#include "codegen/lower/match_attention.h"
#include "codegen/lower/merge_short_axis.h"
#include "codegen/lower/nest_cats.h"
#include "codegen/lower/stage_builder.h"
#include "codegen/lower/stage_passes.h"
#include "codegen/patterns/byte_products.h"
#include "codegen/patterns/find_attention.h"

namespace autotune::codegen {
namespace {

constexpr int kMostAxisSplits = 24;
constexpr int kMostJoinAttempts = 16;
constexpr int kMostRefinements = 3;

Size span_of(const TensorSpec& tensor) {
  if (element_count(tensor.shape) == 0) return 0;
  Size span = 1;
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    span = span + (tensor.shape[dim] - 1) * tensor.strides[dim];
  }
  return span;
}

DType stored_dtype(const Node& node) {
  return node.op == Primitive::RoundToBf16  ? DType::BF16
         : node.op == Primitive::RoundToF16 ? DType::F16
                                            : node.dtype;
}

bool try_to_join(StageBuilder& builder, const Placement& result) {
  for (const auto end : {StageBuilder::End::Leading, StageBuilder::End::Trailing}) {
    if (StageBuilder joined = builder; joined.join(result, end)) {
      builder = std::move(joined);
      return true;
    }
  }
  return false;
}

class Planner {
 public:
  Planner(const Graph& graph, const LoweringOptions& options)
      : graph_(graph),
        facts_(graph),
        context_{graph, facts_, options, facts_.nodes_worth_storing()},
        deferred_(graph.results.size()) {
    for (const NodeId id : options.stored) context_.stored[id] = true;
    if (options.blocks_attention) {
      // What picks or joins scores would take the products past their operands' ends.
      const auto can_nest = [&](NodeId id) {
        const Primitive op = graph.nodes[id].op;
        return op <= Primitive::Slice || op == Primitive::Matmul;
      };
      for (const ScoreRegion& region : find_attention(graph)) {
        if (std::ranges::all_of(region.inner, can_nest)) nest(region);
      }
    }
  }

  // Whether every stage that computes scores is an `Attention`.
  bool fits_attention() const { return fits_attention_; }

  // A stage may find that a node must be stored after others have computed it for themselves. So the plan
  // is made again with what was learnt: a few times to save work, and for as long as a sum is computed twice.
  Program plan() {
    for (int round = 0;; ++round) {
      const std::vector<bool> stored_before = context_.stored;
      std::vector<Stage> stages = build_stages();
      const auto is_stored = [&](NodeId id) -> bool { return context_.stored[id]; };
      const bool settled = context_.stored == stored_before ||
                           (round >= kMostRefinements && std::ranges::none_of(context_.summed, is_stored));
      if (!defer_unsafe_overwrites(stages) && settled)
        return {context_.buffers, std::move(stages), repeated_nodes()};
    }
  }

 private:
  const Signature& signature() const { return graph_.signature; }
  BufferId output_buffer(int output) const {
    return signature().outputs[output].into.value_or(static_cast<int>(signature().inputs.size()) + output);
  }
  Placement output_placement(int output) const {
    return {graph_.results[output], output_buffer(output), signature().outputs[output].strides};
  }

  // A log-sum-exp that goes back to the scores, as in a backward pass, needs all of their row first.
  void nest(const ScoreRegion& region) {
    const Size count = element_count(graph_.nodes[region.scores].shape);
    // A cache that is written anyway is read from there.
    for (const NodeId product : region.products) {
      for (const NodeId reader : {region.scores, product}) {
        NodeId operand = graph_.nodes[reader].args[1];
        while (graph_.nodes[operand].op >= Primitive::Reshape &&
               graph_.nodes[operand].op <= Primitive::Permute)
          operand = graph_.nodes[operand].args[0];
        if (contains(graph_.results, operand) && !graph_.nodes[operand].args.empty())
          context_.stored[operand] = true;
      }
    }
    std::set<NodeId> logarithms;
    for (const NodeId id : region.inner) {
      const Node& node = graph_.nodes[id];
      context_.nested.insert(id);
      context_.stored[id] = false;
      const auto logarithm =
          std::ranges::find_if(node.args, [&](NodeId arg) { return logarithms.contains(arg); });
      if (element_count(node.shape) != count) {
        if (node.op == Primitive::Log || logarithm != node.args.end()) logarithms.insert(id);
      } else if (logarithm != node.args.end()) {
        context_.stored[*logarithm] = true;
      }
    }
  }

  // Where a run of repeated work ends: storing any earlier node would leave part of it repeated.
  std::vector<NodeId> repeated_nodes() const {
    constexpr double kLeastWorthSaving = 512;
    const auto elements = [&](NodeId id) {
      return static_cast<double>(element_count(graph_.nodes[id].shape).upper());
    };
    std::vector<double> times(computed_.begin(), computed_.end());
    std::vector<bool> ends_run(graph_.nodes.size());
    for (const NodeId result : graph_.results) ends_run[result] = true;
    std::vector<int> cost(graph_.nodes.size());  // of the dearest path back through the run
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      for (const NodeId arg : node.args) {
        if (computed_[id] < computed_[arg]) ends_run[arg] = true;
        if (computed_[arg] <= computed_[id]) cost[id] = std::max(cost[id], cost[arg]);
      }
      cost[id] += computed_[id] > 0 ? op_cost(node.op, node.dtype) : 0;
      if (node.op == Primitive::Expand && facts_.repeats_across_rows(node) && !context_.stored[node.args[0]])
        times[node.args[0]] *= elements(id) / std::max(elements(node.args[0]), 1.0);
    }
    std::vector<std::pair<double, NodeId>> ranked;
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const double saving = elements(id) * cost[id] * (times[id] - 1);
      if (ends_run[id] && cost[id] > 1 && !context_.nested.contains(id) && saving >= kLeastWorthSaving)
        ranked.emplace_back(-saving, id);
    }
    std::ranges::sort(ranked);
    std::vector<NodeId> repeated;
    repeated.reserve(ranked.size());
    for (const auto& [work, id] : ranked) repeated.push_back(id);
    return repeated;
  }

  // Gives every node a temporary, which costs nothing unless a stage uses it. A stored node that is also a
  // plain output lives in that output instead.
  void assign_buffers() {
    context_.buffers.clear();
    context_.home.clear();
    for (const TensorSpec& input : signature().inputs) {
      context_.buffers.push_back(
          {BufferRole::Input, input.name, input.dtype, span_of(input), input.constant});
    }
    for (const TensorSpec& output : signature().outputs) {
      context_.buffers.push_back({BufferRole::Output, output.name, output.dtype, span_of(output)});
      if (output.into) context_.buffers[*output.into].in_place = true;
    }
    for (const Node& node : graph_.nodes) {
      context_.home.push_back(static_cast<BufferId>(context_.buffers.size()));
      context_.buffers.push_back(
          {BufferRole::Temporary, node.label, stored_dtype(node), element_count(node.shape)});
    }
    for (int output = 0; output < graph_.results.size(); ++output) {
      const TensorSpec& spec = signature().outputs[output];
      const NodeId result = graph_.results[output];
      if (context_.stored[result] && !spec.into && spec.dtype == graph_.nodes[result].dtype &&
          spec.strides == row_major_strides(spec.shape)) {
        context_.home[result] = output_buffer(output);
      }
    }
  }

  // Builds the stage of `leader`, and moves into it those of `others` that share its work.
  Stage build_stage(const Placement& leader, std::vector<Placement>& others) {
    std::map<Size, Size> splits;
    while (true) {
      StageBuilder builder(context_, splits, leader, splits.size() < kMostAxisSplits);
      std::vector<Placement> left;
      int attempts = 0;
      for (const Placement& other : others) {
        if (attempts++ >= kMostJoinAttempts || builder.split_wish() || !try_to_join(builder, other))
          left.push_back(other);
      }
      if (const auto& wish = builder.split_wish()) {
        splits[wish->extent] = wish->inner;
        continue;
      }
      for (const NodeId id : builder.newly_stored()) context_.stored[id] = true;
      context_.summed.insert(builder.summed().begin(), builder.summed().end());
      for (const auto& [id, count] : builder.computed()) computed_[id] += count;
      others = std::move(left);
      const bool is_nested = builder.has_nested_reductions();
      Stage stage = std::move(builder).finish();
      if (is_nested) {
        stage.ir.records_split_wish = false;
        stage.attention = match_attention(stage);
        fits_attention_ &= stage.attention.has_value();
      }
      return stage;
    }
  }

  // Builds from the outputs back, and returns the stages in the order that they run.
  std::vector<Stage> build_stages() {
    assign_buffers();
    context_.summed.clear();
    fits_attention_ = true;
    computed_.assign(graph_.nodes.size(), 0);
    std::set<BufferId> wanted;
    std::vector<Placement> copies;
    std::vector<Placement> outputs;
    for (int output = 0; output < graph_.results.size(); ++output) {
      const Placement placement = output_placement(output);
      if (element_count(signature().outputs[output].shape) == 0) continue;
      if (context_.home[placement.node] == placement.buffer) {
        wanted.insert(placement.buffer);
      } else {
        (deferred_[output] ? copies : outputs).push_back(placement);
      }
    }
    // The largest result leads, since smaller ones can ride along with its rows.
    std::ranges::sort(outputs, std::greater(), [&](const Placement& output) {
      return std::tuple(element_count(graph_.nodes[output.node].shape).upper(), output.node, output.buffer);
    });

    std::vector<Stage> stages;
    const auto add = [&](const Placement& leader, std::vector<Placement>& others) {
      const Stage& stage = stages.emplace_back(build_stage(leader, others));
      for (const ElementAccess& access : stage.accesses()) wanted.insert(access.buffer);
    };
    std::vector<Placement> nothing;
    for (const Placement& copy : copies) add(copy, nothing);
    while (!outputs.empty()) {
      const Placement leader = outputs.front();
      outputs.erase(outputs.begin());
      add(leader, outputs);
    }
    for (auto id = static_cast<NodeId>(graph_.nodes.size()) - 1; id >= 0; --id) {
      if (!wanted.contains(context_.home[id])) continue;
      add({id, context_.home[id], row_major_strides(graph_.nodes[id].shape)}, nothing);
    }
    std::ranges::reverse(stages);
    return stages;
  }

  // Writing over an input is safe when no later stage reads it, and the writing stage reads only the element
  // that it is about to replace. Any other such output goes through a temporary and is copied last.
  bool defer_unsafe_overwrites(const std::vector<Stage>& stages) {
    std::map<BufferId, int> writers;
    for (int output = 0; output < graph_.results.size(); ++output) {
      if (signature().outputs[output].into && !deferred_[output]) writers[output_buffer(output)] = output;
    }
    bool changed = false;
    std::set<BufferId> overwritten;
    for (const Stage& stage : stages) {
      std::map<BufferId, Index> written;
      for (const ElementAccess& store : stage.stores()) written[store.buffer] = store.index;
      for (const ElementAccess& access : stage.accesses()) {
        if (!writers.contains(access.buffer)) continue;
        const auto write = written.find(access.buffer);
        if (overwritten.contains(access.buffer) ||
            (write != written.end() && write->second != access.index)) {
          const int output = writers[access.buffer];
          deferred_[output] = context_.stored[graph_.results[output]] = changed = true;
        }
      }
      for (const auto& [buffer, index] : written) overwritten.insert(buffer);
    }
    return changed;
  }

  const Graph& graph_;
  GraphFacts facts_;
  PlanContext context_;
  std::vector<bool> deferred_;
  bool fits_attention_ = true;
  std::vector<int> computed_;  // how often the stages compute each pointwise node
};

}  // namespace

Program lower(const Graph& graph, const LoweringOptions& options) {
  Graph prepared = nest_long_cats(search_long_rows_by_block(with_byte_products(graph)));
  LoweringOptions all = options;
  if (options.merges_short_axes) prepared = merge_short_axes(prepared, all.stored);
  Planner planner(prepared, all);
  Program planned = planner.plan();
  if (!planner.fits_attention()) {
    all.blocks_attention = false;
    planned = Planner(prepared, all).plan();
  }
  Program program{.buffers = std::move(planned.buffers), .repeated = std::move(planned.repeated)};
  for (Stage& stage : planned.stages) {
    if (stage.line || stage.attention) {
      program.stages.push_back(std::move(stage));
      continue;
    }
    merge_axes(stage);
    unroll_short_axes(stage, options.longest_unrolled_axis);
    if (stage.wants_split) {
      if (auto partial = split_reductions(stage, options.splits, program.buffers)) {
        program.stages.push_back(std::move(*partial));
        unroll_short_axes(stage, options.longest_unrolled_axis);
      }
    }
    program.stages.push_back(std::move(stage));
  }
  return program;
}

}  // namespace autotune::codegen

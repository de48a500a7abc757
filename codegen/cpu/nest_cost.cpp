#include "codegen/cpu/nest_cost.h"

#include <cmath>

#include "codegen/cpu/constant_stages.h"
#include "codegen/cpu/product_shape.h"

namespace autotune::codegen::cpu {
namespace {

// A core runs about three instructions in a cycle.
constexpr double kCostOfByteInL2 = 0.12;
constexpr double kCostOfByteInL3 = 0.17;
constexpr double kCostOfByteInMemory = 0.35;
constexpr double kCostOfMultiplyAdd = 1.6;  // of a vector
constexpr double kCostOfPacking = 4;
constexpr double kCostOfStart = 40;      // of a stage
constexpr double kCostOfBarrier = 4000;  // between two threads' stages
constexpr double kUnhiddenShare = 0.4;   // of the lesser of arithmetic and waiting

double typical(const Size& size, const SymbolValues& sizes) {
  return static_cast<double>(typical_size(size, sizes));
}

double bytes_in_stage(const Nest& nest, std::size_t stage, BufferId id, const SymbolValues& sizes) {
  const Buffer& buffer = nest.program.buffers[id];
  const double points =
      typical(nest.program.stages[stage].points(), sizes) * typical(nest.runs_of(stage), sizes);
  return std::min(typical(buffer.span, sizes), points) * byte_size(buffer.dtype);
}

// A reduction that takes short runs far apart fetches whole lines for them, and hardware cannot fetch ahead.
double sparseness(const Stage& stage, const StageForm& form, BufferId id, const CpuTarget& target) {
  constexpr double kShortestFullRun = 32;
  const std::vector<Pass> passes = list_passes(stage);
  if (form.form != Form::Rows || passes.empty() || passes[0].vars.size() < 2) return 1;
  const VarId axis = loop_order(stage, passes[0], target.vector_bytes / 4).back();
  const bool is_swept = std::ranges::any_of(stage.accesses(), [&](const ElementAccess& access) {
    return access.buffer == id && std::ranges::includes(stage.ir.vars(access.index), passes[0].vars);
  });
  return is_swept ? std::max(1.0, kShortestFullRun / typical(stage.ir.end(axis), {})) : 1;
}

double product_cost(const Ir& ir, const ProductShape& shape, const CpuTarget& target,
                    const SymbolValues& sizes) {
  const double vectors_of_b = typical(ir.count(shape.batch), sizes) * typical(ir.count(shape.depth), sizes) *
                              std::ceil(typical(ir.count(shape.columns), sizes) * 4 / target.vector_bytes);
  return vectors_of_b * (typical(ir.count(shape.rows), sizes) * kCostOfMultiplyAdd + kCostOfPacking);
}

}  // namespace

double stage_cost(const Stage& stage, const StageForm& form, const SymbolValues& sizes) {
  return form.cost * typical(stage.points(), sizes) / typical(stage.points(), {});
}

double instruction_cost(const Program& program, const CpuTarget& target, const SymbolValues& sizes) {
  double cost = 0;
  for (const Stage& stage : program.stages)
    cost += stage_cost(stage, rank_forms(stage, program.buffers, target.vector_bytes / 4)[0], sizes);
  return cost;
}

std::map<BufferId, double> touched_bytes(const Nest& nest, const SymbolValues& sizes) {
  std::map<BufferId, double> touched;
  for (std::size_t stage = 0; stage < nest.program.stages.size(); ++stage) {
    for (const BufferId id : nest.program.stages[stage].buffers())
      touched[id] = std::max(touched[id], bytes_in_stage(nest, stage, id, sizes));
  }
  return touched;
}

double nest_cost(const Nest& nest, const CpuTarget& target, int threads, const SymbolValues& sizes) {
  const std::vector<Buffer>& buffers = nest.program.buffers;
  double footprint = 0;
  for (const auto& [id, bytes] : touched_bytes(nest, sizes)) footprint += bytes;
  const double byte_cost = footprint <= static_cast<double>(target.l2_bytes * threads) ? kCostOfByteInL2
                           : footprint <= static_cast<double>(target.l3_bytes)         ? kCostOfByteInL3
                                                                                       : kCostOfByteInMemory;
  double total = 0;
  std::set<BufferId> in_cache;
  for (std::size_t at = 0; at < nest.program.stages.size(); ++at) {
    const Stage& stage = nest.program.stages[at];
    if (is_constant_stage(stage, buffers)) continue;
    const TileLoop* loop = nest.loop_of(at);
    if (!loop || loop->first == at) {
      in_cache.clear();
      if (threads > 1) total += kCostOfBarrier;
    }
    double waiting = 0;
    for (const BufferId id : stage.buffers()) {
      if (buffers[id].in_tile) continue;
      waiting += (in_cache.insert(id).second ? byte_cost : kCostOfByteInL2) *
                 bytes_in_stage(nest, at, id, sizes) * sparseness(stage, nest.forms[at], id, target);
    }
    const auto product = find_product(stage, buffers);
    const double runs = typical(nest.runs_of(at), sizes);
    const double work = runs * (kCostOfStart + (product ? product_cost(stage.ir, *product, target, sizes)
                                                        : stage_cost(stage, nest.forms[at], sizes)));
    const double busy_share = loop ? runs / (std::ceil(runs / threads) * threads) : 1;
    total += (std::max(work, waiting) + kUnhiddenShare * std::min(work, waiting)) / busy_share;
  }
  return total;
}

}  // namespace autotune::codegen::cpu

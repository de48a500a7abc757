#include "codegen/cpu/coded_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/graph/elements.h"
#include "codegen/lower/rewrite.h"

namespace autotune::codegen::cpu {
namespace {

struct WholeBounds {
  double low = 0;
  double high = 0;
};

// Nothing unless it is known to be an integer.
std::optional<WholeBounds> whole_bounds(const Ir& ir, ValueId id, int steps = 0) {
  constexpr int kMostSteps = 10;
  const IrValue& value = ir[id];
  if (value.kind == Kind::Constant) {
    const double number = is_float(value.dtype) ? value.real() : static_cast<double>(value.integer);
    return number == std::floor(number) ? std::optional(WholeBounds{number, number}) : std::nullopt;
  }
  const auto [lowest, highest] = finite_limits(value.dtype);
  const auto any = is_float(value.dtype) ? std::nullopt : std::optional(WholeBounds{lowest, highest});
  if ((value.kind != Kind::Apply && value.kind != Kind::Require) || steps == kMostSteps) return any;
  const auto of = [&](std::size_t arg) { return whole_bounds(ir, value.args[arg], steps + 1); };
  std::optional<WholeBounds> found;
  if (value.kind == Kind::Require || value.op == Primitive::Convert) {
    found = of(0);
  } else if (value.op == Primitive::Where || value.op == Primitive::Sub || value.op == Primitive::And ||
             value.op == Primitive::Xor) {
    const auto a = of(value.args.size() - 2), b = of(value.args.size() - 1);
    if (!a || !b) return any;
    const auto all_bits = static_cast<double>(
        std::bit_ceil(static_cast<std::uint64_t>(std::clamp(std::max(a->high, b->high), 0.0, 0x1p32)) + 1) -
        1);
    if (value.op == Primitive::Where) found = {std::min(a->low, b->low), std::max(a->high, b->high)};
    if (value.op == Primitive::Sub) found = {a->low - b->high, a->high - b->low};
    if (value.op == Primitive::And && b->low >= 0) found = {0, b->high};
    if (value.op == Primitive::Xor && a->low >= 0 && b->low >= 0 && all_bits < 0x1p32) found = {0, all_bits};
  }
  return found && found->low >= std::max(lowest, -0x1p24) && found->high <= std::min(highest, 0x1p24) ? found
                                                                                                      : any;
}

}  // namespace

std::optional<CodedWeights> find_coded_weights(const Ir& ir, ValueId weight,
                                               const std::vector<Buffer>& buffers) {
  if (ir[weight].dtype != DType::F32) return std::nullopt;
  CodedWeights weights{.code = weight};
  const auto is = [&](Primitive op) {
    return ir[weights.code].kind == Kind::Apply && ir[weights.code].op == op;
  };
  const auto peel = [&](Primitive op, std::optional<ValueId>& parameter) {
    if (!is(op)) return;
    parameter = ir[weights.code].args[1];
    weights.code = ir[weights.code].args[0];
  };
  peel(Primitive::Add, weights.offset);
  peel(Primitive::Mul, weights.scale);
  if (is(Primitive::Convert) && !is_byte(ir[ir[weights.code].args[0]].dtype)) {
    if (!whole_bounds(ir, weights.code)) return std::nullopt;
    weights.code = ir[weights.code].args[0];
  }
  // An unsigned difference may wrap.
  if (!is_unsigned(ir[weights.code].dtype)) peel(Primitive::Sub, weights.zero);

  const auto codes = whole_bounds(ir, weights.code);
  const auto reads_bytes = [&](ValueId id) {
    return ir[id].kind == Kind::Load && is_byte(buffers[ir[id].buffer].dtype);
  };
  if (!codes || codes->low < -128 || codes->high > 255 || codes->high - codes->low > 255 ||
      std::ranges::none_of(ir.cone({&weights.code, 1}, false), reads_bytes)) {
    return std::nullopt;
  }
  weights.least_code = static_cast<std::int64_t>(codes->low);
  weights.bits = codes->high - codes->low < 16 ? 4 : 8;
  if (weights.zero) {
    const auto zeros = whole_bounds(ir, *weights.zero);
    weights.has_whole_zero = zeros && zeros->low - codes->low >= -256 && zeros->high - codes->low <= 256;
    if (!weights.has_whole_zero && !is_float(ir[*weights.zero].dtype)) return std::nullopt;
  }
  return weights;
}

std::int64_t find_block(Ir ir, const CodedWeights& weights, std::span<const VarId> depth) {
  Shape extents;
  for (const VarId var : depth) extents.push_back(ir.end(var));
  ir.records_split_wish = false;
  for (std::int64_t block = 128; block >= 16; block /= 2) {
    const VarId outer = ir.new_var(floor_div(ir.count(depth) - 1, block) + 1), inner = ir.new_var(block);
    const std::vector<Index> digits = ir.unravel(Index::of(outer) * block + Index::of(inner), extents);
    Rewriter rewriter(ir);
    for (std::size_t at = 0; at < depth.size(); ++at) rewriter.replace_var(depth[at], digits[at]);
    const auto stays = [&](const std::optional<ValueId>& parameter) {
      return !parameter || !contains(ir[rewriter.value(*parameter)].vars, inner);
    };
    if (stays(weights.zero) && stays(weights.scale) && stays(weights.offset)) return block;
  }
  return 0;
}

}  // namespace autotune::codegen::cpu

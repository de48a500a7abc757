#include "codegen/cuda/tile_operands.h"

namespace autotune::codegen::cuda {

int OperandPrinter::whole_width(VarId axis, const std::vector<ElementAccess>& accesses, int most) const {
  const auto& limit = ir_.atom(axis).limit;
  int width = std::min(most, choose_width(ir_, p_.kernel.buffers, axis, accesses, kWidestAccess));
  while (!ir_.end(axis).divide_exactly(width) || (limit && !limit->offset.divide_exactly(width))) width /= 2;
  return width;
}

Operand OperandPrinter::plan_operand(ValueId value, const std::vector<VarId>& lines,
                                     const std::vector<VarId>& depth) const {
  const std::vector<ElementAccess> loads = accesses_of(ir_, {value});
  const auto score = [&](VarId var) { return contiguity(ir_, p_.kernel.buffers, var, loads); };
  Operand operand{value, {lines}, {depth}, score(depth.back()) >= score(lines.back())};
  Walk& along = operand.along_depth ? operand.depth : operand.lines;
  along.width = whole_width(along.vars.back(), loads, kHalvesInChunk);
  return operand;
}

std::string OperandPrinter::shape(const Operand& operand, int lines) {
  return fmt::format("at::Operand<{}, {}, {}>", lines, operand.width(), operand.along_depth);
}

Point OperandPrinter::moved(Point point, const Walk& walk, const std::string& element) {
  const Point found =
      p_.locate(walk, walk.width == 1 ? element : fmt::format("{} / {}", element, walk.width), false, point);
  point.position.insert(found.position.begin(), found.position.end());
  point.lanes = found.lanes;
  return point;
}

void OperandPrinter::print_operand(std::string_view name, const Operand& operand) {
  p_.open(fmt::format("const auto {0} = [&]({1} line, {1} k{2}) AT_LAMBDA", name, type_,
                      half_ ? fmt::format(", {}* to, bool live", dtype_name(*half_)) : ""));
  const Point point = moved(moved(batch_, operand.lines, "line"), operand.depth, "k");
  const ValueId value = p_.at(point, std::vector{operand.value})[0];
  if (!half_) {
    p_.out.line("return {};", p_.as_width(value, operand.width()));
    return p_.close("};");
  }
  if (const IrValue& load = ir_[value]; is_plain_chunk(load)) {
    p_.open("if constexpr (kWide)");
    p_.out.line("return at::copy_async(to, {}, live);", p_.address(load.buffer, load.index));
    p_.close();
  }
  p_.out.line("at::place_vector(to, {}, live);", p_.as_width(value, operand.width()));
  p_.close("};");
}

bool OperandPrinter::is_plain_chunk(const IrValue& load) {
  return load.kind == Kind::Load && p_.kernel.buffers[load.buffer].dtype == half_ &&
         ir_.known_truth(load.args[0]) == true && p_.lanes().width == kHalvesInChunk &&
         ir_.stride(load.index, p_.lanes().var) == Size(1) &&
         p_.alignment(load.buffer, load.index, kHalvesInChunk) == kHalvesInChunk;
}

}  // namespace autotune::codegen::cuda

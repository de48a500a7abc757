// Prints a stage's values as functions of a place, for the schedules that the prelude holds.
#pragma once

#include "codegen/cpu/product_shape.h"
#include "codegen/cpu/stage_printer.h"
#include "codegen/emit/attention_values.h"

namespace autotune::codegen::cpu {

// An axis, and the function's parameter that counts along it.
struct Position {
  const Axis& axis;
  std::string_view parameter;
};

// Every function's first parameter is `batch`.
class LambdaPrinter {
 public:
  LambdaPrinter(StagePrinter& printer, const Axis& batch)
      : printer_(printer), ir_(printer.ir), print_(printer.print), out_(printer.out), batch_(batch) {
    ir_.records_split_wish = false;
  }

  void open_lambda(std::string_view name, std::string_view parameters, std::string_view result = "");
  void close_lambda() { print_.close("};"); }
  std::string extent(const Axis& axis) const {
    return printer_.sizes(printer_.sizes.extent(ir_.count(axis)));
  }
  std::optional<std::int64_t> known_extent(const Axis& axis) const {
    return printer_.sizes.extent(ir_.count(axis)).constant();
  }

  bool all_walk_as_one(const std::vector<ElementAccess>& stores, const Axis& axis) const;
  // Binds the axis's variables, for printing these stores.
  void bind(const Position& position, const std::vector<ElementAccess>& stores);
  // Lays the lanes along `position`, of which `count` are in use. Where a vector could run past the end of
  // the axis's last variable, the stores are rewritten in one variable for the whole axis.
  void bind_lanes(const Position& position, std::vector<ElementAccess>& stores, bool starts_at_whole_vectors,
                  int lanes);

  // name(batch, side, k, count) gives a vector of the value along the depth, or else along the side.
  void print_loader(std::string_view name, ValueId value, const Position& side, const Axis& depth_axis,
                    bool along_depth, bool starts_at_whole_vectors, int lanes);
  // name(batch, positions...) gives the element's address, or null.
  void print_address(std::string_view name, std::optional<ElementAccess> access,
                     const std::vector<Position>& positions);
  std::optional<ElementAccess> main_access(const ProductOperand& operand) const;

 protected:
  StagePrinter& printer_;
  Ir& ir_;
  ValuePrinter& print_;
  SourceWriter& out_;
  const Axis& batch_;
};

}  // namespace autotune::codegen::cpu

// Prints a product stage as functions handed to the prelude's schedule, autotune/cpu/product.h.
#pragma once

#include "codegen/cpu/product_knobs.h"
#include "codegen/cpu/stage_printer.h"
#include "codegen/emit/host_printer.h"

namespace autotune::codegen::cpu {

// One way to run a product: the body of a stage function, and what its caller needs to know.
struct ProductSource {
  // Both see `tiling`, `task`, `tasks`, `status`, the buffers and `prepared`; `run` also sees `scratch`.
  std::string run;
  std::string prepare;  // empty if nothing is prepared
  // `run` cannot do without what `prepare` writes, so a call that was not prepared must do that first.
  bool needs_prepared = false;
  std::string packing;  // the same for two variants of a product only if they prepare the same bytes
  // Expressions over `tiling`.
  std::string tasks;
  std::string scratch_bytes;
  std::string prepared_bytes;
};

// Adds the product's layout and plan to `host`, under names that start with `name`.
ProductSource print_product(StagePrinter& printer, const ProductShape& shape, const ProductVariant& variant,
                            int product, const std::string& name, const std::string& most_tasks,
                            HostFunction& host);

}  // namespace autotune::codegen::cpu

// Prints what one thread of a stage's kernel does.
#pragma once

#include <set>

#include "codegen/cuda/layout.h"
#include "codegen/cuda/schedule.h"
#include "codegen/emit/value_printer.h"
#include "codegen/lower/rewrite.h"
#include "runtime/text/words.h"

namespace autotune::codegen::cuda {

// A stage's kernel. Its body is a template over `kWide`, which is false for the fallback that asks only for
// element alignment. Both do the same arithmetic in the same order.
struct KernelParts {
  Stage stage;
  std::vector<Buffer> buffers;
  SourceWriter out;

  int threads = 0;
  int shared_bytes = 0;
  Size blocks = 1;
  // What `kWide` promises: buffers aligned to so many bytes, and sizes that are multiples of a number.
  std::map<BufferId, int> aligned_buffers;
  std::map<Size, int> multiples;
};

// Where a thread is in a walk.
struct Point {
  std::map<VarId, Index> position;
  Lanes lanes;
  // False where the thread has run past the end. It is then at the last point, so its loads are safe.
  ValueId live = 0;
};

class ThreadPrinter : public ValuePrinter {
 public:
  ThreadPrinter(KernelParts& parts, const Schedule& schedule, SizeSpelling& sizes)
      : ValuePrinter(parts.stage.ir, parts.buffers, sizes, parts.out),
        kernel(parts),
        stage(parts.stage),
        ir(parts.stage.ir),
        out(parts.out),
        schedule(schedule),
        sizes(sizes) {}

  KernelParts& kernel;
  Stage& stage;
  Ir& ir;
  SourceWriter& out;
  const Schedule& schedule;
  SizeSpelling& sizes;

  // "u32" if it can count a grid's worth past `count`, else "u64".
  static std::string_view counter_type(const Size& count);
  std::string define(std::string_view type, std::string_view label, const std::string& value);
  std::string size_text(const Size& size) { return sizes(sizes.extent(size)); }
  // The vectors in a walk, with its limits. `row` gives the outer variables that those depend on.
  std::string count_text(const Walk& walk, const Point& row);

  // The point at `counter`, which is below the walk's count unless `may_overrun`.
  Point locate(const Walk& walk, const std::string& counter, bool may_overrun, const Point& row);
  Point anywhere() { return {.live = ir.truth(true)}; }
  // A variable that stands for source text.
  VarId variable(const std::string& text, const Size& extent);
  VarId lane_variable(int width);

  Rewriter substitution(const Point& point);
  // These set the point's lanes, and return the values or stores as they are there.
  std::vector<ValueId> at(const Point& point, std::vector<ValueId> roots);
  std::vector<ElementAccess> at(const Point& point, std::vector<ElementAccess> stores);

  // Prints the loads that the roots need, so that those of several points are in flight together.
  void start_loads(std::span<const ValueId> roots);
  // Computes the values and stores them, if the point is live and `condition`, unless empty, holds.
  void store_at(const Point& point, std::span<const ElementAccess> stores, std::string condition = "");
  // How many of `count` elements at this index can move as one in the wide kernel.
  int alignment(BufferId buffer, const Index& index, int count);

 private:
  std::string load(const IrValue& load, int width) override;
  std::string alignment_text(BufferId buffer, const Index& index, int count);
  std::string count_argument(std::int64_t scale = 1) const;
  bool store_group(std::span<const ElementAccess> stores, const ElementAccess& leader,
                   std::set<const ElementAccess*>& done);
  void store_one(const ElementAccess& store);
  std::string extent_text(VarId var, const Point& row);
  std::string active_lanes(const Walk& walk, const std::string& vector, const Point& row);
  void move_along_peeled_row(Point& point, const Walk& walk, const std::string& step, const Point& row);
  ValueId same_in_all_lanes(ValueId condition);

  std::map<int, VarId> lane_variables_;
};

std::vector<ValueId> values_of(std::span<const ElementAccess> stores);

void print_pointwise(ThreadPrinter& printer);
void print_lines(ThreadPrinter& printer);
void print_transposed(ThreadPrinter& printer, const Layout& layout);
void print_reduction(ThreadPrinter& printer, const Layout& layout);
void print_attention(ThreadPrinter& printer, const Layout& layout);
void print_product(ThreadPrinter& printer, const Layout& layout);

}  // namespace autotune::codegen::cuda

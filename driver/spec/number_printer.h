// A spec's numbers as C, for one config.
#pragma once

#include "codegen/emit/generator.h"
#include "codegen/emit/source_writer.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {

// The C type in which a number of this type is kept. As `bits`, a 16-bit float is its bit pattern.
std::string_view storage_type(const CType& type, bool as_bits = false);

class NumberPrinter {
 public:
  NumberPrinter(const BoundKernel& kernel, tuner::Config config, codegen::TilingMode mode);

  // The knobs that come at run time, in `at_knobs`.
  const std::vector<tuner::Knob>& free_knobs() const { return free_knobs_; }
  bool is_constant(const Expression& expression) const {
    return knobs_in(expression).empty() && !kernel_.is_open(expression);
  }
  std::int64_t whole(const Expression& constant) const;

  // What depends on free knobs is looked up in a table of its values, which is first written to `out`.
  std::string print(const Expression& expression, const CType& type, codegen::SourceWriter& out,
                    bool as_bits = false);

  std::string print_whole(const Expression& expression, codegen::SourceWriter& out);
  // The symbols are in `at_symbols`.
  std::string print(const Size& size) const;

 private:
  std::vector<std::size_t> knobs_in(const Expression& expression) const;

  const BoundKernel& kernel_;
  python::Scope scope_;
  std::vector<tuner::Knob> free_knobs_;
  int table_count_ = 0;
};

}  // namespace autotune::driver

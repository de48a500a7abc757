// How names, types, numbers and sizes are written in generated source.
#pragma once

#include <map>
#include <set>
#include <string>

#include "codegen/lower/program.h"

namespace autotune::codegen {

// The only way that a user's text reaches source: letters, digits and single underscores, then a number
// that sets it apart from every keyword and every other name.
std::string identifier(std::string_view label, std::string_view fallback, int number);

std::string buffer_name(const Buffer& buffer, BufferId id);
std::string_view stored_type(DType dtype);
std::string_view lane_type(DType dtype);
std::string literal(const IrValue& constant);

// A size known only at run time, as the source expression `code`.
Size runtime_size(const std::string& code, std::int64_t low = 0, std::int64_t high = std::int64_t{1} << 48);

// Sizes are written in terms of a struct named `tiling`.
class SizeSpelling {
 public:
  SizeSpelling(std::vector<Symbol> symbols, bool hide_constants)
      : symbols_(std::move(symbols)), hide_constants_(hide_constants) {}

  std::string operator()(const Size& size) const;
  std::string field_of_symbol(int symbol) const;

  // A loop bound or a stride. With `hide_constants`, it becomes a field that the host function fills in.
  Size extent(const Size& size);
  const std::map<std::string, std::int64_t>& hidden_constants() const { return hidden_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }

 private:
  std::vector<Symbol> symbols_;
  bool hide_constants_;
  std::map<std::string, std::int64_t> hidden_;
};

}  // namespace autotune::codegen

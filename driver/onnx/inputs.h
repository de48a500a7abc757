// A model's inputs as values of a builder, with a symbol for each open size.
#pragma once

#include <map>
#include <set>
#include <string>

#include "codegen/graph/builder.h"
#include "driver/core/buckets.h"
#include "driver/onnx/size_policy.h"

namespace autotune::driver::onnx {

// What is known of the inputs beside the model itself. Each reading may add to it for the next.
struct InputFacts {
  const std::map<std::string, Tensor>& given;
  const Dims& sizes;
  SizePolicy policy;
  std::set<std::string> constants;             // given inputs that decide a shape
  std::map<std::string, std::int64_t> maxima;  // by symbol, where the model itself sets one
  std::map<std::string, std::int64_t> minima;  // below which a window would not fit

  const Tensor* find_given(const std::string& name) const;
};

// Throws BadInput unless it is a tensor of a type that we have.
DType dtype_of(const ValueInfo& info);

class InputDeclarer {
 public:
  InputDeclarer(const Model& model, const InputFacts& facts, codegen::GraphBuilder& builder)
      : model_(model), facts_(facts), builder_(builder) {}

  // Throws BadInput.
  codegen::Value declare(const ValueInfo& input);
  // Of a value whose rank is declared.
  Shape symbolic_shape(const ValueInfo& value);

 private:
  Size symbol_for(const std::string& name);
  bool read_declared_range(const std::string& name, Symbol& symbol) const;
  void widen_to_known_sizes(const std::string& name, Symbol& symbol) const;

  const Model& model_;
  const InputFacts& facts_;
  codegen::GraphBuilder& builder_;
  std::map<std::string, Size> symbols_;
};

}  // namespace autotune::driver::onnx

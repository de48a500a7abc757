// A model's inputs as values of a builder, with a symbol for each open size.
#pragma once

#include <map>
#include <set>
#include <string>

#include "codegen/graph/builder.h"
#include "driver/onnx/open_sizes.h"
#include "runtime/session/records.h"

namespace autotune::driver::onnx {

// What is known of the inputs beside the model itself. Each reading may add to it for the next.
struct InputFacts {
  const std::map<std::string, Tensor>& given;
  OpenSizes sizes;
  std::set<std::string> constants;          // given inputs that decide a shape
  const Node* checks_slices_for = nullptr;  // which could not be read otherwise
  std::set<const Node*> tried_slices_for;
  // For a session: given inputs whose elements are sizes, and whether each is a count, which may be 0.
  std::map<std::string, bool> sized;
  bool asks_for_any_value = false;  // also one that follows from sizes alone

  std::size_t decided_count() const { return constants.size() + sized.size(); }
  const Tensor* find_given(const std::string& name) const;
};

// Throws BadInput unless it is a tensor of a type that we have.
DType dtype_of(const ValueInfo& info);

class InputDeclarer {
 public:
  InputDeclarer(InputFacts& facts, codegen::GraphBuilder& builder) : facts_(facts), builder_(builder) {}

  // Throws BadInput.
  codegen::Value declare(const ValueInfo& input);
  // Of a value whose rank is declared.
  Shape symbolic_shape(const ValueInfo& value) { return facts_.sizes.shape_of(value, builder_); }

  const std::vector<Decision>& decisions() const { return decisions_; }

 private:
  codegen::Value declare_sizes(const Tensor& tensor, bool is_count, Decision& decision);

  std::vector<Decision> decisions_;
  InputFacts& facts_;
  codegen::GraphBuilder& builder_;
};

}  // namespace autotune::driver::onnx

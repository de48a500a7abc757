// A graph's JSON as it is being written, with the shape and dtype of each value so far.
#pragma once

#include <nlohmann/json.hpp>

#include "codegen/graph/builder.h"
#include "random_graph.h"
#include "runtime/base/error.h"

namespace autotune::testing {

using Json = nlohmann::ordered_json;

Json size_json(const Size& size);
Json shape_json(const Shape& shape);

struct DraftValue {
  std::string name;
  codegen::Value value;

  const Shape& shape() const { return value.shape(); }
  DType dtype() const { return value.dtype(); }
  int rank() const { return value.rank(); }
};

// Adding what the builder refuses, or what is too large, throws BadInput.
class GraphDraft {
 public:
  explicit GraphDraft(const GraphRecipe& recipe);

  bool has(Feature feature) const { return (recipe_.features & feature) != 0; }
  const std::vector<DraftValue>& values() const { return values_; }

  Size random_size(Dice& dice) const { return sizes_[dice.below(sizes_.size())]; }
  DType random_dtype(Dice& dice) const;

  DraftValue input(Dice& dice, DType dtype, const Shape& shape, const Json& keys = Json::object());
  DraftValue node(const std::string& op, const Json& args, const Json& keys = Json::object());

  // Runs `step`, and takes back what it added if it throws BadInput.
  bool attempt(const std::function<void()>& step);

  RandomGraph finish();

 private:
  void check_size(const Shape& shape, std::int64_t terms = 1) const;
  Shape random_strides(Dice& dice, const Shape& shape, bool may_overlap) const;
  Json output(Dice& dice, const DraftValue& value, std::set<std::string>& overwritten) const;

  const GraphRecipe& recipe_;
  codegen::GraphBuilder builder_;
  std::vector<Size> sizes_;
  std::vector<DraftValue> values_;
  Json symbols_ = Json::object(), inputs_ = Json::array(), nodes_ = Json::array();
  int names_ = 0;
};

}  // namespace autotune::testing

// The values of small tensors that are known before any call, such as the shapes that a model computes.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/graph/builder.h"

namespace autotune::codegen {

struct KnownElement {
  Size integer;     // of an integer or a bool
  double real = 0;  // of a float
};

class KnownValues {
 public:
  using Elements = std::vector<KnownElement>;  // row-major
  // The contents of a caller's input, or null if they are not known.
  using InputContents = std::function<const Tensor*(const std::string& name)>;

  explicit KnownValues(const GraphBuilder& builder) : builder_(builder) {}

  // Nothing if the value is large, needs an unknown input, or needs an op that shapes are not computed with.
  std::optional<Elements> find(const Value& value, const InputContents& contents = {});
  // The size that a float of one element was cast from, if the cast is exact.
  std::optional<Size> size_behind(const Value& value);

 private:
  std::optional<Elements> evaluate(const Node& node, const InputContents& contents) const;
  std::optional<Elements> read_input(const Node& node, const InputContents& contents) const;
  std::optional<Elements> rearrange(const Node& node) const;
  std::optional<Elements> reduce(const Node& node) const;
  std::optional<KnownElement> apply(Primitive op, DType from, DType to, const KnownElement& a,
                                    const KnownElement& b) const;
  std::optional<Size> on_integers(Primitive op, const Size& a, const Size& b) const;

  const GraphBuilder& builder_;
  std::map<NodeId, Elements> known_;
};

}  // namespace autotune::codegen

// A model need not say how its open sizes are related, so ways to read them are tried in turn.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

// By default there is a symbol for each name, and one for each size with no name.
struct SizePolicy {
  bool takes_given_sizes = false;
  bool shares_unnamed_sizes = false;           // where they would broadcast together
  std::map<std::string, std::string> aliases;  // names that stand for another
  // A decoder's mask is as long as its cache, which may be empty, and its new tokens together. If these names
  // are set, `total` is no symbol but `cached + added`; with no `added`, that is one token.
  std::string total, cached, added;

  // Of an open size.
  std::string name_of(const ValueInfo& value, std::size_t axis) const;
};

// The least restrictive first, and only those that the given inputs fit. Their sizes come last, so that a
// model is the same op with them as without.
std::vector<SizePolicy> size_policies(const Model& model, const std::map<std::string, Tensor>& given);

}  // namespace autotune::driver::onnx

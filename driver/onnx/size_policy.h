// A model need not say how its open sizes are related, so ways to read them are tried in turn.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

struct SizePolicy {
  enum class Kind {
    Symbols,       // one for each name, and one for each size with no name
    AsGiven,       // the sizes of the given inputs
    SharedByAxis,  // as Symbols, but sizes with no name are equal where they broadcast together
  };
  Kind kind = Kind::Symbols;
  // A decoder's mask is as long as its cache, which may be empty, and its new tokens together. If these names
  // are set, `total` is no symbol but `cached + added`; with no `added`, that is one token.
  std::string total, cached, added;
};

// The least restrictive first.
std::vector<SizePolicy> size_policies(const Model& model, const std::map<std::string, Tensor>& given);

}  // namespace autotune::driver::onnx

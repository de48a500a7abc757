#include "driver/onnx/size_policy.h"

#include <algorithm>
#include <set>

namespace autotune::driver::onnx {
namespace {

// Each try reads the model again.
constexpr std::size_t kMostNamesToRelate = 8;

// The names of the sizes along which an input is the first part of a Concat.
std::set<std::string> cached_lengths(const Model& model) {
  std::set<std::string> names;
  for (const Node& node : model.nodes) {
    const auto axis = node.attributes.find("axis");
    if (node.op_type != "Concat" || node.inputs.empty() || axis == node.attributes.end()) continue;
    const auto input = std::ranges::find(model.inputs, node.inputs[0], &ValueInfo::name);
    if (input == model.inputs.end() || !input->shape || axis->second.integers.size() != 1) continue;
    const std::int64_t rank = std::ssize(*input->shape), dim = axis->second.integers[0];
    if (dim >= -rank && dim < rank) names.insert((*input->shape)[(dim + rank) % rank].name);
  }
  return names;
}

// Each name of an open size, with its value in the given inputs.
std::map<std::string, std::optional<std::int64_t>> named_sizes(const Model& model,
                                                               const std::map<std::string, Tensor>& given) {
  std::map<std::string, std::optional<std::int64_t>> sizes;
  for (const ValueInfo& input : model.inputs) {
    const auto tensor = given.find(input.name);
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const Dimension& dim = (*input.shape)[axis];
      if (dim.size || dim.name.empty() || dim.name == "?") continue;
      auto& size = sizes[dim.name];
      if (tensor != given.end() && axis < tensor->second.shape.size()) size = tensor->second.shape[axis];
    }
  }
  return sizes;
}

void add_sums(const Model& model, const std::map<std::string, Tensor>& given,
              std::vector<SizePolicy>& policies) {
  const auto sizes = named_sizes(model, given);
  if (sizes.size() > kMostNamesToRelate) return;
  std::vector<std::pair<std::string, std::optional<std::int64_t>>> additions(sizes.begin(), sizes.end());
  additions.emplace_back("", 1);
  for (const std::string& cached : cached_lengths(model)) {
    if (!sizes.contains(cached)) continue;
    for (const auto& [added, added_size] : additions) {
      for (const auto& [total, total_size] : sizes) {
        const auto& cached_size = sizes.at(cached);
        const bool fits =
            !total_size || !cached_size || !added_size || *total_size == *cached_size + *added_size;
        if (fits && total != cached && total != added && added != cached)
          policies.push_back({.total = total, .cached = cached, .added = added});
      }
    }
  }
}

}  // namespace

std::vector<SizePolicy> size_policies(const Model& model, const std::map<std::string, Tensor>& given) {
  std::vector<SizePolicy> policies(1);
  const bool has_open_sizes = std::ranges::any_of(model.inputs, [](const ValueInfo& input) {
    return input.shape && std::ranges::any_of(*input.shape, [](const Dimension& dim) { return !dim.size; });
  });
  if (!has_open_sizes) return policies;
  add_sums(model, given, policies);
  policies.push_back({SizePolicy::Kind::AsGiven});
  policies.push_back({SizePolicy::Kind::SharedByAxis});
  return policies;
}

}  // namespace autotune::driver::onnx

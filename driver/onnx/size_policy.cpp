#include "driver/onnx/size_policy.h"

#include <fmt/core.h>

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

struct OpenSize {
  const ValueInfo* input;
  std::size_t axis;

  const std::string& declared_name() const { return (*input->shape)[axis].name; }
};

bool is_a_name(const std::string& text) { return !text.empty() && text != "?"; }

std::vector<OpenSize> open_sizes(const Model& model) {
  std::vector<OpenSize> sizes;
  for (const ValueInfo& input : model.inputs) {
    for (std::size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      if (!(*input.shape)[axis].size) sizes.push_back({&input, axis});
    }
  }
  return sizes;
}

void add_sums(const Model& model, const std::vector<OpenSize>& sizes, std::vector<SizePolicy>& policies) {
  std::set<std::string> names;
  for (const OpenSize& size : sizes) {
    if (is_a_name(size.declared_name())) names.insert(size.declared_name());
  }
  if (names.size() > kMostNamesToRelate) return;
  std::vector<std::string> additions(names.begin(), names.end());
  additions.emplace_back();
  for (const std::string& cached : cached_lengths(model)) {
    for (const std::string& added : additions) {
      for (const std::string& total : names) {
        if (names.contains(cached) && total != cached && total != added && added != cached)
          policies.push_back({.total = total, .cached = cached, .added = added});
      }
    }
  }
}

// Some exporters make up a name for each size of each input. Inputs of one rank then take the first one's.
std::map<std::string, std::string> aliases_by_axis(const std::vector<OpenSize>& sizes) {
  std::map<std::pair<std::size_t, std::size_t>, std::string> firsts;
  std::map<std::string, std::string> aliases;
  for (const OpenSize& size : sizes) {
    const std::string& name = size.declared_name();
    if (!is_a_name(name)) continue;
    const std::string& first = firsts.try_emplace({size.input->shape->size(), size.axis}, name).first->second;
    aliases.try_emplace(name, aliases.contains(first) ? aliases.at(first) : first);
  }
  std::erase_if(aliases, [](const auto& alias) { return alias.first == alias.second; });
  return aliases;
}

bool fits(const SizePolicy& policy, const std::vector<OpenSize>& sizes,
          const std::map<std::string, Tensor>& given) {
  std::map<std::string, std::int64_t> values{{"", 1}};
  for (const auto& [input, axis] : sizes) {
    const auto tensor = given.find(input->name);
    if (tensor == given.end() || axis >= tensor->second.shape.size()) continue;
    const std::int64_t value = tensor->second.shape[axis];
    if (values.try_emplace(policy.name_of(*input, axis), value).first->second != value) return false;
  }
  const bool has_sum = !policy.total.empty() && values.contains(policy.total) &&
                       values.contains(policy.cached) && values.contains(policy.added);
  return !has_sum || values[policy.total] == values[policy.cached] + values[policy.added];
}

}  // namespace

std::string SizePolicy::name_of(const ValueInfo& value, std::size_t axis) const {
  const std::string& name = (*value.shape)[axis].name;
  if (is_a_name(name)) return aliases.contains(name) ? aliases.at(name) : name;
  if (shares_unnamed_sizes) return fmt::format("size_from_end_{}", value.shape->size() - axis);
  return fmt::format("{}_{}", value.name, axis);
}

std::vector<SizePolicy> size_policies(const Model& model, const std::map<std::string, Tensor>& given) {
  const std::vector<OpenSize> sizes = open_sizes(model);
  std::vector<SizePolicy> policies;
  add_sums(model, sizes, policies);
  if (!std::ranges::all_of(sizes, is_a_name, &OpenSize::declared_name))
    policies.push_back({.shares_unnamed_sizes = true});
  if (auto aliases = aliases_by_axis(sizes); !aliases.empty())
    policies.push_back({.shares_unnamed_sizes = true, .aliases = std::move(aliases)});
  std::erase_if(policies, [&](const SizePolicy& policy) { return !fits(policy, sizes, given); });
  policies.emplace(policies.begin());
  if (!sizes.empty() && !given.empty()) policies.push_back({.takes_given_sizes = true});
  return policies;
}

}  // namespace autotune::driver::onnx

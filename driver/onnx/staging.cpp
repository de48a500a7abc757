#include "driver/onnx/staging.h"

#include <algorithm>

#include "driver/onnx/needed_nodes.h"
#include "driver/onnx/ops.h"
#include "driver/onnx/scopes.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

constexpr std::int64_t kMostSizesInValue = 32;

bool holds_graph(const Node& node) {
  return std::ranges::any_of(node.attributes,
                             [](const auto& entry) { return entry.second.graph != nullptr; });
}

bool is_random(const Node& node) {
  return std::ranges::count(random_ops(), node.op_type, &OpEntry::name) > 0;
}

bool has_at_most(const Value& value, std::int64_t elements) {
  return element_count(value.shape()).constant().value_or(INT64_MAX) <= elements;
}

}  // namespace

Staging::Staging(const Model& model, std::span<const Node* const> nodes, InputFacts& facts,
                 Translator& translator)
    : model_(model), nodes_(nodes), facts_(facts), translator_(translator) {
  for (const ValueInfo& input : model.inputs) from_data_.insert(input.name);
  for (const Node* node : nodes) {
    for (const std::string& name : node->outputs) producers_[name] = node;
    const bool reads_data =
        node->op_type != "Shape" && node->op_type != "Size" &&
        std::ranges::any_of(node->inputs, [&](const auto& name) { return from_data_.contains(name); });
    if (reads_data || holds_graph(*node) || is_random(*node))
      from_data_.insert(node->outputs.begin(), node->outputs.end());
    producers_.erase("");
    from_data_.erase("");
  }
  translator.read_in_stages(
      [this](const std::string& name) { return facts_.asks_for_any_value || from_data_.contains(name); });
}

bool Staging::must_wait(const Node& node) {
  const auto waits = [&](const std::string& name) { return !name.empty() && waiting_.contains(name); };
  if (waiting_.empty() || std::ranges::none_of(values_read_by(node), waits)) return false;
  waiting_.insert(node.outputs.begin(), node.outputs.end());
  return true;
}

void Staging::wait(const Node& node, const Wanted& wanted) {
  waiting_.insert(node.outputs.begin(), node.outputs.end());
  if (holds_graph(node)) return wait_for_control(node);
  if (wanted.value) return ask(wanted.name, *wanted.value, wanted.sources);
  if (!want(wanted.name, wanted.use))
    bad_input("the values of {} must be known before the op runs", quote_name(wanted.name));
}

// Such a node is worked out when it is read, so only what it starts from need be computed.
bool Staging::is_size_arithmetic(const Node& node) {
  constexpr std::string_view kOps[] = {"Add", "Cast",    "Concat",  "Equal", "Identity",  "Mul",
                                       "Neg", "Reshape", "Squeeze", "Sub",   "Unsqueeze", "Where"};
  return std::ranges::count(kOps, node.op_type) > 0 &&
         std::ranges::all_of(node.inputs, [&](const std::string& name) {
           return name.empty() || (!is_float(translator_.value(name).dtype()) &&
                                   has_at_most(translator_.value(name), kMostSizesInValue));
         });
}

// False if nothing more can be learnt of it.
bool Staging::want(const std::string& name, Wanted::Use use) {
  if (const Tensor* given = facts_.find_given(name)) {
    const std::int64_t count = element_count({given->shape.begin(), given->shape.end()}).upper();
    if (count > kMostDecidingElements || translator_.is_known(name)) return false;
    const bool holds_sizes = use != Wanted::Use::Numbers && count > 0 && count <= kMostSizesInValue &&
                             (given->dtype == DType::I64 || given->dtype == DType::I32);
    if (!holds_sizes || facts_.constants.contains(name)) {
      facts_.constants.insert(name);
    } else {
      facts_.sized.emplace(name, use == Wanted::Use::Count);
    }
    return true;
  }
  std::set<std::string> seen{name};
  bool wants_part = false;
  for (std::vector<std::string> open{name}; !open.empty();) {
    const std::string part = std::move(open.back());
    open.pop_back();
    if (const auto producer = producers_.find(part);
        producer != producers_.end() && is_size_arithmetic(*producer->second)) {
      std::ranges::copy_if(producer->second->inputs, std::back_inserter(open), [&](const std::string& input) {
        return !input.empty() && !translator_.is_known(input) && seen.insert(input).second;
      });
    } else if (is_in_hand(part)) {
      wants_part |= want(part, use);
    } else {
      ask(part, translator_.value(part), {&part, 1});
      wants_part = true;
    }
  }
  if (!wants_part) ask(name, translator_.value(name), {&name, 1});
  return true;
}

void Staging::ask(const std::string& name, const Value& value, std::span<const std::string> sources) {
  if (std::ranges::none_of(asked_, [&](const auto& one) { return one.first == name; }))
    asked_.emplace_back(name, value);
  sources_.insert(sources_.end(), sources.begin(), sources.end());
}

bool Staging::is_cheap_to_repeat(const std::string& name) {
  return !from_data_.contains(name) || (translator_.is_defined(name) && translator_.is_known(name));
}

void Staging::for_each_kept(std::vector<std::string> names,
                            const std::function<void(const std::string&)>& visit) {
  for (std::set<std::string> seen; !names.empty();) {
    const std::string name = std::move(names.back());
    names.pop_back();
    const auto producer = producers_.find(name);
    if (producer == producers_.end() || !seen.insert(name).second) continue;
    if (is_cheap_to_repeat(name)) {
      std::ranges::move(values_read_by(*producer->second), std::back_inserter(names));
    } else {
      visit(name);
    }
  }
}

void Staging::wait_for_control(const Node& node) {
  bool is_ready = true;
  const auto need = [&](const std::string& name, const std::string& source) {
    if (is_in_hand(name)) return;
    is_ready = false;
    ask(name, translator_.value(source), {&source, 1});
  };
  std::vector<std::string> inputs = node.inputs, captured;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].empty()) continue;
    // Under its own name, a constant would be data to the other nodes that read it.
    if (!is_in_hand(inputs[i]) && is_cheap_to_repeat(inputs[i]))
      inputs[i] = fmt::format("{}input {} of node {}", kOwnValueMark, i, &node - model_.nodes.data());
    need(inputs[i], node.inputs[i]);
  }
  for (const auto& [inside, outside] : node.captures) captured.push_back(outside);
  for_each_kept(captured, [&](const std::string& name) { need(name, name); });
  if (!is_ready || ready_node_ != nullptr) return;
  ready_node_ = &node;
  ready_inputs_ = std::move(inputs);
}

std::optional<ControlStep> Staging::ready_control(const std::string& scope) const {
  if (ready_node_ == nullptr) return std::nullopt;
  ControlStep step{ready_inputs_, ready_node_->outputs};
  const bool is_loop = ready_node_->op_type == "Loop";
  step.inputs.resize(std::max<std::size_t>(step.inputs.size(), is_loop ? 2 : 1));
  for (const char* attribute : is_loop ? std::vector{"body"} : std::vector{"then_branch", "else_branch"})
    step.graphs.push_back(subgraph_of(model_, scope, *ready_node_, attribute));
  return step;
}

void Staging::add_outputs(codegen::GraphBuilder& builder) {
  std::set<const Node*> done;
  for (std::vector<std::string> open = sources_; !open.empty();) {
    const auto producer = producers_.find(open.back());
    open.pop_back();
    if (producer != producers_.end() && done.insert(producer->second).second)
      std::ranges::move(values_read_by(*producer->second), std::back_inserter(open));
  }
  std::vector<std::string> needed;
  std::ranges::transform(model_.outputs, std::back_inserter(needed), &ValueInfo::name);
  for (const Node* node : nodes_) {
    if (!done.contains(node)) std::ranges::move(values_read_by(*node), std::back_inserter(needed));
  }
  for_each_kept(std::move(needed), [&](const std::string& name) {
    if (done.contains(producers_.at(name))) ask(name, translator_.value(name), {});
  });
  for (const auto& [name, value] : asked_) builder.output(name, value);
}

}  // namespace autotune::driver::onnx

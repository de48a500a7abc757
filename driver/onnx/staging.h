// Reads a model for a session, as far as the values in hand allow. If a node needs a value that only a run
// can tell, the op that is read computes that value, and a later one goes on from there.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "driver/onnx/inputs.h"
#include "driver/onnx/translator.h"

namespace autotune::driver::onnx {

class Staging {
 public:
  // `nodes` are those that the outputs need, operands first.
  Staging(const Model& model, std::span<const Node* const> nodes, InputFacts& facts, Translator& translator);

  // Whether it reads the result of a node that waits. If so, it waits too.
  bool must_wait(const Node& node);
  // What the node wants may be in hand. Then `facts` learn that it decides something.
  void wait(const Node& node, const Wanted& wanted);

  bool has_waiting_nodes() const { return !waiting_.empty(); }
  // An If or a Loop that the session can run now, if there is one.
  std::optional<ControlStep> ready_control(const std::string& scope) const;
  // What is wanted, and whatever else is computed on the way there and is needed later.
  void add_outputs(codegen::GraphBuilder& builder);

 private:
  bool is_in_hand(const std::string& name) const { return facts_.find_given(name) != nullptr; }
  bool is_cheap_to_repeat(const std::string& name);
  bool is_size_arithmetic(const Node& node);
  bool want(const std::string& name, Wanted::Use use);
  void ask(const std::string& name, const Value& value, std::span<const std::string> sources);
  void wait_for_control(const Node& node);
  // Calls `visit` with each value that must be kept, if these are to be had later.
  void for_each_kept(std::vector<std::string> names, const std::function<void(const std::string&)>& visit);

  const Model& model_;
  std::span<const Node* const> nodes_;
  InputFacts& facts_;
  Translator& translator_;
  std::map<std::string, const Node*> producers_;
  std::set<std::string> from_data_;  // and not from sizes and constants alone
  std::set<std::string> waiting_;
  std::vector<std::pair<std::string, Value>> asked_;
  std::vector<std::string> sources_;  // of what is asked
  const Node* ready_node_ = nullptr;
  std::vector<std::string> ready_inputs_;
};

}  // namespace autotune::driver::onnx

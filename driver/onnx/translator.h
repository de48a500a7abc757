// Turns ONNX nodes, one at a time, into values of a GraphBuilder.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/graph/builder.h"
#include "codegen/graph/known_values.h"
#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

using codegen::Value;

bool is_supported(const Node& node);
// "Conv", or "com.example.Conv".
std::string full_op_name(const Node& node);
// Its own, or else its first output's.
const std::string& node_name(const Node& node);

// In a reading for a session, a node throws this if it cannot be translated until a value has been computed.
// An If or a Loop that throws it is left to the session, whatever it says.
struct Wanted {
  enum class Use : std::uint8_t { Numbers, Sizes, Count };

  std::string name;
  Use use = Use::Numbers;
  // Of a value that the model does not name: how it is computed, and from which that it does.
  std::optional<Value> value;
  std::vector<std::string> sources;
};

// It may take any part of a model's nodes: define() what they read from the rest, then translate() each.
class Translator {
 public:
  // `contents` is asked for an input's values only when a shape depends on them.
  Translator(const Model& model, codegen::GraphBuilder& builder,
             codegen::KnownValues::InputContents contents);

  void define(const std::string& name, const Value& value);
  bool is_defined(const std::string& name) const { return scopes_.back().values.contains(name); }
  // A defined value, or an initializer.
  const Value& value(const std::string& name);
  bool is_known(const std::string& name) { return known_.find(value(name)).has_value(); }
  // Defines the node's outputs. Throws BadInput.
  void translate(const Node& node);

  // From now on a node throws Wanted for a value that it needs, if `may_want` allows that one.
  void read_in_stages(std::function<bool(const std::string& name)> may_want) {
    may_want_ = std::move(may_want);
  }
  // Whether a reading in stages would have given something better.
  bool is_makeshift() const { return is_makeshift_; }

  // For each symbolic end of a slice, the least fixed size that it might pass.
  const std::map<Size, std::int64_t>& slice_limits() const { return slice_limits_; }
  // A slice whose end is a sum of symbols, as of a table of positions after a cache, is then taken to lie
  // within its tensor. No range can say that, so each call checks it.
  void check_slices_at_run_time() { checks_slices_ = true; }

 private:
  friend class Call;

  // The model's graph, or a branch or a loop's body within it.
  struct Scope {
    const Model* graph;
    const Node* owner;  // null for the model's
    std::set<std::string> tested;
    std::map<std::string, Value> values;
    std::map<std::string, int> code_bits;
  };

  // The scope that holds the value, and its name there.
  std::pair<Scope*, const std::string*> locate(const std::string& name);
  Value embed(const std::string& name, const StoredTensor& stored, Scope& scope);
  std::vector<Value> run_graph(const Model& graph, const Node& owner, std::span<const Value> arguments);

  const Model& model_;
  codegen::GraphBuilder& builder_;
  codegen::KnownValues known_;
  codegen::KnownValues::InputContents contents_;
  std::deque<Scope> scopes_;
  std::map<std::shared_ptr<const Tensor>, Value> embedded_;
  std::size_t nodes_in_graphs_ = 0;
  std::function<bool(const std::string&)> may_want_;
  std::optional<Value> random_state_;
  int random_nodes_ = 0;
  bool is_makeshift_ = false;
  bool checks_slices_ = false;
  std::map<Size, std::int64_t> slice_limits_;
};

// One node, as its op's translation sees it. Every accessor throws BadInput for what is missing or mistyped.
class Call {
 public:
  Call(Translator& translator, const Node& node);

  codegen::GraphBuilder& b;
  const std::int64_t opset;

  std::size_t input_count() const { return node_.inputs.size(); }
  std::size_t output_count() const { return node_.outputs.size(); }
  bool has_input(std::size_t i) const { return i < input_count() && !node_.inputs[i].empty(); }
  bool has_output(std::size_t i) const { return i < output_count() && !node_.outputs[i].empty(); }
  bool is_models_input(std::size_t i) const;
  const Value& operator[](std::size_t i);
  std::optional<Value> optional(std::size_t i) {
    return has_input(i) ? std::optional((*this)[i]) : std::nullopt;
  }
  std::vector<Value> inputs();

  // The contents of an input that decides a shape.
  Shape known_sizes(std::size_t i);
  std::vector<std::int64_t> known_integers(std::size_t i);
  std::vector<double> known_reals(std::size_t i);
  codegen::KnownElement known_number(std::size_t i);
  bool known_flag(const Value& value);
  bool is_staged() const { return translator_.may_want_ != nullptr; }
  // Whether the input is not known, and a session could compute it first.
  bool may_wait_for(std::size_t i);
  void note_makeshift() { translator_.is_makeshift_ = true; }
  // A session computes these from the `inputs` before it reads on. `what` tells apart those of equal inputs.
  // Without a session there is no flag, and a count is refused.
  std::optional<bool> flag_from_data(std::string_view what, std::initializer_list<std::size_t> inputs,
                                     const Value& flag);
  Size count_from_data(std::string_view what, std::initializer_list<std::size_t> inputs, const Value& count);
  // The op's input of keys, and a number that no other random node has.
  std::pair<Value, int> random_state();
  std::optional<Size> size_behind(const Value& value) { return translator_.known_.size_behind(value); }
  // The contents of an integer value, if the model alone fixes them.
  std::optional<Shape> fixed_sizes(const Value& value);

  bool has(std::string_view attribute) { return find(attribute) != nullptr; }
  std::int64_t integer(std::string_view attribute);
  std::int64_t integer(std::string_view attribute, std::int64_t fallback) {
    return has(attribute) ? integer(attribute) : fallback;
  }
  bool flag(std::string_view attribute, bool fallback = false) { return integer(attribute, fallback) != 0; }
  double real(std::string_view attribute, double fallback);
  std::string text(std::string_view attribute, std::string_view fallback);
  // One of `options`; the first if it is absent.
  std::string choice(std::string_view attribute, std::initializer_list<std::string_view> options);
  // Exactly `count` of them.
  std::vector<std::int64_t> integers(std::string_view attribute, std::size_t count, std::int64_t fallback);
  const Attribute& at(std::string_view attribute);
  // What was an attribute in early opsets and is an input in later ones.
  std::optional<Shape> sizes_from(std::string_view attribute, std::size_t input);
  codegen::ReducedAxes integers_from(std::string_view attribute, std::size_t input);
  // Accepts attributes that have no bearing on the result.
  void ignore(std::initializer_list<std::string_view> attributes);

  // Whether a comparison or a rounding reads the node's first output, or elements picked from it.
  bool result_is_tested() const { return translator_.scopes_.back().tested.contains(node_.outputs[0]); }

  // The bits of an input whose type is narrower than the byte that holds each element; else 0.
  int code_bits(std::size_t i) const;
  int result_bits(const Value& result) const;
  void set_result_bits(int bits) { result_bits_ = bits; }

  // Translates the graph that the attribute holds, and returns its outputs.
  std::vector<Value> run_graph(std::string_view attribute, std::span<const Value> arguments);
  Value embed(const StoredTensor& stored);
  // Returns whether the slice is to be checked at run time.
  bool note_slice(const Size& end, const Size& size);

  // An attribute that the translation never looked at might have changed the result.
  void refuse_unread() const;

 private:
  const Attribute* find(std::string_view attribute);
  codegen::KnownValues::Elements known(const Value& value);
  codegen::KnownValues::Elements known(std::size_t i, Wanted::Use use);
  Shape known_sizes(std::size_t i, Wanted::Use use);
  Size from_data(std::string_view what, std::initializer_list<std::size_t> inputs, const Value& value,
                 Wanted::Use use);

  Translator& translator_;
  const Node& node_;
  std::set<const Attribute*> read_;
  std::optional<int> result_bits_;
};

}  // namespace autotune::driver::onnx

// What a session and the command tell each other of a model, and what the store keeps of it as remarks.
// docs/guides/session.md describes them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/hash.h"

namespace autotune {

// The input by which an op with random nodes takes two keys: one that follows the session's seed, and one
// that does not. Both differ in every call. The prefix keeps it apart from a model's own names.
inline constexpr std::string_view kRandomStateName = "autotune.random_state";
// A value with more elements never decides a shape.
inline constexpr std::int64_t kMostDecidingElements = 1024;

struct DeclaredSize {
  std::int64_t size = -1;  // if it is open
  std::string name;
};

struct Declaration {
  std::string name;
  std::string type;   // as ONNX names it
  std::string dtype;  // as we do; empty if we lack it
  bool has_rank = false;
  std::vector<DeclaredSize> shape;
};

// A remark of the model's own file, since it says what other files there are.
struct Outline {
  std::string name;
  std::vector<Declaration> inputs, defaults, outputs;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> data_locations;
};
inline constexpr std::string_view kOutlineRemark = "outline";

// A value whose contents shaped an op. The op takes each of its `open` elements as the length of an empty
// input, so that a call's checks and symbols cover it. The others must be as they were.
struct Decision {
  std::string name;
  std::vector<std::int64_t> open;
  std::string pattern;

  std::string carrier(std::int64_t element) const { return name + "#" + std::to_string(element); }
  // Of a value's dense bytes.
  std::string pattern_of(std::string_view dtype, const std::vector<std::int64_t>& shape,
                         std::string bytes) const;
};

struct OpStep {
  std::string op_id;
  std::string signature;
  std::vector<Decision> decisions;
  std::vector<std::string> unread;  // inputs that only give sizes
  bool is_tuned_whole = false;      // someone asked for this very op, by the model's file
  bool is_makeshift = false;        // a session that can compile makes a better one
};

// A branch or a loop's body. Its scope is the way to it from the model's graph.
struct Subgraph {
  std::string scope;
  std::vector<Declaration> inputs, outputs;
};

// An If, whose graphs are for true and for false; or a Loop, with one.
struct ControlStep {
  std::vector<std::string> inputs, outputs;  // an empty name leaves one out
  std::vector<Subgraph> graphs;
};

// What to do next in a graph, when certain values are in hand. It is a control step if that has graphs.
struct StepRecord {
  std::string situation;
  OpStep op;
  ControlStep control;
};
inline constexpr std::string_view kStepRemark = "step ";

// `names` are those of the values in hand, in order.
template <typename Names>
std::string situation_of(std::string_view scope, const Names& names) {
  std::string text(scope);
  for (const std::string& name : names) text.append(1, '\0').append(name);
  return hash_text(text);
}

struct ValueInHand {
  Declaration declared;
  std::vector<std::int64_t> shape;
  std::vector<std::uint8_t> bytes;  // only of a small one
};

// Without a model's id, it asks for the outline.
struct StepRequest {
  std::string file_id, model_id;
  bool is_file = true;
  std::string scope;
  std::vector<ValueInHand> values;
};

// For Outline, StepRecord and StepRequest. Reading throws WorkFailed if the text is no such record.
template <typename Record>
std::string write_record(const Record& record);
template <typename Record>
Record read_record(std::string_view text);

}  // namespace autotune

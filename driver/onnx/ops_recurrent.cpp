// RNN, GRU and LSTM, written out step by step. The inputs' products for all steps are one product.

#include <algorithm>
#include <cmath>

#include "driver/onnx/ops.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

constexpr std::int64_t kMostSteps = 1024;

// One direction of a node. A state is the hidden values, and for an LSTM also the cell's.
class Recurrence {
 public:
  using State = std::vector<Value>;

  Recurrence(Call& c, int direction, int gates, std::vector<std::string> activations)
      : c_(c),
        b_(c.b),
        direction_(direction),
        gates_(gates),
        hidden_(c[2].shape()[2]),
        activations_(std::move(activations)) {}

  Value own(const Value& x) const { return take(c_, x, 0, direction_); }

  // [steps, batch, gates x hidden], with the input's bias.
  Value input_terms(const Value& x) const {
    const Value terms = b_.matmul(x, b_.transpose(own(c_[1]), 0, 1));
    return c_.has_input(3) ? b_.add(terms, part(own(c_[3]), 0, gates_)) : terms;
  }

  State step(const Value& input, const State& state) const {
    if (gates_ == 1) return {activate(0, b_.add(input, hidden_terms(state[0], 0, 1)))};
    return gates_ == 3 ? gru_step(input, state[0]) : lstm_step(input, state[0], state[1]);
  }

 private:
  // Gates `first` up to `end`.
  Value part(const Value& x, int first, int end, int axis = -1) const {
    return b_.slice(x, axis, hidden_ * first, hidden_ * end);
  }

  Value hidden_terms(const Value& hidden, int first, int end) const {
    const Value terms = b_.matmul(hidden, b_.transpose(part(own(c_[2]), first, end, 0), 0, 1));
    return c_.has_input(3) ? b_.add(terms, part(own(c_[3]), gates_ + first, gates_ + end)) : terms;
  }

  Value activate(int which, Value x, bool clips = true) const {
    if (c_.has("clip") && clips) x = b_.clamp(x, -c_.real("clip", 0), c_.real("clip", 0));
    const std::string name = ascii_lower(activations_[which]);
    if (name == "relu") return b_.relu(x);
    if (name != "sigmoid" && name != "tanh")
      bad_input("the activation {} is not supported", quote_name(activations_[which]));
    return b_.unary(name == "tanh" ? Primitive::Tanh : Primitive::Sigmoid, x);
  }

  State gru_step(const Value& input, const Value& hidden) const {
    const bool resets_last = c_.flag("linear_before_reset");
    const Value terms = hidden_terms(hidden, 0, resets_last ? 3 : 2);
    const auto gate = [&](int i) {
      return activate(0, b_.add(part(input, i, i + 1), part(terms, i, i + 1)));
    };
    const Value update = gate(0), reset = gate(1);
    const Value recalled =
        resets_last ? b_.mul(reset, part(terms, 2, 3)) : hidden_terms(b_.mul(reset, hidden), 2, 3);
    const Value fresh = activate(1, b_.add(part(input, 2, 3), recalled));
    return {b_.add(b_.mul(b_.sub(1, update), fresh), b_.mul(update, hidden))};
  }

  State lstm_step(const Value& input, const Value& hidden, const Value& cell) const {
    const Value terms = b_.add(input, hidden_terms(hidden, 0, 4));
    const auto gate = [&](int i, const Value& seen) {
      const Value sum = part(terms, i, i + 1);
      return activate(0, c_.has_input(7) ? b_.add(sum, b_.mul(part(own(c_[7]), i, i + 1), seen)) : sum);
    };
    const Value admit = gate(0, cell), keep = c_.flag("input_forget") ? b_.sub(1, admit) : gate(2, cell);
    const Value next = b_.add(b_.mul(keep, cell), b_.mul(admit, activate(1, part(terms, 3, 4))));
    return {b_.mul(gate(1, next), activate(2, next, false)), next};
  }

  Call& c_;
  codegen::GraphBuilder& b_;
  int direction_;
  int gates_;
  Size hidden_;
  std::vector<std::string> activations_;
};

std::vector<std::string> activations_of(Call& c, int gates, int direction, int directions) {
  std::vector<std::string> usual{"Sigmoid", "Tanh", "Tanh"};
  usual.resize(gates - 1);
  if (gates == 1) usual = {"Tanh"};
  if (!c.has("activations")) return usual;
  const std::vector<std::string>& given = c.at("activations").texts;
  if (given.size() < usual.size() * directions)
    bad_input("'activations' must hold {} names", usual.size() * directions);
  return {given.begin() + direction * std::ssize(usual), given.begin() + (direction + 1) * std::ssize(usual)};
}

// All the hidden values, [steps, batch, hidden], and then the last state.
std::vector<Value> run_direction(Call& c, const Recurrence& recurrence, const Value& x,
                                 Recurrence::State state, bool backwards) {
  const std::optional<Value> lengths =
      c.has_input(4) ? std::optional(along_axis(c, c[4], 0, 2)) : std::nullopt;
  const Value inputs = recurrence.input_terms(x);
  const std::int64_t count = x.shape()[0].upper();
  std::vector<Value> steps(count, 0);
  for (std::int64_t turn = 0; turn < count; ++turn) {
    const std::int64_t step = backwards ? count - 1 - turn : turn;
    const Recurrence::State next = recurrence.step(take(c, inputs, 0, step), state);
    const auto if_running = [&](const Value& a, const Value& b) {
      return lengths ? c.b.where(c.b.lt(step, *lengths), a, b) : a;
    };
    for (std::size_t i = 0; i < state.size(); ++i) state[i] = if_running(next[i], state[i]);
    steps[step] =
        c.b.reshape(if_running(next[0], 0), with_size(with_size(x.shape(), 0, 1), 2, next[0].shape()[1]));
  }
  for (Value& last : state) last = lengths ? c.b.where(c.b.gt(*lengths, 0), last, 0) : last;
  state.insert(state.begin(), c.b.cat(steps, 0));
  return state;
}

template <int kGates>
Results recurrent_op(Call& c) {
  c.ignore({"output_sequence"});
  for (const int input : {0, 1, 2}) require_rank(c[input], 3, 3);
  const bool batch_first = c.flag("layout");
  const auto steps_first = [&](const Value& x) { return batch_first ? c.b.transpose(x, 0, 1) : x; };
  const Value x = steps_first(c[0]);
  const std::int64_t steps = x.shape()[0].constant().value_or(0);
  if (steps < 1 || steps > kMostSteps)
    bad_input("{} must have a fixed number of steps, from 1 to {}", c[0].describe(), kMostSteps);
  const std::string way = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = way == "bidirectional" ? 2 : 1;
  const Size hidden = c.has("hidden_size") ? c.integer("hidden_size") : c[2].shape()[2];
  const auto require_shape = [&](std::size_t input, const Shape& shape) {
    if (c.has_input(input) && c[input].shape() != shape)
      bad_input("{} must have the shape {}", c[input].describe(), shape_text(shape));
  };
  require_shape(1, {directions, hidden * kGates, x.shape()[2]});
  require_shape(2, {directions, hidden * kGates, hidden});
  require_shape(3, {directions, hidden * (2 * kGates)});
  require_shape(7, {directions, hidden * 3});

  std::vector<std::vector<Value>> parts(kGates == 4 ? 3 : 2);
  for (int direction = 0; direction < directions; ++direction) {
    const Recurrence recurrence(c, direction, kGates, activations_of(c, kGates, direction, directions));
    Recurrence::State state;
    for (std::size_t input = 5; state.size() + 1 < parts.size(); ++input) {
      state.push_back(
          c.b.expand(c.has_input(input) ? recurrence.own(steps_first(c[input])) : c.b.full({}, 0, x.dtype()),
                     {x.shape()[1], hidden}));
    }
    const std::vector<Value> results =
        run_direction(c, recurrence, x, state, way == "reverse" || direction == 1);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      Shape shape = results[i].shape();
      shape.insert(shape.end() - 2, 1);
      parts[i].push_back(c.b.reshape(results[i], shape));
    }
  }
  std::vector<Value> outputs;
  for (const std::vector<Value>& part : parts) {
    const Value joined = c.b.cat(part, -3);
    outputs.push_back(outputs.empty() && batch_first ? c.b.permute(joined, {2, 0, 1, 3})
                                                     : steps_first(joined));
  }
  return outputs;
}

constexpr OpEntry kRecurrentOps[] = {
    {"RNN", 6, recurrent_op<1>},
    {"GRU", 6, recurrent_op<3>},
    {"LSTM", 8, recurrent_op<4>},
};

}  // namespace

std::span<const OpEntry> recurrent_ops() { return kRecurrentOps; }

}  // namespace autotune::driver::onnx

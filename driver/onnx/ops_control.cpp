// Control flow. Where it can be, a branch is chosen and a loop is written out when the model is read.
#include "driver/onnx/ops.h"

namespace autotune::driver::onnx {
namespace {

// Nothing unless the branches give like tensors.
std::optional<std::vector<Value>> select_between_branches(Call& c) {
  std::vector<Value> results = c.run_graph("then_branch", {});
  const std::vector<Value> others = c.run_graph("else_branch", {});
  const auto is_alike = [](const Value& a, const Value& b) {
    return a.dtype() == b.dtype() && a.shape() == b.shape();
  };
  if (!std::ranges::equal(results, others, is_alike)) return std::nullopt;
  for (std::size_t i = 0; i < results.size(); ++i)
    results[i] = c.b.where(c.b.reshape(c[0], {}), results[i], others[i]);
  c.note_makeshift();
  return results;
}

// A flag that the caller passes picks an op of its own, since each branch may be a whole decoder.
Results if_op(Call& c) {
  c.ignore({"then_branch", "else_branch"});
  if (c.may_wait_for(0)) throw Wanted{};
  const auto fixed = c.fixed_sizes(c[0]);
  const bool is_decided = fixed && fixed->size() == 1 && fixed->front().constant();
  if (!is_decided && !c.is_staged() && !c.is_models_input(0)) {
    if (auto results = select_between_branches(c)) return std::move(*results);
  }
  return c.run_graph(c.known_flag(c[0]) ? "then_branch" : "else_branch", {});
}

Results loop_op(Call& c) {
  // A session runs any other loop itself.
  const std::int64_t most_iterations = c.is_staged() ? 32 : 1024;
  const auto require_fixed = [&](const Value& value) {
    const auto fixed = c.fixed_sizes(value);
    if (c.is_staged() && !(fixed && fixed->size() == 1 && fixed->front().constant())) throw Wanted{};
    return value;
  };
  c.ignore({"body"});
  if (c.has_input(0)) require_fixed(c[0]);
  const std::vector<std::int64_t> limit = c.has_input(0) ? c.known_integers(0) : Axes{INT64_MAX};
  if (limit.size() != 1) bad_input("{} must hold one number", c[0].describe());
  // Exporters declare the body's first two inputs with rank 0 or 1.
  const auto as_declared = [&](std::size_t i, const Value& number) {
    const Model* body = c.at("body").graph.get();
    const bool is_list =
        body && i < body->inputs.size() && body->inputs[i].shape && body->inputs[i].shape->size() == 1;
    return c.b.full(Shape(is_list ? 1 : 0, 1), number);
  };
  // With no condition to start from, ONNX's text ignores the body's, and ONNX Runtime does not.
  const auto goes_on = [&](const Value& condition) { return c.known_flag(require_fixed(condition)); };
  std::vector<Value> state{c.has_input(1) ? c[1]
                                          : as_declared(1, true)};  // the condition, then what is carried
  for (std::size_t i = 2; i < c.input_count(); ++i) state.push_back(c[i]);
  if (c.output_count() + 1 < state.size()) bad_input("it has fewer outputs than values to carry");

  std::vector<std::vector<Value>> scans(c.output_count() + 1 - state.size());
  for (std::int64_t iteration = 0; iteration < limit[0] && goes_on(state[0]); ++iteration) {
    if (iteration == most_iterations && c.is_staged()) throw Wanted{};
    if (iteration == most_iterations) bad_input("it runs more than {} times", most_iterations);
    std::vector<Value> arguments = state;
    arguments.insert(arguments.begin(), as_declared(0, iteration));
    const std::vector<Value> results = c.run_graph("body", arguments);
    if (results.size() != c.output_count() + 1)
      bad_input("its body must give a condition, and each of its outputs");
    std::copy_n(results.begin(), state.size(), state.begin());
    for (std::size_t i = 0; i < scans.size(); ++i) {
      const Value& step = results[state.size() + i];
      Shape shape = step.shape();
      shape.insert(shape.begin(), 1);
      scans[i].push_back(c.b.reshape(step, shape));
    }
  }
  state.erase(state.begin());
  for (std::vector<Value>& steps : scans) {
    if (steps.empty() && c.is_staged()) throw Wanted{};
    if (steps.empty()) bad_input("it never runs, so the shapes of what it gathers are not known");
    state.push_back(c.b.cat(std::move(steps)));
  }
  return state;
}

constexpr OpEntry kControlOps[] = {{"If", 1, if_op}, {"Loop", kAnyNumber, loop_op}};

}  // namespace

std::span<const OpEntry> control_ops() { return kControlOps; }

}  // namespace autotune::driver::onnx

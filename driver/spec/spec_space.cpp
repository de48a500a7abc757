// A spec's knobs and constraints, and the checks on the expressions that use them.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/names.h"
#include "driver/spec/bound_kernel.h"
#include "runtime/text/words.h"
#include "tuner/strategy/first_allowed.h"

namespace autotune::driver {
namespace {

constexpr std::int64_t kConstraintSteps = 20'000;

class Constraint {
 public:
  Constraint(Expression expression, const std::vector<tuner::Knob>& knobs, const python::Scope& at_default)
      : expression_(std::move(expression)), values_(expression_.look_up(at_default)) {
    for (std::size_t k = 0; k < knobs.size(); ++k) {
      const auto name = std::ranges::find(expression_.names(), knobs[k].name);
      if (name == expression_.names().end()) continue;
      Use& use = uses_.emplace_back(Use{k, static_cast<std::size_t>(name - expression_.names().begin())});
      std::ranges::transform(knobs[k].values, std::back_inserter(use.values), to_python);
    }
  }

  std::vector<std::size_t> knobs_read() const {
    std::vector<std::size_t> knobs;
    std::ranges::transform(uses_, std::back_inserter(knobs), &Use::knob);
    return knobs;
  }

  // A config for which it divides by zero does not meet it.
  bool operator()(const tuner::Point& point) const {
    std::vector<python::Value> values = values_;
    for (const Use& use : uses_) values[use.place] = use.values[point[use.knob]];
    try {
      return python::is_true(expression_.evaluate(values, kConstraintSteps));
    } catch (const python::ArithmeticError&) {
      return false;
    }
  }

 private:
  struct Use {
    std::size_t knob;
    std::size_t place;
    std::vector<python::Value> values;
  };

  Expression expression_;
  std::vector<python::Value> values_;
  std::vector<Use> uses_;
};

std::vector<Expression> launch_sizes(const KernelSpec& spec) {
  std::vector<Expression> sizes = {spec.repeats};
  for (const StepSpec& step : spec.steps) {
    sizes.insert(sizes.end(), step.grid.begin(), step.grid.end());
    sizes.insert(sizes.end(), step.block.begin(), step.block.end());
    sizes.push_back(step.shared_bytes);
  }
  return sizes;
}

void check_knobs_are_used(BoundKernel& kernel) {
  const KernelSpec& spec = kernel.spec;
  std::map<std::string, int> uses;
  for (const StepSpec& step : spec.steps) {
    uses.merge(scan_source(step.entry).uses);
    for (const auto& [name, value] : step.arguments) uses.merge(scan_source(value.text()).uses);
  }
  for (const auto& [path, text] : kernel.files.texts) {
    if (path == spec.reference_graph) continue;
    for (const auto& [name, count] : scan_source(text).uses) uses[name] += count;
  }
  for (const std::string& option : spec.options)
    uses.merge(scan_source(option.substr(std::min(option.find('=') + 1, option.find('$')))).uses);
  for (const std::string& name : kernel.declarations.passed_knobs) --uses[name];  // its declaration
  std::vector<Expression> expressions = launch_sizes(spec);
  for (const ArgumentSpec& argument : spec.arguments) {
    if (argument.value) expressions.push_back(*argument.value);
    expressions.insert(expressions.end(), argument.shape.begin(), argument.shape.end());
    expressions.insert(expressions.end(), argument.padded.begin(), argument.padded.end());
  }
  for (const Expression& expression : expressions) {
    for (const std::string& name : expression.names()) ++uses[name];
  }
  std::vector<std::string_view> words;
  for (const auto& [name, count] : uses) {
    if (count > 0 && codegen::is_symbol_name(name) &&
        std::ranges::count(spec.knobs, name, &tuner::Knob::name) == 0)
      words.push_back(name);
  }
  for (const tuner::Knob& knob : spec.knobs) {
    if (const auto found = uses.find(knob.name); found != uses.end() && found->second > 0) continue;
    const auto mentions = [&](const Expression& constraint) {
      return std::ranges::count(constraint.names(), knob.name) > 0;
    };
    if (knob.values.size() == 1 &&
        (!spec.is_strict || !spec.configs.empty() || std::ranges::any_of(spec.constraints, mentions)))
      continue;
    const std::string message =
        fmt::format("nothing uses the knob {}{}", quote_name(knob.name), did_you_mean(knob.name, words));
    if (spec.is_strict) bad_input("{}", message);
    kernel.notes.push_back(message);
  }
}

// At the default, and for a bare knob at each of its values.
void check_numbers(const BoundKernel& kernel, const tuner::Space& space) {
  const python::Scope scope = kernel.scope_with(space.config(space.default_point()));
  std::vector<const Binding*> bindings = all_bindings(kernel.steps);
  for (const auto* more : {&kernel.fields, &kernel.host}) {
    for (const Binding& binding : *more) bindings.push_back(&binding);
  }
  const auto check = [&](const Binding& binding) {
    const CType& type = binding.variable.type;
    const auto knob = std::ranges::find(space.knobs(), binding.value.text(), &tuner::Knob::name);
    if (kernel.is_open(binding.value)) {
      const Size size = binding.value.to_size(scope, kernel.open);
      for (const std::int64_t end : {size.lower(), size.upper()}) require_fit(end, type);
    } else if (knob == space.knobs().end()) {
      require_fit(binding.value.evaluate(scope), type);
    } else {
      for (const tuner::Value& value : knob->values) {
        // A string is source text, such as an enumerator.
        if (!std::holds_alternative<std::string>(value)) require_fit(to_python(value), type);
      }
    }
  };
  for (const Binding* binding : bindings) {
    if (binding->kind == Binding::Kind::LocalMemory) binding->value.look_up(scope);
    if (binding->kind == Binding::Kind::Number)
      codegen::with_context([&] { return quote_name(binding->variable.name); }, [&] { check(*binding); });
  }
  for (const Buffer& buffer : kernel.buffers) {
    for (const Expression& size : buffer.padded) size.look_up(scope);
  }
  for (const Expression& size : launch_sizes(kernel.spec)) {
    if (!kernel.is_computed_field(size)) size.look_up(scope);
  }
  python::Scope with_position = kernel.scope;
  with_position["i"] = std::int64_t{0};
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.spec.fill.formula) buffer.spec.fill.formula->look_up(with_position);
  }
}

tuner::Space listed_space(std::vector<tuner::Knob> knobs, const tuner::Space& whole,
                          const std::vector<tuner::Config>& configs) {
  std::vector<tuner::Point> points;
  tuner::PointSet seen;
  for (const tuner::Config& config : configs) {
    const tuner::Point point = *whole.point(config);
    if (whole.allows(point) && seen.insert(point).second) points.push_back(point);
  }
  if (points.empty()) bad_input("none of 'configs' meets the constraints");
  for (std::size_t k = 0; k < knobs.size(); ++k) knobs[k].initial = points.front()[k];
  return tuner::Space::of_points(std::move(knobs), std::move(points));
}

// Only integers can be passed at run time, and only if no flag or template argument has them too.
tuner::KnobKind kind_of(const tuner::Knob& knob, const BoundKernel& kernel) {
  const auto is_integer = [](const tuner::Value& value) { return python::is_integer(to_python(value)); };
  const auto names_it = [&](const std::string& text, const char* from) {
    return scan_source(text.substr(std::min(text.find(from), text.size()))).uses.contains(knob.name);
  };
  const auto is_in_flag = [&](std::string option) {
    std::erase_if(option, [](char letter) { return letter == '"' || letter == '\''; });
    return names_it(option, "${");
  };
  const bool is_compiled_in =
      std::ranges::any_of(kernel.spec.options, is_in_flag) ||
      std::ranges::any_of(kernel.spec.steps, [&](const StepSpec& step) { return names_it(step.entry, "<"); });
  return std::ranges::count(kernel.declarations.passed_knobs, knob.name) > 0 && !is_compiled_in &&
                 std::ranges::all_of(knob.values, is_integer)
             ? tuner::KnobKind::Tiling
             : tuner::KnobKind::Variant;
}

}  // namespace

void require_fit(const python::Value& value, const CType& type) {
  const double real = python::as_real(value);
  if (type.element.starts_with('f') || type.element == "bf16") return;
  const int bits = type.element == "bool" ? 1 : std::stoi(type.element.substr(1));
  const double end = std::ldexp(1.0, type.element.starts_with('i') ? bits - 1 : bits);
  const bool is_whole = python::is_integer(value) || (real == std::trunc(real) && std::fabs(real) < 0x1p63);
  if (!is_whole || real < (type.element.starts_with('i') ? -end : 0) || (bits < 64 && real >= end))
    bad_input("the type {} cannot hold {}", type.spelling, python::describe(value));
}

python::Scope BoundKernel::scope_with(const tuner::Config& config) const {
  python::Scope whole = scope;
  for (const auto& [name, value] : config) whole[name] = to_python(value);
  return whole;
}

BoundKernel BoundKernel::at(const SymbolValues& other_sizes) const {
  BoundKernel kernel = *this;
  kernel.sizes = other_sizes;
  for (const auto& [name, size] : open) kernel.scope[name] = size.evaluate(other_sizes);
  for (Buffer& buffer : kernel.buffers) buffer.shape = evaluate(buffer.sizes, other_sizes);
  return kernel;
}

bool BoundKernel::is_knob(const std::string& name) const {
  return std::ranges::count(spec.knobs, name, &tuner::Knob::name) > 0;
}

bool BoundKernel::is_open(const Expression& expression) const {
  return std::ranges::any_of(expression.names(),
                             [&](const std::string& name) { return open.contains(name); });
}

bool BoundKernel::is_computed_field(const Expression& expression) const {
  const std::string& name = expression.text();
  return std::ranges::count(declarations.tiling.members, name, &Variable::name) > 0 &&
         !scope.contains(name) && !is_knob(name);
}

tuner::Space make_spec_space(BoundKernel& kernel) {
  std::vector<tuner::Knob> knobs = kernel.spec.knobs;
  tuner::Config first_values;
  for (tuner::Knob& knob : knobs) {
    knob.kind = kind_of(knob, kernel);
    first_values[knob.name] = knob.values.front();
  }
  const python::Scope scope = kernel.scope_with(first_values);
  std::vector<tuner::Constraint> constraints;
  std::vector<std::vector<std::size_t>> knobs_read;
  for (const Expression& expression : kernel.spec.constraints) {
    if (kernel.is_open(expression)) {
      bad_input("the constraint {} depends on a symbol, but a config must be right at every size",
                quote_name(expression.text()));
    }
    Constraint constraint(expression, knobs, scope);
    knobs_read.push_back(constraint.knobs_read());
    constraints.emplace_back(std::move(constraint));
  }
  const std::optional<tuner::Point> initial = tuner::first_allowed(knobs, constraints, knobs_read);
  if (!initial) bad_input("found no config that meets the constraints");
  for (std::size_t k = 0; k < knobs.size(); ++k) knobs[k].initial = (*initial)[k];

  tuner::Space space(knobs, std::move(constraints));
  if (!kernel.spec.configs.empty()) {
    space = listed_space(std::move(knobs), space, kernel.spec.configs);
  } else if (space.config(*initial) != first_values) {
    kernel.notes.push_back("the knobs' first values break a constraint, so the default is " +
                           tuner::to_text(space.config(*initial)));
  }
  check_numbers(kernel, space);
  if (kernel.files.has_text()) check_knobs_are_used(kernel);
  return space;
}

}  // namespace autotune::driver

#include "driver/spec/bound_kernel.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/graph/json_fields.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

using Form = CType::Form;

constexpr const char* kResultName = "result";

std::string declared(const Variable& variable) {
  return variable.name.empty() ? variable.type.spelling : variable.type.spelling + " " + variable.name;
}

std::string prototype(const FunctionDeclaration& function) {
  std::vector<std::string> parameters;
  std::ranges::transform(function.parameters, std::back_inserter(parameters), declared);
  return fmt::format("{}({})", function.name, fmt::join(parameters, ", "));
}

class Binder {
 public:
  explicit Binder(BoundKernel& kernel) : kernel_(kernel), spec_(kernel.spec), known_(kernel.declarations) {
    entries_.push_back(&known_.entry);
    for (const FunctionDeclaration& later : known_.later_entries) entries_.push_back(&later);
  }

  void bind() {
    for (const FunctionDeclaration* entry : entries_) {
      if (spec_.launches() && !entry->is_kernel)
        bad_input("{} is not a {} function", entry->name, spec_.is_cuda() ? "__global__" : "__kernel");
    }
    if (spec_.is_positional) name_by_position();
    refuse_unknown_arguments();
    make_scope();
    for (std::size_t i = 0; i < entries_.size(); ++i)
      kernel_.steps.push_back(bind_call(*entries_[i], spec_.steps[i]));
    bind_result();
    for (ArgumentSpec& argument : spec_.arguments) {
      if (is_variable(argument)) bind_variable(argument);
    }
    if (!spec_.tiling_struct.empty()) bind_tiling();
    if (spec_.reference) bind_reference();
    if (spec_.verifier) bind_verifier();
    make_signature();
  }

 private:
  static bool takes_argument(const Variable& parameter) {
    return !parameter.type.is_tiling && parameter.type.form != Form::Context;
  }
  bool is_passed_knob(const std::string& name) const {
    return std::ranges::count(known_.passed_knobs, name) > 0;
  }

  // The name by which the spec knows a parameter.
  std::string key_of(const FunctionDeclaration& function, std::size_t index, const StepSpec& step) const {
    if (&function == &known_.entry && positional_names_.contains(index)) return positional_names_.at(index);
    const std::string& name = function.parameters[index].name;
    if (step.arguments.contains(name)) return step.arguments.at(name).text();
    return name.empty() ? fmt::format("arg{}", index) : name;
  }

  // Of every parameter that takes an argument, and of the members of its struct.
  std::vector<std::string> parameter_keys() const {
    std::vector<std::string> keys;
    for (std::size_t step = 0; step < entries_.size(); ++step) {
      const std::vector<Variable>& parameters = entries_[step]->parameters;
      for (std::size_t i = 0; i < parameters.size(); ++i) {
        if (!takes_argument(parameters[i])) continue;
        const std::string key = keys.emplace_back(key_of(*entries_[step], i, spec_.steps[step]));
        for (const Variable& member : parameters[i].members) keys.push_back(key + "." + member.name);
      }
    }
    return keys;
  }

  const ArgumentSpec* find_argument(const std::string& name) const {
    const auto found = std::ranges::find(spec_.arguments, name, &ArgumentSpec::name);
    return found == spec_.arguments.end() ? nullptr : &*found;
  }

  bool is_parameter(const std::string& name) const { return std::ranges::count(parameter_keys(), name) > 0; }

  bool is_variable(const ArgumentSpec& argument) const {
    return !argument.variable.empty() ||
           (!is_parameter(argument.name) &&
            std::ranges::count(known_.device_variables, argument.name, &Variable::name) > 0);
  }

  void name_by_position() {
    if (entries_.size() > 1)
      bad_input("the kernels of a sequence share 'args', so those must be given by name");
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < known_.entry.parameters.size(); ++i) {
      if (takes_argument(known_.entry.parameters[i])) places.push_back(i);
    }
    const auto is_passed = [](const ArgumentSpec& one) { return !one.is_only_variable && !one.is_returned; };
    const std::size_t given = std::ranges::count_if(spec_.arguments, is_passed);
    if (given != places.size())
      bad_input("{} takes {} arguments, and {} are listed", prototype(known_.entry), places.size(), given);
    auto place = places.begin();
    for (ArgumentSpec& argument : spec_.arguments) {
      if (argument.name.empty() && argument.is_returned) argument.name = kResultName;
      if (argument.name.empty())
        argument.name = argument.is_only_variable ? argument.variable : key_of(known_.entry, *place, {});
      if (find_argument(argument.name) != &argument)
        bad_input("two arguments are named {}", quote_name(argument.name));
      if (is_passed(argument)) positional_names_[*place++] = argument.name;
    }
  }

  void refuse_unknown_arguments() const {
    const std::vector<std::string> keys = parameter_keys();
    std::vector<std::string_view> names(keys.begin(), keys.end());
    for (const auto* variables :
         {&known_.tiling.members, &known_.host.parameters, &known_.reference.parameters}) {
      for (const Variable& variable : *variables) {
        if (takes_argument(variable)) names.push_back(variable.name);
      }
    }
    for (std::size_t step = 0; step < entries_.size(); ++step) {
      for (const auto& [name, value] : spec_.steps[step].arguments) {
        if (std::ranges::count(entries_[step]->parameters, name, &Variable::name) == 0)
          bad_input("{} has no argument {}", prototype(*entries_[step]), quote_name(name));
      }
    }
    for (const ArgumentSpec& argument : spec_.arguments) {
      if (is_parameter(argument.name) || is_variable(argument) || argument.is_returned ||
          (argument.value && std::ranges::count(names, argument.name) > 0))
        continue;
      bad_input("{} has no argument {}{}", prototype(known_.entry), quote_name(argument.name),
                did_you_mean(argument.name, names));
    }
  }

  // Numbers may be given in terms of one another, in any order.
  void make_scope() {
    python::Scope& scope = kernel_.scope = spec_.constants;
    for (const tuner::Knob& knob : spec_.knobs) {
      scope.erase(knob.name);
      if (knob.values.size() == 1) scope[knob.name] = to_python(knob.values[0]);
    }
    for (const Symbol& symbol : spec_.symbols) {
      const ArgumentSpec* namesake = find_argument(symbol.name);
      if (namesake != nullptr && (!namesake->value || namesake->value->text() != symbol.name))
        bad_input("{} is both a symbol and an argument: leave it out of one", quote_name(symbol.name));
      scope[symbol.name] = kernel_.sizes[symbol.name] = symbol.min;
      kernel_.open[symbol.name] = Size::of(symbol);
    }
    std::set<std::string> settled;
    for (std::size_t before = SIZE_MAX; before != settled.size();) {
      before = settled.size();
      for (const ArgumentSpec& argument : spec_.arguments) {
        const auto is_known = [&](const std::string& name) { return scope.contains(name); };
        if (!argument.value || !std::ranges::all_of(argument.value->names(), is_known) ||
            std::ranges::count(spec_.knobs, argument.name, &tuner::Knob::name) > 0 ||
            !settled.insert(argument.name).second)
          continue;
        if (!scope.contains(argument.name) && kernel_.is_open(*argument.value))
          kernel_.open[argument.name] = argument.value->to_size(scope, kernel_.open);
        scope.try_emplace(argument.name, argument.value->evaluate(scope));
      }
    }
  }

  Binding bind_number(const Variable& variable, const std::string& key, const std::string& owner) const {
    const ArgumentSpec* argument = find_argument(key);
    if (argument == nullptr && !kernel_.is_knob(key) && !kernel_.open.contains(key))
      bad_input("'args' lacks {} of {}", quote_name(key), owner);
    if (variable.type.form != Form::Number)
      bad_input("{} in {} is not a number, so a spec cannot set it", declared(variable), owner);
    if (argument != nullptr && !argument->value)
      bad_input("{} is a number in {}, and 'args' gives it a shape", quote_name(key), owner);
    if (argument != nullptr && is_passed_knob(key) && std::ranges::count(argument->value->names(), key) == 0)
      bad_input("{} is both a knob and an argument: leave it out of one", quote_name(key));
    return {Binding::Kind::Number, variable, 0, argument != nullptr ? *argument->value : Expression(key)};
  }

  BoundCall bind_call(const FunctionDeclaration& function, const StepSpec& step) {
    BoundCall call{.step = step, .is_c = function.is_c};
    for (std::size_t i = 0; i < function.parameters.size(); ++i) {
      const Variable& parameter = function.parameters[i];
      const CType& type = parameter.type;
      const std::string key = key_of(function, i, step);
      if (function.is_kernel &&
          (type.is_reference || type.form == Form::Context || (type.is_tiling && type.form != Form::Struct)))
        bad_input("a kernel that is launched must take {} by value", declared(parameter));
      const bool is_formula = step.arguments.contains(parameter.name) && find_argument(key) == nullptr &&
                              type.form == Form::Number;
      call.parameters.push_back(is_formula ? Binding{Binding::Kind::Number, parameter, 0, Expression(key)}
                                           : bind_value(parameter, key, function));
    }
    return call;
  }

  Binding bind_value(const Variable& parameter, const std::string& key, const FunctionDeclaration& function) {
    const CType& type = parameter.type;
    const std::string owner = prototype(function);
    const ArgumentSpec* argument = find_argument(key);
    if (type.is_tiling) return {Binding::Kind::Tiling, parameter};
    if (type.form == Form::Context) return {Binding::Kind::Context, parameter};
    if (type.is_value() && argument != nullptr && !argument->value && argument->shape.empty())
      return bind_scalar(parameter, *argument);
    if (type.form == Form::Number) return bind_number(parameter, key, owner);
    if (std::ranges::any_of(parameter.members,
                            [&](const Variable& member) { return find_argument(key + "." + member.name); }))
      return bind_struct(parameter, key, function);
    std::string hint;
    if (type.is_group() && (parameter.members.empty() || type.record.starts_with("std::"))) {
      hint = R"(; give it {"runtime": true}, and callers pass its parts as a tensor)";
    } else if (!parameter.members.empty()) {
      hint = fmt::format(R"(; give its members as "{}.{}", or if it is the tiling struct, add "tiling": )"
                         R"({{"header": "{}", "struct": "{}"}})",
                         key, parameter.members[0].name, type.record_file, type.record);
    }
    if (type.form != Form::Pointer || type.is_reference)
      bad_input("{} takes {}, which is neither a number nor a pointer to a tensor{}", function.name,
                declared(parameter), hint);
    if (argument == nullptr) bad_input("'args' lacks {} of {}{}", quote_name(key), owner, hint);
    if (argument->value)
      bad_input("{} is a pointer in {}, so 'args' must give it a shape, not a number", quote_name(key),
                owner);
    if (!type.is_local) return {Binding::Kind::Buffer, parameter, add_buffer(*argument, type)};
    std::string bytes = std::to_string(argument->dtype ? byte_size(*argument->dtype) : type.bytes);
    for (const Expression& size : argument->shape) bytes += " * (" + size.text() + ")";
    return {Binding::Kind::LocalMemory, parameter, 0, Expression(bytes)};
  }

  Binding bind_scalar(const Variable& parameter, const ArgumentSpec& argument) {
    CType type = parameter.type;
    if (type.is_group() && argument.dtype) bad_input("{} takes no 'dtype'", declared(parameter));
    type.is_const = !argument.use;
    return {Binding::Kind::Scalar, parameter, add_buffer(argument, type)};
  }

  Binding bind_struct(const Variable& parameter, const std::string& key,
                      const FunctionDeclaration& function) {
    if (function.is_kernel && (parameter.type.form != Form::Struct || !spec_.is_cuda()))
      bad_input("{} can be given by its members only to a function, or by value to a CUDA kernel",
                declared(parameter));
    Binding whole{Binding::Kind::Struct, parameter};
    for (const Variable& member : parameter.members) {
      const std::string own = key + "." + member.name;
      if (find_argument(own) != nullptr || !member.has_initializer || function.is_kernel)
        whole.members.push_back(bind_value(member, own, function));
    }
    return whole;
  }

  // What a function returns is its output, where it has no other.
  void bind_result() {
    const CType& type = entries_.back()->result;
    auto argument = std::ranges::find_if(spec_.arguments, &ArgumentSpec::is_returned);
    if (argument == spec_.arguments.end()) {
      if (!type.is_value() || std::ranges::any_of(kernel_.buffers, &Buffer::is_output)) return;
      argument = spec_.arguments.insert(argument,
                                        {.name = kResultName, .use = BufferUse::Write, .is_returned = true});
    }
    if (!type.is_value()) bad_input("{} returns no number", prototype(*entries_.back()));
    kernel_.steps.back().result = add_buffer(*argument, type);
  }

  void bind_variable(ArgumentSpec& argument) {
    if (argument.variable.empty()) argument.variable = argument.name;
    auto buffer = std::ranges::find_if(kernel_.buffers,
                                       [&](const Buffer& some) { return some.spec.name == argument.name; });
    const auto variable = std::ranges::find(known_.device_variables, argument.variable, &Variable::name);
    if (variable == known_.device_variables.end()) {
      if (spec_.is_strict || buffer == kernel_.buffers.end())
        bad_input("the source has no __constant__ or __device__ variable {}", quote_name(argument.variable));
      buffer->spec.variable.clear();
    } else if (argument.value) {
      bad_input("the variable {} is given as a tensor: {{\"shape\": [1], \"fill\": ...}}",
                quote_name(argument.variable));
    } else if (buffer == kernel_.buffers.end()) {
      add_buffer(argument,
                 {.spelling = variable->type.spelling, .element = variable->type.element, .is_const = true});
    }
  }

  // A tensor that several kernels take is written if any may write it.
  std::size_t add_buffer(const ArgumentSpec& argument, CType type) {
    const auto known =
        std::ranges::find(kernel_.buffers, argument.name, [](const Buffer& one) { return one.spec.name; });
    type.is_const &= known == kernel_.buffers.end() ? entries_.size() == 1 || !argument.use
                                                    : known->use == BufferUse::Read;
    Buffer buffer;
    codegen::with_context([&] { return "argument " + quote_name(argument.name); },
                          [&] { buffer = make_buffer(kernel_, argument, type); });
    if (known == kernel_.buffers.end()) {
      kernel_.buffers.push_back(std::move(buffer));
      return kernel_.buffers.size() - 1;
    }
    if (buffer.dtype != known->dtype)
      bad_input("{} is taken both as {} and as {}", quote_name(argument.name), dtype_name(known->dtype),
                dtype_name(buffer.dtype));
    if (!is_judging_) {
      known->use = buffer.use;
      known->alignment = std::max(known->alignment, buffer.alignment);
    }
    return known - kernel_.buffers.begin();
  }

  void bind_tiling() {
    if (std::ranges::count(all_bindings(kernel_.steps), Binding::Kind::Tiling, &Binding::kind) == 0)
      bad_input("{} does not take the tiling struct {}", prototype(known_.entry), spec_.tiling_struct);
    if (spec_.launches() && (spec_.tiling_header == spec_.kernel.source ||
                             (spec_.host && spec_.host->source == spec_.kernel.source)))
      bad_input(
          "for CUDA and OpenCL, the tiling struct and its host function must be in files of their own, which "
          "the host can compile");
    const SourceScan uses = scan_source(kernel_.files.text_of(spec_.kernel.source));
    for (const Variable& field : known_.tiling.members) {
      const bool is_unset = !spec_.host && !field.has_initializer && field.type.form == Form::Number &&
                            uses.uses.contains(field.name);
      const ArgumentSpec* argument = find_argument(field.name);
      if (is_unset || is_passed_knob(field.name) || kernel_.open.contains(field.name) ||
          (argument != nullptr && argument->value))
        kernel_.fields.push_back(bind_number(field, field.name, "the struct " + spec_.tiling_struct));
    }
    for (const Variable& parameter : known_.host.parameters) {
      kernel_.host.push_back(parameter.type.is_tiling
                                 ? Binding{Binding::Kind::Tiling, parameter}
                                 : bind_number(parameter, parameter.name, prototype(known_.host)));
    }
  }

  // That of a sequence takes its arguments by name.
  void bind_reference() {
    const std::size_t buffer_count = kernel_.buffers.size();
    kernel_.judge = entries_.size() > 1 ? bind_judge(*spec_.reference) : like_entry();
    if (kernel_.buffers.size() > buffer_count) bad_input("the reference takes a tensor that no kernel does");
    const std::optional<std::size_t> result = kernel_.steps.back().result;
    if (!result || kernel_.buffers[*result].spec.is_reported) return;
    if (!known_.reference.result.is_value() || known_.reference.result.lanes != entries_.back()->result.lanes)
      bad_input("the reference {} does not return what the kernel does", prototype(known_.reference));
    kernel_.judge.result = result;
  }

  void require_host_judge() const {
    if (known_.reference.is_kernel)
      bad_input("the reference {} must be a host function, and is a kernel", known_.reference.name);
  }

  BoundCall bind_judge(const FunctionSpec& function, StepSpec step = {}) {
    require_host_judge();
    is_judging_ = true;
    step.entry = function.entry;
    return bind_call(known_.reference, step);
  }

  void bind_verifier() {
    constexpr std::string_view kBefore = "_before";
    const CType& result = known_.reference.result;
    if (result.form != Form::Number || is_float(*dtype_of_element(result.element)))
      bad_input("the verifier {} must return a bool, or a count of errors", prototype(known_.reference));
    StepSpec step;
    for (const Variable& parameter : known_.reference.parameters) {
      if (parameter.name.ends_with(kBefore) && find_argument(parameter.name) == nullptr)
        step.arguments[parameter.name] =
            Expression(parameter.name.substr(0, parameter.name.size() - kBefore.size()));
    }
    kernel_.judge = bind_judge(*spec_.verifier, step);
    for (Binding& binding : kernel_.judge.parameters) {
      if (binding.kind != Binding::Kind::Buffer) continue;
      const Buffer& buffer = kernel_.buffers[binding.buffer];
      const bool is_before = step.arguments.contains(binding.variable.name);
      if (buffer.use == BufferUse::Scratch || (is_before && !buffer.is_input()))
        bad_input("the verifier cannot take {}, which no caller sees", quote_name(binding.variable.name));
      if (is_before) binding.kind = Binding::Kind::BufferBefore;
    }
  }

  // The reference may leave out the tiling struct, the context, and any knobs.
  BoundCall like_entry() const {
    require_host_judge();
    const std::vector<Binding>& entry = kernel_.steps.front().parameters;
    BoundCall call{.step = {spec_.reference->entry}, .is_c = known_.reference.is_c};
    auto parameter = known_.reference.parameters.begin();
    const auto end = known_.reference.parameters.end();
    const bool has_all = known_.reference.parameters.size() == entry.size();
    bool matches = true;
    for (const Binding& binding : entry) {
      if (binding.kind == Binding::Kind::LocalMemory) continue;
      const bool is_optional =
          !takes_argument(binding.variable) || (!has_all && is_passed_knob(binding.variable.name));
      const CType& own = binding.variable.type;
      const bool fits =
          parameter != end &&
          (own.is_tiling ? parameter->type.is_tiling
                         : own.form == parameter->type.form && !parameter->type.is_tiling) &&
          (binding.kind != Binding::Kind::Buffer || own.element.empty() ||
           parameter->type.element == own.element ||
           dtype_of_element(parameter->type.element) == kernel_.buffers[binding.buffer].dtype) &&
          (has_all || !is_passed_knob(binding.variable.name) || parameter->name == binding.variable.name);
      if (fits) call.parameters.emplace_back(binding).variable = *parameter++;
      matches &= fits || is_optional;
    }
    if (!matches || parameter != end)
      bad_input("the reference {} does not have the signature of {}", prototype(known_.reference),
                prototype(known_.entry));
    return call;
  }

  // A launch copies its values from the host's memory.
  void keep_values_on_host() {
    const std::vector<const Binding*> bindings = all_bindings(kernel_.steps);
    for (const Binding* binding : bindings) {
      if (binding->kind == Binding::Kind::Scalar) kernel_.buffers[binding->buffer].on_host = true;
    }
    for (const Binding* binding : bindings) {
      if (binding->kind != Binding::Kind::Scalar && binding->kind != Binding::Kind::Buffer) continue;
      const Buffer& buffer = kernel_.buffers[binding->buffer];
      if (buffer.on_host && (binding->kind == Binding::Kind::Buffer || buffer.use != BufferUse::Read ||
                             buffer.spec.is_constant || !buffer.spec.variable.empty())) {
        bad_input("a CUDA kernel takes {} by value, so it cannot be in the GPU's memory too: take a pointer",
                  quote_name(buffer.spec.name));
      }
    }
  }

  void make_signature() {
    if (spec_.is_cuda()) keep_values_on_host();
    Signature& signature = kernel_.signature;
    signature.symbols = spec_.symbols;
    const auto input_count = static_cast<int>(std::ranges::count_if(kernel_.buffers, &Buffer::is_input));
    for (Buffer& buffer : kernel_.buffers) {
      TensorSpec tensor{buffer.spec.name, buffer.dtype, buffer.sizes, buffer.strides};
      tensor.on_host = buffer.on_host;
      if (buffer.is_output())
        buffer.slot = buffer.output_slot = input_count + static_cast<int>(signature.outputs.size());
      if (buffer.is_input()) {
        buffer.slot = static_cast<int>(signature.inputs.size());
        signature.inputs.emplace_back(tensor).constant = buffer.spec.is_constant;
        tensor.into = buffer.slot;
      }
      if (buffer.is_output()) signature.outputs.push_back(tensor);
    }
    if (std::ranges::none_of(kernel_.buffers,
                             [](const Buffer& one) { return one.is_output() && !one.spec.is_reported; }))
      bad_input("{} writes no tensor, so nothing could be checked", prototype(known_.entry));
    for (const ExpectedSpec& expected : spec_.reference_outputs) {
      if (std::ranges::count(signature.outputs, expected.name, &TensorSpec::name) == 0)
        bad_input("the reference gives {}, which is not one of the kernel's outputs",
                  quote_name(expected.name));
    }
  }

  BoundKernel& kernel_;
  KernelSpec& spec_;
  const Declarations& known_;
  std::vector<const FunctionDeclaration*> entries_;
  std::map<std::size_t, std::string> positional_names_;
  bool is_judging_ = false;  // what a reference or a verifier may write makes no output
};

}  // namespace

std::vector<const Binding*> all_bindings(std::span<const BoundCall> calls) {
  std::vector<const Binding*> bindings;
  for (const BoundCall& call : calls) {
    for (const Binding& binding : call.parameters) {
      bindings.push_back(&binding);
      for (const Binding& member : binding.members) bindings.push_back(&member);
    }
  }
  return bindings;
}

BoundKernel bind_kernel(KernelSpec spec, SourceFiles files, Declarations declarations) {
  BoundKernel kernel{std::move(spec), std::move(files), std::move(declarations)};
  Binder(kernel).bind();
  kernel.space = make_spec_space(kernel);
  return kernel;
}

}  // namespace autotune::driver

#include "driver/spec/bound_kernel.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/graph/json_fields.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

using Form = CType::Form;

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
  explicit Binder(BoundKernel& kernel) : kernel_(kernel), spec_(kernel.spec), known_(kernel.declarations) {}

  void bind() {
    if (spec_.is_cuda && !known_.entry.is_kernel)
      bad_input("{} is not a __global__ function", known_.entry.name);
    if (spec_.is_positional) name_by_position();
    refuse_unknown_arguments();
    make_scope();
    for (std::size_t i = 0; i < known_.entry.parameters.size(); ++i)
      kernel_.entry.push_back(bind_parameter(i));
    for (ArgumentSpec& argument : spec_.arguments) {
      if (is_variable(argument)) bind_variable(argument);
    }
    if (!spec_.tiling_struct.empty()) bind_tiling();
    if (spec_.reference) bind_reference();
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
  std::string key_of(std::size_t index) const {
    if (const auto renamed = positional_names_.find(index); renamed != positional_names_.end())
      return renamed->second;
    const std::string& name = known_.entry.parameters[index].name;
    return name.empty() ? fmt::format("arg{}", index) : name;
  }

  const ArgumentSpec* find_argument(const std::string& name) const {
    const auto found = std::ranges::find(spec_.arguments, name, &ArgumentSpec::name);
    return found == spec_.arguments.end() ? nullptr : &*found;
  }

  bool is_parameter(const std::string& name) const {
    for (std::size_t i = 0; i < known_.entry.parameters.size(); ++i) {
      if (takes_argument(known_.entry.parameters[i]) && key_of(i) == name) return true;
    }
    return false;
  }

  bool is_variable(const ArgumentSpec& argument) const {
    return !argument.variable.empty() ||
           (!is_parameter(argument.name) &&
            std::ranges::count(known_.device_variables, argument.name, &Variable::name) > 0);
  }

  void name_by_position() {
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < known_.entry.parameters.size(); ++i) {
      if (takes_argument(known_.entry.parameters[i])) places.push_back(i);
    }
    const std::size_t given =
        spec_.arguments.size() - std::ranges::count_if(spec_.arguments, &ArgumentSpec::is_only_variable);
    if (given != places.size())
      bad_input("{} takes {} arguments, and {} are listed", prototype(known_.entry), places.size(), given);
    auto place = places.begin();
    for (ArgumentSpec& argument : spec_.arguments) {
      if (argument.name.empty())
        argument.name = argument.is_only_variable ? argument.variable : key_of(*place);
      if (find_argument(argument.name) != &argument)
        bad_input("two arguments are named {}", quote_name(argument.name));
      if (!argument.is_only_variable) positional_names_[*place++] = argument.name;
    }
  }

  void refuse_unknown_arguments() const {
    std::vector<std::string_view> names;
    for (const auto* variables :
         {&known_.entry.parameters, &known_.tiling.members, &known_.host.parameters}) {
      for (const Variable& variable : *variables) {
        if (takes_argument(variable)) names.push_back(variable.name);
      }
    }
    for (const ArgumentSpec& argument : spec_.arguments) {
      if (is_parameter(argument.name) || is_variable(argument) ||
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
    std::set<std::string> settled;
    for (std::size_t before = SIZE_MAX; before != settled.size();) {
      before = settled.size();
      for (const ArgumentSpec& argument : spec_.arguments) {
        const auto is_known = [&](const std::string& name) { return scope.contains(name); };
        if (!argument.value || !std::ranges::all_of(argument.value->names(), is_known) ||
            std::ranges::count(spec_.knobs, argument.name, &tuner::Knob::name) > 0 ||
            !settled.insert(argument.name).second)
          continue;
        scope.try_emplace(argument.name, argument.value->evaluate(scope));
      }
    }
  }

  Binding bind_number(const Variable& variable, const std::string& key, const std::string& owner) const {
    const ArgumentSpec* argument = find_argument(key);
    if (argument == nullptr && std::ranges::count(spec_.knobs, key, &tuner::Knob::name) == 0)
      bad_input("'args' lacks {} of {}", quote_name(key), owner);
    if (variable.type.form != Form::Number)
      bad_input("{} in {} is not a number, so a spec cannot set it", declared(variable), owner);
    if (argument != nullptr && !argument->value)
      bad_input("{} is a number in {}, and 'args' gives it a shape", quote_name(key), owner);
    if (argument != nullptr && is_passed_knob(key) && std::ranges::count(argument->value->names(), key) == 0)
      bad_input("{} is both a knob and an argument: leave it out of one", quote_name(key));
    return {Binding::Kind::Number, variable, 0, argument != nullptr ? *argument->value : Expression(key)};
  }

  Binding bind_parameter(std::size_t index) {
    const Variable& parameter = known_.entry.parameters[index];
    const CType& type = parameter.type;
    const std::string key = key_of(index), owner = prototype(known_.entry);
    if (spec_.is_cuda &&
        (type.is_reference || type.form == Form::Context || (type.is_tiling && type.form != Form::Struct)))
      bad_input("a CUDA kernel must take {} by value", declared(parameter));
    if (type.is_tiling) return {Binding::Kind::Tiling, parameter};
    if (type.form == Form::Context) return {Binding::Kind::Context, parameter};
    if (type.form == Form::Number) return bind_number(parameter, key, owner);
    const ArgumentSpec* argument = find_argument(key);
    const std::string struct_hint =
        type.record.empty() || type.record_file.empty()
            ? ""
            : fmt::format(
                  "; if it is the tiling struct, add \"tiling\": {{\"header\": \"{}\", \"struct\": \"{}\"}}",
                  type.record_file, type.record);
    if (type.form != Form::Pointer || type.is_reference)
      bad_input("{} takes {}, which is neither a number nor a pointer to a tensor{}", known_.entry.name,
                declared(parameter), struct_hint);
    if (argument == nullptr) bad_input("'args' lacks {} of {}{}", quote_name(key), owner, struct_hint);
    if (argument->value)
      bad_input("{} is a pointer in {}, so 'args' must give it a shape, not a number", quote_name(key),
                owner);
    add_buffer(*argument, type);
    return {Binding::Kind::Buffer, parameter, kernel_.buffers.size() - 1};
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

  void add_buffer(const ArgumentSpec& argument, const CType& type) {
    codegen::with_context([&] { return "argument " + quote_name(argument.name); },
                          [&] { kernel_.buffers.push_back(make_buffer(kernel_, argument, type)); });
  }

  void bind_tiling() {
    if (std::ranges::count(kernel_.entry, Binding::Kind::Tiling, &Binding::kind) == 0)
      bad_input("{} does not take the tiling struct {}", prototype(known_.entry), spec_.tiling_struct);
    if (spec_.is_cuda && (spec_.tiling_header == spec_.kernel.source ||
                          (spec_.host && spec_.host->source == spec_.kernel.source)))
      bad_input(
          "for CUDA, the tiling struct and its host function must be in files of their own, which the host "
          "can compile");
    const SourceScan uses = scan_source(kernel_.files.text_of(spec_.kernel.source));
    for (const Variable& field : known_.tiling.members) {
      const bool is_unset = !spec_.host && !field.has_initializer && field.type.form == Form::Number &&
                            uses.uses.contains(field.name);
      const ArgumentSpec* argument = find_argument(field.name);
      if (is_unset || is_passed_knob(field.name) || (argument != nullptr && argument->value))
        kernel_.fields.push_back(bind_number(field, field.name, "the struct " + spec_.tiling_struct));
    }
    for (const Variable& parameter : known_.host.parameters) {
      kernel_.host.push_back(parameter.type.is_tiling
                                 ? Binding{Binding::Kind::Tiling, parameter}
                                 : bind_number(parameter, parameter.name, prototype(known_.host)));
    }
  }

  // The reference may leave out the tiling struct, the context, and any knobs.
  void bind_reference() {
    if (known_.reference.is_kernel)
      bad_input("the reference {} must be a host function, and is __global__", known_.reference.name);
    auto parameter = known_.reference.parameters.begin();
    const auto end = known_.reference.parameters.end();
    const bool has_all = known_.reference.parameters.size() == kernel_.entry.size();
    bool matches = true;
    for (const Binding& binding : kernel_.entry) {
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
      if (fits) kernel_.reference.emplace_back(binding).variable = *parameter++;
      matches &= fits || is_optional;
    }
    if (!matches || parameter != end)
      bad_input("the reference {} does not have the signature of {}", prototype(known_.reference),
                prototype(known_.entry));
  }

  void make_signature() {
    Signature& signature = kernel_.signature;
    const auto input_count = static_cast<int>(std::ranges::count_if(kernel_.buffers, &Buffer::is_input));
    for (Buffer& buffer : kernel_.buffers) {
      const Shape shape(buffer.shape.begin(), buffer.shape.end());
      TensorSpec tensor{buffer.spec.name, buffer.dtype, shape, row_major_strides(shape)};
      if (buffer.use == BufferUse::Write)
        buffer.slot = input_count + static_cast<int>(signature.outputs.size());
      if (buffer.is_input()) {
        buffer.slot = static_cast<int>(signature.inputs.size());
        signature.inputs.emplace_back(tensor).constant = buffer.spec.is_constant;
        tensor.into = buffer.slot;
      }
      if (buffer.is_output()) signature.outputs.push_back(tensor);
    }
    if (signature.outputs.empty())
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
  std::map<std::size_t, std::string> positional_names_;
};

}  // namespace

BoundKernel bind_kernel(KernelSpec spec, SourceFiles files, Declarations declarations) {
  BoundKernel kernel{std::move(spec), std::move(files), std::move(declarations)};
  Binder(kernel).bind();
  kernel.space = make_spec_space(kernel);
  return kernel;
}

}  // namespace autotune::driver

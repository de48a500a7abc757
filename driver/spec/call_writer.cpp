#include "driver/spec/call_writer.h"

#include <fmt/format.h>

#include <algorithm>

namespace autotune::driver {
namespace {

using codegen::SourceWriter;
using Kind = Binding::Kind;

constexpr const char* kVerifierRefuses = "-1";

std::string element_type(const CType& type) {
  return type.element == "f16"    ? "_Float16"
         : type.element == "bf16" ? "__bf16"
                                  : std::string(storage_type(type));
}

std::string passed_number(const CType& type, const std::string& value) {
  if (type.element == "f16" || type.element == "bf16") return fmt::format("(float)({})", value);
  return fmt::format("AUTOTUNE_NUMBER({}, {})", storage_type(type), value);
}

std::string group_at(const CType& type, std::size_t buffer) {
  return fmt::format(
      "*({}*)at_tensor{}",
      type.record.empty() ? type.spelling.substr(0, type.spelling.find('&')) : type.record_spelling, buffer);
}

std::string passed_object(const CType& type, const std::string& object) {
  return type.form == CType::Form::Pointer && !type.is_reference ? "&" + object : object;
}

}  // namespace

CallWriter::CallWriter(const BoundKernel& kernel, Role role, const tuner::Config& config,
                       NumberPrinter& numbers, bool keeps_constants)
    : kernel_(kernel),
      role_(role),
      config_(config),
      numbers_(numbers),
      calls_(role == Role::Kernel ? std::span(kernel.steps) : std::span(&kernel.judge, 1)),
      launches_(kernel.spec.launches() && role == Role::Kernel) {
  std::ranges::copy_if(all_bindings(calls_), std::back_inserter(kept_), [&](const Binding* binding) {
    return binding->kind == Kind::LocalMemory ||
           (binding->kind == Kind::Number &&
            (launches_ || keeps_constants || !numbers.is_constant(binding->value)));
  });
}

bool CallWriter::has_room(const Buffer& buffer) const {
  if (role_ == Role::Verifier) return false;
  if (buffer.use == BufferUse::Scratch) return true;
  if (launches_) return !kernel_.spec.is_cuda();
  return !buffer.padded.empty() || buffer.alignment > byte_size(buffer.dtype);
}

std::string CallWriter::kept(const Binding& binding) const {
  const auto found = std::ranges::find(kept_, &binding);
  return found == kept_.end() ? "" : fmt::format("at_call->at_number{}", found - kept_.begin());
}

void CallWriter::declare(SourceWriter& out) const {
  out.write("autotune_i64 at_workspace_bytes, at_repeats;");
  for (std::size_t i = 0; i < kept_.size(); ++i) {
    const bool is_size = kept_[i]->kind == Kind::LocalMemory;
    out.line("{} at_number{};", is_size ? "autotune_i64" : storage_type(kept_[i]->variable.type, launches_),
             i);
  }
  for (std::size_t i = 0; i < kernel_.buffers.size(); ++i) {
    if (has_room(kernel_.buffers[i])) out.line("AutotuneRoom at_room{};", i);
    if (launches_ && !kernel_.buffers[i].spec.variable.empty()) out.line("autotune_i64 at_bytes{};", i);
  }
  if (launches_) out.line("autotune_i64 at_sizes[{}][7];", calls_.size());
}

void CallWriter::fill(SourceWriter& out) {
  const auto assign = [&](const std::string& field, const std::string& value) {
    out.line("{0} = (__typeof__({0}))({1});", field, value);
  };
  for (const Binding* binding : kept_) {
    assign(kept(*binding), binding->kind == Kind::LocalMemory
                               ? numbers_.print_whole(binding->value, out)
                               : numbers_.print(binding->value, binding->variable.type, out, launches_));
  }
  if (role_ == Role::Kernel) assign("at_call->at_repeats", numbers_.print_whole(kernel_.spec.repeats, out));
  for (std::size_t i = 0; i < kernel_.buffers.size(); ++i) {
    const Buffer& buffer = kernel_.buffers[i];
    if (has_room(buffer)) fill_room(i, out);
    if (launches_ && !buffer.spec.variable.empty())
      assign(fmt::format("at_call->at_bytes{}", i),
             numbers_.print(element_count(buffer.sizes) * byte_size(buffer.dtype)));
  }
  for (std::size_t k = 0; launches_ && k < calls_.size(); ++k) {
    const StepSpec& step = calls_[k].step;
    for (std::size_t i = 0; i < 7; ++i) {
      const Expression& size = i < 3 ? step.grid[i] : i < 6 ? step.block[i - 3] : step.shared_bytes;
      assign(fmt::format("at_call->at_sizes[{}][{}]", k, i), numbers_.print_whole(size, out));
    }
  }
}

void CallWriter::fill_room(std::size_t index, SourceWriter& out) {
  const Buffer& buffer = kernel_.buffers[index];
  Size extent = buffer.spec.strides.empty() ? element_count(buffer.sizes) : 1;
  for (std::size_t dim = 0; !buffer.spec.strides.empty() && dim < buffer.sizes.size(); ++dim)
    extent = extent + (buffer.sizes[dim] - 1) * buffer.strides[dim];
  const Shape given = buffer.padded.empty() ? Shape{max(extent, 0)} : buffer.sizes;
  const std::string room = fmt::format("at_call->at_room{}", index);
  for (std::size_t dim = 0; dim < given.size(); ++dim) {
    const int unit = dim + 1 == given.size() ? byte_size(buffer.dtype) : 1;
    const std::string size = numbers_.print(given[dim]);
    const std::string own = buffer.padded.empty() ? size : numbers_.print_whole(buffer.padded[dim], out);
    out.line("{0}.at_given[{1}] = {2}LL * ({3}), {0}.at_own[{1}] = {2}LL * ({4});", room, dim, unit, size,
             own);
  }
  out.line("{0}.at_rank = {1}, {0}.at_alignment = {2};", room, given.size(), buffer.alignment);
  out.line("if (!at_reserve(&{}, &at_call->at_workspace_bytes)) return AUTOTUNE_KERNEL_BAD_TILING;", room);
}

void CallWriter::take_tensors(SourceWriter& out) const {
  for (std::size_t i = 0; i < kernel_.buffers.size(); ++i) {
    const Buffer& buffer = kernel_.buffers[i];
    const int slot = role_ == Role::Verifier && buffer.is_output() ? buffer.output_slot : buffer.slot;
    if (!has_room(buffer)) {
      if (slot >= 0) out.line("void* at_tensor{} = at_args[{}];", i, slot);
    } else if (buffer.use == BufferUse::Scratch) {
      out.line("void* at_tensor{0} = at_room_in(at_workspace, &at_call->at_room{0});", i);
    } else {
      out.line("void* at_tensor{0} = at_copy_in(at_args[{1}], at_workspace, &at_call->at_room{0});", i, slot);
    }
    if (!launches_ || !kernel_.spec.is_cuda() || buffer.on_host) continue;
    out.line("if (!at_is_aligned(at_tensor{}, {})) return AUTOTUNE_KERNEL_MISALIGNED;", i, buffer.alignment);
    if (buffer.spec.variable.empty()) continue;
    out.line(
        R"(if ((at_status = at_set_variable(at_context, "{0}", at_tensor{1}, at_call->at_bytes{1}))) return at_status;)",
        buffer.spec.variable, i);
  }
}

void CallWriter::run(SourceWriter& out) {
  out.write("autotune_i32 at_status = AUTOTUNE_KERNEL_OK;");
  take_tensors(out);
  const bool repeats = role_ == Role::Kernel && kernel_.spec.repeats.text() != "1";
  if (repeats)
    out.open("for (autotune_i64 at_turn = 0; at_turn < at_call->at_repeats && !at_status; ++at_turn)");
  for (std::size_t step = 0; step < calls_.size(); ++step) {
    out.open("if (!at_status)");
    launches_ ? launch(step, out) : call(calls_[step], out);
    out.close();
  }
  if (repeats) out.close();
  if (launches_ && !kernel_.spec.is_cuda()) out.write("at_status = at_finish(at_context, at_status);");
  for (std::size_t i = 0; i < kernel_.buffers.size(); ++i) {
    if (const Buffer& buffer = kernel_.buffers[i]; has_room(buffer) && buffer.is_output())
      out.line("at_copy_out(at_args[{1}], at_tensor{0}, &at_call->at_room{0});", i, buffer.slot);
  }
  out.write("return at_status;");
}

std::string CallWriter::argument(const Binding& binding, SourceWriter& out) {
  const CType& type = binding.variable.type;
  switch (binding.kind) {
    case Kind::Buffer:
      return fmt::format("AUTOTUNE_POINTER(at_tensor{})", binding.buffer);
    case Kind::BufferBefore:
      return fmt::format("AUTOTUNE_POINTER(at_args[{}])", kernel_.buffers[binding.buffer].slot);
    case Kind::Scalar:
      if (type.is_group()) return group_at(type, binding.buffer);
      return passed_number(type, fmt::format("*({}*)at_tensor{}", element_type(type), binding.buffer));
    case Kind::Tiling:
      return passed_object(type, "at_call->at_tiling");
    case Kind::Context:
      return "(AutotuneKernelContext*)at_context";
    case Kind::Struct: {
      const std::string object = fmt::format("at_struct_{}", binding.variable.name);
      out.line("{} {} = {{}};", global(type.record_spelling), object);
      for (const Binding& member : binding.members) {
        const std::string value = argument(member, out);
        out.line("{}.{} = {};", object, member.variable.name, value);
      }
      return passed_object(type, object);
    }
    default:
      return passed_number(type,
                           kept(binding).empty() ? numbers_.print(binding.value, type, out) : kept(binding));
  }
}

void CallWriter::call(const BoundCall& call, SourceWriter& out) {
  std::vector<std::string> arguments;
  arguments.reserve(call.parameters.size());
  for (const Binding& binding : call.parameters) arguments.push_back(argument(binding, out));
  const std::string text =
      fmt::format("{}({})", global(entry_for(call.step.entry, config_)), fmt::join(arguments, ", "));
  if (role_ == Role::Verifier) {
    out.line("if ({}{}) at_status = {};", kernel_.declarations.reference.result.element == "bool" ? "!" : "",
             text, kVerifierRefuses);
  } else if (call.result && kernel_.buffers[*call.result].count() > 1) {
    out.line("__auto_type at_result = {};", text);
    out.line("__builtin_memcpy(at_tensor{}, &at_result, sizeof at_result);", *call.result);
  } else if (call.result) {
    const CType type{.element = std::string(dtype_name(kernel_.buffers[*call.result].dtype))};
    out.line("*({0}*)at_tensor{1} = ({0}){2};", element_type(type), *call.result, text);
  } else {
    out.line("{};", text);
  }
}

std::string CallWriter::address_of(const Binding& binding) const {
  switch (binding.kind) {
    case Kind::Buffer:
      return fmt::format("&at_tensor{}", binding.buffer);
    case Kind::Scalar:
      return fmt::format("at_tensor{}", binding.buffer);
    case Kind::Tiling:
      return "&at_call->at_tiling";
    case Kind::Struct:
      return "at_struct_" + binding.variable.name;
    default:
      return "&" + kept(binding);
  }
}

std::string CallWriter::kind_of(const Binding& binding) const {
  if (binding.kind == Kind::LocalMemory)
    return fmt::format("{{AUTOTUNE_PARAMETER_LOCAL, {}}}", kept(binding));
  if (binding.kind == Kind::Scalar)
    return fmt::format("{{AUTOTUNE_PARAMETER_VALUE, {}}}", kernel_.buffers[binding.buffer].bytes());
  if (binding.kind != Kind::Buffer)
    return fmt::format("{{AUTOTUNE_PARAMETER_VALUE, sizeof *{}}}", address_of(binding));
  return fmt::format("{{AUTOTUNE_PARAMETER_{}, at_call->at_room{}.at_bytes}}",
                     kernel_.buffers[binding.buffer].use == BufferUse::Read ? "READ" : "WRITTEN",
                     binding.buffer);
}

void CallWriter::launch(std::size_t step, SourceWriter& out) const {
  std::string addresses, kinds;
  for (const Binding& binding : calls_[step].parameters) {
    addresses += address_of(binding) + ", ";
    if (!kernel_.spec.is_cuda()) kinds += kind_of(binding) + ", ";
    if (binding.kind != Kind::Struct) continue;
    // The host cannot include the source that defines the struct.
    out.line("alignas(64) char {}[{}] = {{}};", address_of(binding), binding.variable.type.bytes);
    for (const Binding& member : binding.members)
      out.line("__builtin_memcpy({} + {}, {}, {});", address_of(binding), member.variable.offset,
               address_of(member),
               member.kind == Kind::Scalar ? std::to_string(kernel_.buffers[member.buffer].bytes())
                                           : "sizeof *" + address_of(member));
  }
  out.line("void* at_parameters[] = {{{}nullptr}};", addresses);
  out.line("const AutotuneParameter at_kinds[] = {{{}{{}}}};", kinds);
  out.line("at_status = at_launch(at_context, {0}, at_call->at_sizes[{0}], at_parameters, at_kinds, {1});",
           step, kinds.empty() ? 0 : calls_[step].parameters.size());
}

}  // namespace autotune::driver

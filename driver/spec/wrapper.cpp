#include "driver/spec/wrapper.h"

#include <fmt/format.h>

#include <algorithm>

#include "driver/spec/launch_limits.h"
#include "driver/spec/support_headers.h"

namespace autotune::driver {
namespace {

using codegen::SourceWriter;
using Kind = Binding::Kind;

// The user's macros are in force, so every name here starts with at_ or autotune_.
constexpr std::string_view kRunHead =
    "extern \"C\" autotune_i32 autotune_run(void* const* at_args, const void* at_data, void* at_workspace, "
    "const void*,\n"
    "                                     const AutotuneKernelContext* at_context)";

class WrapperWriter {
 public:
  WrapperWriter(const BoundKernel& kernel, Role role, const tuner::Config& config, codegen::TilingMode mode,
                const codegen::GeneratorOptions& options)
      : kernel_(kernel),
        spec_(kernel.spec),
        config_(config),
        options_(options),
        numbers_(kernel, config, mode),
        function_(role == Role::Kernel ? spec_.kernel : *spec_.reference),
        bindings_(role == Role::Kernel ? kernel.entry : kernel.reference),
        launches_(spec_.is_cuda && role == Role::Kernel),
        has_tiling_(!spec_.tiling_struct.empty()) {
    for (const Buffer& buffer : kernel.buffers) {
      offsets_.push_back(workspace_bytes_);
      if (buffer.use == BufferUse::Scratch || is_copied(buffer))
        workspace_bytes_ += buffer.bytes() + scratch_alignment(buffer);
    }
  }

  codegen::Sources write() {
    codegen::Sources sources{.tiling_header = header()};
    const bool has_host_source = spec_.host && !kernel_.files.reaches(function_.source, spec_.host->source);
    // A header is included twice only where the user's own build would do so too.
    const bool is_split = launches_ || !has_tiling_ ||
                          (has_host_source && spec_.host->source != spec_.tiling_header &&
                           spec_.tiling_header != spec_.kernel.source);
    SourceWriter host, device;
    if (is_split)
      begin_unit(host, has_tiling_ ? std::vector{spec_.host ? spec_.host->source : spec_.tiling_header}
                                   : std::vector<std::string>());
    if (launches_) {
      write_cuda_source(device);
      write_fill(host);
      write_launch(host);
      sources.kernels.push_back(describe_launch(kernel_, numbers_));
    } else {
      begin_unit(device, !is_split && has_host_source ? std::vector{spec_.host->source, function_.source}
                                                      : std::vector{function_.source});
      write_fill(is_split ? host : device);
      write_call(device,
                 !is_split && !spec_.host && numbers_.free_knobs().empty() && !options_.force_unknown);
    }
    write_descriptor(is_split ? host : device);
    sources.host = host.text();
    sources.device = device.text();
    return sources;
  }

 private:
  bool is_copied(const Buffer& buffer) const {
    return !launches_ && buffer.use != BufferUse::Scratch && buffer.alignment > byte_size(buffer.dtype);
  }
  static int scratch_alignment(const Buffer& buffer) { return std::max(buffer.alignment, 64); }
  bool is_kept(const Binding& binding) const {
    return binding.kind == Kind::Number &&
           (launches_ || options_.force_unknown || !numbers_.is_constant(binding.value));
  }

  std::string header() const {
    SourceWriter out;
    out.line("// The knobs of {} that are macros.\n#pragma once", options_.name);
    for (const auto& [name, value] : config_) {
      if (std::ranges::count(kernel_.declarations.passed_knobs, name) > 0) continue;
      out.line("#define {} {}", name, macro_text(value));
    }
    return out.text();
  }

  void include_sources(SourceWriter& out, std::vector<std::string> sources) const {
    out.line("#include \"{}_tiling_data.h\"", options_.name);
    const auto is_included = [&](const std::string& path) {
      return std::ranges::any_of(sources, [&](const std::string& source) {
        return source != path && kernel_.files.reaches(source, path);
      });
    };
    if (has_tiling_ && std::ranges::count(sources, spec_.tiling_header) == 0)
      sources.insert(sources.begin(), spec_.tiling_header);
    for (const std::string& source : sources) {
      if (!is_included(source)) out.line("#include \"{}{}\"", kUserFolder, source);
    }
  }

  void begin_unit(SourceWriter& out, std::vector<std::string> sources) const {
    out.line("#include \"{}\"", kWrapperHeader);
    include_sources(out, std::move(sources));
    out.write("");
    out.open("struct AutotuneCall");
    if (has_tiling_) out.line("::{} at_tiling;", spec_.tiling_struct);
    for (std::size_t i = 0; i < bindings_.size(); ++i) {
      if (is_kept(bindings_[i]))
        out.line("{} at_number{};", storage_type(bindings_[i].variable.type, launches_), i);
    }
    if (launches_) out.write("autotune_i64 at_sizes[7];");
    out.close("};");
    out.write(
        "static_assert(__is_trivially_copyable(AutotuneCall), \"the tiling struct must be plain data\");");
    out.line("{};\n", kRunHead);
  }

  void write_cuda_source(SourceWriter& out) const {
    out.write("// NVRTC refuses host functions, so they become device functions that nothing calls.");
    out.write("#undef __host__\n#define __host__");
    include_sources(out, {function_.source});
  }

  static std::string passed_number(const CType& type, const std::string& value) {
    if (type.element == "f16" || type.element == "bf16") return fmt::format("static_cast<float>({})", value);
    return fmt::format("autotune_wrapper::Number<{0}>{{static_cast<{0}>({1})}}", storage_type(type), value);
  }
  static std::string passed_tiling(const CType& type) {
    return type.form == CType::Form::Pointer && !type.is_reference ? "&at_call.at_tiling"
                                                                   : "at_call.at_tiling";
  }

  void write_fields(SourceWriter& out) {
    for (const Binding& field : kernel_.fields) {
      const std::string value = numbers_.print(field.value, field.variable.type, out);
      out.line("at_call.at_tiling.{0} = static_cast<decltype(at_call.at_tiling.{0})>({1});",
               field.variable.name, value);
    }
  }

  void write_host_call(SourceWriter& out) {
    std::vector<std::string> arguments;
    for (const Binding& binding : kernel_.host) {
      const CType& type = binding.variable.type;
      arguments.push_back(binding.kind == Kind::Tiling
                              ? passed_tiling(type)
                              : passed_number(type, numbers_.print(binding.value, type, out)));
    }
    const FunctionDeclaration& host = kernel_.declarations.host;
    const std::string call = fmt::format(
        "::{}({})", spec_.host->entry.empty() ? host.name : spec_.host->entry, fmt::join(arguments, ", "));
    if (host.result.is_tiling && host.result.form == CType::Form::Struct) {
      out.line("at_call.at_tiling = {};", call);
      // A function that was given no struct has not seen the knobs in it.
      if (std::ranges::count(kernel_.host, Kind::Tiling, &Binding::kind) == 0) write_fields(out);
    } else if (host.result.form == CType::Form::Number && !is_float(*dtype_of_element(host.result.element))) {
      out.line("if (static_cast<bool>({}) == {}) return AUTOTUNE_KERNEL_BAD_TILING;", call,
               host.result.element != "bool");
    } else {
      out.line("{};", call);
    }
  }

  void write_fill(SourceWriter& out) {
    out.open("static autotune_i32 autotune_fill(const autotune_i64* at_knobs, AutotuneCall& at_call)");
    write_fields(out);
    if (spec_.host) write_host_call(out);
    for (std::size_t i = 0; i < bindings_.size(); ++i) {
      if (!is_kept(bindings_[i])) continue;
      const std::string value =
          numbers_.print(bindings_[i].value, bindings_[i].variable.type, out, launches_);
      out.line("at_call.at_number{0} = static_cast<decltype(at_call.at_number{0})>({1});", i, value);
    }
    for (std::size_t i = 0; launches_ && i < 7; ++i) {
      const Expression& size = i < 3 ? spec_.grid[i] : i < 6 ? spec_.block[i - 3] : spec_.shared_bytes;
      const std::string value =
          kernel_.is_computed_field(size)
              ? "at_call.at_tiling." + size.text()
              : numbers_.print(size, {.spelling = "of a launch's size", .element = "i64"}, out);
      out.line("at_call.at_sizes[{}] = {};", i, value);
    }
    out.write("return AUTOTUNE_KERNEL_OK;");
    out.close("}\n");
  }

  void begin_run(SourceWriter& out, bool fills_itself) const {
    out.open(kRunHead);
    out.write("AutotuneCall at_call{};");
    out.write(fills_itself ? "autotune_fill(nullptr, at_call);"
                           : "__builtin_memcpy(&at_call, at_data, sizeof at_call);");
    for (std::size_t i = 0; i < kernel_.buffers.size(); ++i) {
      const Buffer& buffer = kernel_.buffers[i];
      const std::string room = fmt::format("autotune_wrapper::aligned_at(at_workspace, {}, {})", offsets_[i],
                                           scratch_alignment(buffer));
      if (buffer.use == BufferUse::Scratch) {
        out.line("void* at_tensor{} = {};", i, room);
      } else if (is_copied(buffer)) {
        out.line("void* at_tensor{} = autotune_wrapper::copy_in(at_args[{}], {}, {}, {});", i, buffer.slot,
                 room, buffer.bytes(), buffer.alignment);
      } else {
        out.line("void* at_tensor{} = at_args[{}];", i, buffer.slot);
      }
    }
  }

  void write_call(SourceWriter& out, bool fills_itself) {
    begin_run(out, fills_itself);
    std::vector<std::string> arguments;
    for (const Binding& binding : bindings_) {
      const CType& type = binding.variable.type;
      arguments.push_back(binding.kind == Kind::Buffer
                              ? fmt::format("autotune_wrapper::Pointer{{at_tensor{}}}", binding.buffer)
                          : binding.kind == Kind::Tiling ? passed_tiling(type)
                          : binding.kind == Kind::Context
                              ? "const_cast<AutotuneKernelContext*>(at_context)"
                              : passed_number(type, is_kept(binding)
                                                        ? fmt::format("at_call.at_number{}", arguments.size())
                                                        : numbers_.print(binding.value, type, out)));
    }
    out.line("::{}({});", function_.entry, fmt::join(arguments, ", "));
    for (std::size_t i = 0; i < kernel_.buffers.size(); ++i) {
      const Buffer& buffer = kernel_.buffers[i];
      if (is_copied(buffer) && buffer.is_output())
        out.line("autotune_wrapper::copy_out(at_args[{}], at_tensor{}, {});", buffer.slot, i, buffer.bytes());
    }
    out.write("return AUTOTUNE_KERNEL_OK;");
    out.close("}\n");
  }

  void write_launch(SourceWriter& out) const {
    begin_run(out, false);
    for (std::size_t i = 0; i < kernel_.buffers.size(); ++i) {
      const Buffer& buffer = kernel_.buffers[i];
      out.line("if (!autotune_wrapper::is_aligned(at_tensor{}, {})) return AUTOTUNE_KERNEL_MISALIGNED;", i,
               buffer.alignment);
      if (buffer.spec.variable.empty()) continue;
      out.line(
          "if (const int at_status = autotune_wrapper::set_variable(at_context, \"{}\", at_tensor{}, {})) "
          "return at_status;",
          buffer.spec.variable, i, buffer.bytes());
    }
    std::vector<std::string> addresses;
    addresses.reserve(bindings_.size());
    for (const Binding& binding : bindings_) {
      addresses.push_back(binding.kind == Kind::Buffer ? fmt::format("&at_tensor{}", binding.buffer)
                          : binding.kind == Kind::Tiling
                              ? "&at_call.at_tiling"
                              : fmt::format("&at_call.at_number{}", addresses.size()));
    }
    out.line("void* at_parameters[] = {{{}}};", fmt::join(addresses, ", "));
    out.write("return autotune_wrapper::launch(at_context, at_call.at_sizes, at_parameters);");
    out.close("}\n");
  }

  void write_descriptor(SourceWriter& out) const {
    out.open(
        "static autotune_i32 autotune_tiling(const autotune_i64*, const autotune_i64* at_knobs, void* "
        "at_data,\n"
        "                                    AutotuneKernelNeeds* at_needs)");
    out.write("AutotuneCall at_call{};");
    out.write("const autotune_i32 at_status = autotune_fill(at_knobs, at_call);");
    out.write("__builtin_memcpy(at_data, &at_call, sizeof at_call);");
    out.line("autotune_wrapper::set_needs(at_needs, {});", workspace_bytes_);
    out.write("return at_status;");
    out.close("}\n");
    std::string names;
    for (const tuner::Knob& knob : numbers_.free_knobs()) names += fmt::format("\"{}\", ", knob.name);
    out.line("static const char* const autotune_knob_names[] = {{{}nullptr}};", names);
    out.write(
        "extern \"C\" __attribute__((__visibility__(\"default\"))) const AutotuneKernelDescriptor "
        "autotune_kernel_v1 = {");
    out.line(
        "    AUTOTUNE_KERNEL_ABI_VERSION, sizeof(AutotuneCall), 0, {}, autotune_knob_names, autotune_tiling, "
        "nullptr, autotune_run}};",
        numbers_.free_knobs().size());
  }

  const BoundKernel& kernel_;
  const KernelSpec& spec_;
  const tuner::Config& config_;
  const codegen::GeneratorOptions& options_;
  NumberPrinter numbers_;
  const FunctionSpec& function_;
  const std::vector<Binding>& bindings_;
  bool launches_;  // on a GPU
  bool has_tiling_;
  std::vector<std::int64_t> offsets_;  // of each buffer's room in the workspace
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace

codegen::Sources write_wrapper(const BoundKernel& kernel, Role role, const tuner::Config& config,
                               codegen::TilingMode mode, const codegen::GeneratorOptions& options) {
  try {
    return WrapperWriter(kernel, role, config, mode, options).write();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
    throw Error(ErrorKind::WorkFailed, error.what());
  }
}

}  // namespace autotune::driver

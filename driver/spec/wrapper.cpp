#include "driver/spec/wrapper.h"

#include <fmt/format.h>

#include <algorithm>

#include "driver/spec/call_writer.h"
#include "driver/spec/launch_limits.h"
#include "driver/spec/support_headers.h"
#include "driver/toolchain/device_image.h"

namespace autotune::driver {
namespace {

constexpr std::string_view kRunHead =
    "AUTOTUNE_EXTERN autotune_i32 autotune_run(void* const* at_args, const void* at_data, void* "
    "at_workspace,\n"
    "    const void* at_packed, const AutotuneKernelContext* at_context)";

// What it writes is both C and C++, except for a launch.
class WrapperWriter {
 public:
  WrapperWriter(const BoundKernel& kernel, Role role, const tuner::Config& config, codegen::TilingMode mode,
                const codegen::GeneratorOptions& options)
      : kernel_(kernel),
        spec_(kernel.spec),
        config_(config),
        options_(options),
        numbers_(kernel, config, mode),
        calls_(kernel, role, config, numbers_, options.force_unknown),
        source_(function_of(spec_, role).source),
        has_tiling_(!spec_.tiling_struct.empty()) {}

  codegen::Sources write() {
    codegen::Sources sources{.tiling_header = header()};
    const bool has_host_source = spec_.host && !kernel_.files.reaches(source_, spec_.host->source);
    // A header is included twice only where the user's own build would do so too.
    const bool is_split = calls_.launches() || !has_tiling_ ||
                          (has_host_source && spec_.host->source != spec_.tiling_header &&
                           spec_.tiling_header != spec_.kernel.source);
    codegen::SourceWriter host, device;
    if (is_split)
      begin_unit(host, has_tiling_ ? std::vector{spec_.host ? spec_.host->source : spec_.tiling_header}
                                   : std::vector<std::string>());
    if (calls_.launches()) {
      write_device_source(device, sources);
    } else {
      begin_unit(device, !is_split && has_host_source ? std::vector{spec_.host->source, source_}
                                                      : std::vector{source_});
    }
    write_fill(is_split ? host : device);
    write_run(calls_.launches() ? host : device, !is_split && !spec_.host && numbers_.free_knobs().empty() &&
                                                     !options_.force_unknown && spec_.symbols.empty());
    write_descriptor(is_split ? host : device);
    sources.host = host.text();
    sources.device = device.text();
    for (const std::string& flag : knob_flags(spec_.options, kernel_.scope_with(config_))) {
      if (calls_.launches()) sources.device_flags.push_back(flag);
      if (!spec_.launches() || flag.starts_with("-D")) sources.host_flags.push_back(flag);
    }
    return sources;
  }

 private:
  std::string header() const {
    codegen::SourceWriter out;
    out.line("// The knobs of {} that are macros.\n#pragma once", options_.name);
    for (const auto& [name, value] : config_) {
      if (kernel_.declarations.is_macro(name)) out.line("#define {} {}", name, macro_text(value));
    }
    if (calls_.launches()) {
      for (const auto& [name, value] : launch_macros(kernel_, config_))
        out.line("#define {} {}", name, value);
    }
    return out.text();
  }

  void include_sources(codegen::SourceWriter& out, std::vector<std::string> sources) const {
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

  bool is_c() const { return !calls_.launches() && calls_.calls()[0].is_c; }

  std::string tiling_type() const {
    if (!is_c()) return "::" + spec_.tiling_struct;
    const std::vector<const Binding*> bindings = all_bindings(kernel_.steps);
    return (*std::ranges::find(bindings, Binding::Kind::Tiling, &Binding::kind))
        ->variable.type.record_spelling;
  }

  void begin_unit(codegen::SourceWriter& out, std::vector<std::string> sources) const {
    out.line("#include \"{}\"", kWrapperHeader);
    include_sources(out, std::move(sources));
    out.write("\n#ifndef AUTOTUNE_CALL\n#define AUTOTUNE_CALL");
    out.open("typedef struct AutotuneCall");
    if (has_tiling_) out.line("{} at_tiling;", tiling_type());
    calls_.declare(out);
    out.close("} AutotuneCall;\n#endif");
    if (!is_c())
      out.write(
          "static_assert(__is_trivially_copyable(AutotuneCall), \"the tiling struct must be plain data\");");
    out.line("{};\n", kRunHead);
  }

  void write_device_source(codegen::SourceWriter& out, codegen::Sources& sources) const {
    if (spec_.is_cuda()) {
      out.write("// NVRTC refuses host functions, so they become device functions that nothing calls.");
      out.write("#undef __host__\n#define __host__");
    }
    include_sources(out, {source_});
    for (StepSpec step : spec_.steps) {
      step.entry = entry_for(step.entry, config_);
      sources.device_flags.push_back(std::string(kEntryFlag) + step.entry);
      if (spec_.is_cuda()) sources.kernels.push_back(describe_launch(kernel_, step, numbers_));
      const auto is_known = [&](const Expression& size) {
        return !kernel_.is_computed_field(size) && numbers_.is_constant(size);
      };
      if (spec_.is_cuda() || !std::ranges::all_of(step.block, is_known)) continue;
      sources.device_flags.push_back(fmt::format("{}{}-{}-{}", kBlockFlag, numbers_.whole(step.block[0]),
                                                 numbers_.whole(step.block[1]),
                                                 numbers_.whole(step.block[2])));
    }
  }

  void write_fields(codegen::SourceWriter& out) {
    for (const Binding& field : kernel_.fields) {
      const std::string value = numbers_.print(field.value, field.variable.type, out);
      out.line("at_call->at_tiling.{0} = (__typeof__(at_call->at_tiling.{0}))({1});", field.variable.name,
               value);
    }
  }

  void write_host_call(codegen::SourceWriter& out) {
    std::vector<std::string> arguments;
    arguments.reserve(kernel_.host.size());
    for (const Binding& binding : kernel_.host) arguments.push_back(calls_.argument(binding, out));
    const FunctionDeclaration& host = kernel_.declarations.host;
    const std::string call =
        fmt::format("{}{}({})", is_c() ? "" : "::", spec_.host->entry.empty() ? host.name : spec_.host->entry,
                    fmt::join(arguments, ", "));
    if (host.result.is_tiling && host.result.form == CType::Form::Struct) {
      out.line("at_call->at_tiling = {};", call);
      // A function that was given no struct has not seen the knobs in it.
      if (std::ranges::count(kernel_.host, Binding::Kind::Tiling, &Binding::kind) == 0) write_fields(out);
    } else if (host.result.form == CType::Form::Number && !is_float(*dtype_of_element(host.result.element))) {
      out.line("if ({}(long long){}) return AUTOTUNE_KERNEL_BAD_TILING;",
               host.result.element == "bool" ? "!" : "", call);
    } else {
      out.line("{};", call);
    }
  }

  void write_fill(codegen::SourceWriter& out) {
    out.open(
        "static autotune_i32 autotune_fill(const autotune_i64* at_symbols, const autotune_i64* at_knobs,\n"
        "                                  AutotuneCall* at_call)");
    write_fields(out);
    if (spec_.host) write_host_call(out);
    calls_.fill(out);
    out.write("return AUTOTUNE_KERNEL_OK;");
    out.close("}\n");
  }

  // Where it fills its own struct, the compiler sees the fields as constants.
  void write_run(codegen::SourceWriter& out, bool fills_itself) {
    out.open(kRunHead);
    out.write("AutotuneCall at_filled = {}, *const at_call = &at_filled;");
    out.write(fills_itself ? "autotune_fill(0, 0, at_call);"
                           : "__builtin_memcpy(at_call, at_data, sizeof at_filled);");
    calls_.run(out);
    out.close("}\n");
  }

  void write_descriptor(codegen::SourceWriter& out) const {
    out.open(
        "static autotune_i32 autotune_tiling(const autotune_i64* at_symbols, const autotune_i64* at_knobs,\n"
        "                                    void* at_data, AutotuneKernelNeeds* at_needs)");
    out.write("AutotuneCall at_call = {};");
    out.write("const autotune_i32 at_status = autotune_fill(at_symbols, at_knobs, &at_call);");
    out.write("__builtin_memcpy(at_data, &at_call, sizeof at_call);");
    out.write("at_set_needs(at_needs, at_call.at_workspace_bytes);");
    out.write("return at_status;");
    out.close("}\n");
    std::string names;
    for (const tuner::Knob& knob : numbers_.free_knobs()) names += fmt::format("\"{}\", ", knob.name);
    out.line("static const char* const autotune_knob_names[] = {{{}0}};", names);
    out.write("AUTOTUNE_EXTERN __attribute__((__visibility__(\"default\")))");
    out.write("const AutotuneKernelDescriptor autotune_kernel_v1 = {");
    out.line(
        "    AUTOTUNE_KERNEL_ABI_VERSION, sizeof(AutotuneCall), {}, {}, autotune_knob_names, "
        "autotune_tiling, 0, "
        "autotune_run}};",
        spec_.symbols.size(), numbers_.free_knobs().size());
  }

  const BoundKernel& kernel_;
  const KernelSpec& spec_;
  const tuner::Config& config_;
  const codegen::GeneratorOptions& options_;
  NumberPrinter numbers_;
  CallWriter calls_;
  const std::string& source_;
  bool has_tiling_;
};

}  // namespace

const FunctionSpec& function_of(const KernelSpec& spec, Role role) {
  return role == Role::Kernel ? spec.kernel : role == Role::Reference ? *spec.reference : *spec.verifier;
}

std::map<std::string, std::int64_t> launch_macros(const BoundKernel& kernel, const tuner::Config& config) {
  std::map<std::string, std::int64_t> macros;
  if (!kernel.spec.launches() || std::ranges::count(kernel.spec.options, "-Dkernel_tuner=1") == 0)
    return macros;
  const StepSpec& step = kernel.spec.steps.front();
  for (std::size_t i = 0; i < 6; ++i) {
    const std::string name = fmt::format("{}_size_{}", i < 3 ? "grid" : "block", "xyz"[i % 3]);
    const Expression& size = i < 3 ? step.grid[i] : step.block[i - 3];
    const auto uses_it = [&](const auto& file) { return scan_source(file.second).uses.contains(name); };
    if (!kernel.is_knob(name) && !kernel.is_open(size) && std::ranges::any_of(kernel.files.texts, uses_it))
      macros[name] = python::as_whole(size.evaluate(kernel.scope_with(config)));
  }
  return macros;
}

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

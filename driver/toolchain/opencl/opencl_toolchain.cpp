#include "driver/toolchain/opencl/opencl_toolchain.h"

#include <fmt/format.h>

#include <filesystem>

#include "driver/core/folders.h"
#include "driver/toolchain/device_image.h"
#include "runtime/device/opencl/opencl.h"
#include "runtime/system/cpu.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

class OpenClToolchain final : public Toolchain {
 public:
  OpenClToolchain()
      : Toolchain({.kernel_suffix = "cl",
                   .device_compiler = "opencl",
                   .device_part_suffix = "bin",
                   .has_floor = false}) {}

  void require_runnable() const override {}  // no target is made without its device

  std::unique_ptr<codegen::Generator> generator(const codegen::Graph& /*graph*/,
                                                codegen::GeneratorOptions /*options*/) const override {
    bad_input("the target opencl is for a spec of an OpenCL kernel: graphs are built for cpu or cuda");
  }

  FloorSources floor(const FloorWork& /*work*/) const override { internal_error("OpenCL has no floor"); }

  Flags device_flags(const Flags& includes, const Flags& own, const Flags& options) const override {
    Flags flags = includes;
    for (const Flags* more : {&own, &options}) flags.insert(flags.end(), more->begin(), more->end());
    return flags;
  }
};

// A driver takes its options as one line, and drivers differ in how they read quotes. So macros go before the
// source, and folders are named from the source's own.
struct ProgramText {
  std::string source;
  std::string options = "-I.";
  std::vector<std::string> entries, blocks;
};

ProgramText program_text(const CompileUnit& unit, const std::filesystem::path& folder) {
  ProgramText text;
  for (const std::string& flag : unit.flags) {
    if (flag.starts_with(kEntryFlag)) {
      text.entries.push_back(flag.substr(kEntryFlag.size()));
    } else if (flag.starts_with(kBlockFlag)) {
      text.blocks.push_back(flag.substr(kBlockFlag.size()) + "-goffs0-smallgrid");
    } else if (flag.starts_with("-D")) {
      const std::size_t equals = flag.find('=');
      text.source += fmt::format("#define {} {}\n", flag.substr(2, equals - 2),
                                 equals == std::string::npos ? "1" : flag.substr(equals + 1));
    } else if (flag.starts_with("-U")) {
      text.source += fmt::format("#undef {}\n", flag.substr(2));
    } else if (flag.starts_with("-include")) {
      text.source += fmt::format("#include \"{}\"\n", flag.substr(std::string_view("-include").size()));
    } else if (flag.starts_with("-I")) {
      text.options += " -I" + std::filesystem::path(flag.substr(2)).lexically_proximate(folder).string();
    } else {
      text.options += " " + flag;
    }
  }
  text.source += try_read_file(unit.source).value_or("#error unreadable");
  return text;
}

CompileResult build_opencl_program(const CompileJob& job) {
  const CompileUnit& unit = job.units.at(0);
  const std::filesystem::path folder = std::filesystem::path(unit.source).parent_path();
  std::filesystem::current_path(folder);
  const ProgramText text = program_text(unit, folder);
  // PoCL would otherwise compile for the block at the first launch, on one core, and in every process.
  setenv("POCL_BINARY_SPECIALIZE_WG", fmt::format("{}", fmt::join(text.blocks, ",")).c_str(), 1);
  const opencl::Platform& cl = opencl::platform();
  const char* source = text.source.c_str();
  const std::unique_ptr<_cl_program, decltype(cl.clReleaseProgram)> program(
      cl.clCreateProgramWithSource(cl.context, 1, &source, nullptr, nullptr), cl.clReleaseProgram);
  std::size_t bytes = 0;
  if (const cl_int status =
          cl.clBuildProgram(program.get(), 1, &cl.device, text.options.c_str(), nullptr, nullptr)) {
    cl.clGetProgramBuildInfo(program.get(), cl.device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &bytes);
    std::string log(bytes, '\0');
    cl.clGetProgramBuildInfo(program.get(), cl.device, CL_PROGRAM_BUILD_LOG, bytes, log.data(), nullptr);
    return {false, bytes > 1 ? log.substr(0, log.find('\0')) : fmt::format("OpenCL's error {}", status)};
  }
  cl.clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, nullptr);
  std::string binary(bytes, '\0');
  char* place = binary.data();
  if (bytes == 0 || cl.clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof place,
                                        static_cast<void*>(&place), nullptr) != CL_SUCCESS)
    return {false, "OpenCL made no binary"};
  write_build_file(unit.object, image_source(0, binary, "", text.entries));
  if (!job.library.empty()) write_build_file(job.library, binary);
  return {true};
}

Target parse_opencl_target(const std::string& name) {
  if (name != "opencl") refuse_target(name);
  return {
      name, name, host_cpu().architecture, {}, opencl::platform().model, std::make_shared<OpenClToolchain>()};
}

std::vector<Diagnosis> diagnose_opencl() {
  try {
    return {{"opencl", true, opencl::platform().model}};
  } catch (const Error& error) {
    return {{"opencl", false, error.what(),
             "only OpenCL kernels need it; Debian's pocl-opencl-icd runs them on a CPU", false}};
  }
}

}  // namespace

const TargetKind kOpenClTargets = {
    "opencl", "OpenCL", "opencl", parse_opencl_target, diagnose_opencl, build_opencl_program};

}  // namespace autotune::driver

// A test double of NVRTC. It compiles a CUDA source for the CPU, into a library under $FAKE_CUDA_FOLDER. The
// "CUBIN" and the "PTX" each start with a line that names their kind, architecture, version and library.
//
//   FAKE_NVRTC_SPILLS   a source that contains this text reports spills
//   FAKE_NVRTC_MINOR    the version is 13 and this; 0 unless set
//   FAKE_CUDA_WATCH     if set, the kernels report their loads and stores, as watch.h describes
#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "runtime/base/hash.h"
#include "runtime/system/files.h"

namespace {

constexpr int kArchitectures[] = {75, 80, 86, 90, 100};
constexpr int kCompilationFailed = 6;

struct Program {
  std::string source, log, cubin, ptx;
  std::string entry;  // of a hand-written kernel
};

bool holds_text_of(const std::string& source, const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr && source.find(text) != std::string::npos;
}

std::string own_folder() {
  Dl_info where;
  dladdr(kArchitectures, &where);
  return std::filesystem::path(where.dli_fname).parent_path();
}

int minor_version() {
  const char* text = std::getenv("FAKE_NVRTC_MINOR");
  return text != nullptr ? std::stoi(text) : 0;
}

std::string export_entry(const std::string& symbol, const std::string& kernel, const std::string& threads) {
  return fmt::format("\nextern \"C\" const emulator::Entry {0}_entry = emulator::entry_of<{1}>({1}, {2});\n",
                     symbol, kernel, threads);
}

// An entry for each kernel, and the report that the assembler would give.
std::string entries_for(Program& program) {
  const std::string& source = program.source;
  std::string entries;
  for (std::size_t at = 0; (at = source.find("AT_KERNEL(", at)) != std::string::npos;) {
    const std::size_t open = source.find('(', at), close = source.find(')', at);
    at = source.find('(', close);
    const std::string name = source.substr(close + 2, at - close - 2);
    entries += export_entry(name, name, source.substr(open + 1, close - open - 1));
    program.log += fmt::format(
        "ptxas info    : Compiling entry function '{0}' for 'sm_90'\nptxas info    : Function properties for "
        "{0}\n"
        "    0 bytes stack frame, {1} bytes spill stores, {1} bytes spill loads\nptxas info    : Used 32 "
        "registers\n",
        name, holds_text_of(source, "FAKE_NVRTC_SPILLS") ? 4000 : 0);
  }
  return entries;
}

// $FAKE_NVRTC_VARIABLE names a __constant__ variable of the kernel's.
std::string exports_for(const std::string& entry) {
  std::string text = export_entry("lowered", entry, "1024");
  if (const char* name = std::getenv("FAKE_NVRTC_VARIABLE"))
    text += fmt::format("extern \"C\" const emulator::Variable {0}_variable = {{&{0}, sizeof {0}}};\n", name);
  return text;
}

int copy_out(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return 0;
}

int size_out(const std::string& text, std::size_t* size) {
  *size = text.size() + 1;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = minor_version();
  return 0;
}
int nvrtcGetNumSupportedArchs(int* count) {
  *count = std::size(kArchitectures);
  return 0;
}
int nvrtcGetSupportedArchs(int* list) {
  std::memcpy(list, kArchitectures, sizeof kArchitectures);
  return 0;
}
int nvrtcCreateProgram(Program** program, const char* source, const char*, int, const char* const*,
                       const char* const*) {
  *program = new Program{source};
  return 0;
}
int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int nvrtcAddNameExpression(Program* program, const char* name) {
  program->entry = name;
  return 0;
}
int nvrtcGetLoweredName(Program*, const char*, const char** symbol) {
  *symbol = "lowered";
  return 0;
}

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  std::string includes, architecture;
  std::string contraction = "fast";  // as NVRTC's own default
  for (const std::string& option : std::vector<std::string>(options, options + count)) {
    if (option.starts_with("-I") || option.starts_with("-D")) includes += fmt::format(" '{}'", option);
    if (option.starts_with("--gpu-architecture=sm_")) architecture = option.substr(option.find('_') + 1);
    if (option == "--fmad=false") contraction = "off";
  }
  // The compiler's hooks for ThreadSanitizer call watch.cpp.
  if (std::getenv("FAKE_CUDA_WATCH") != nullptr)
    includes += " -fsanitize=thread -l:libcuda.so.1 -L'" + own_folder() + "'";
  std::string source = "#include \"autotune/cuda/hardware.h\"\n";
  if (program->entry.empty()) {
    source += program->source + entries_for(*program);
  } else {
    source += "#include \"cuda_language.h\"\n" + program->source + exports_for(program->entry);
  }
  const std::string stem = fmt::format("{}/{}-{}", std::getenv("FAKE_CUDA_FOLDER"),
                                       autotune::hash_text(source + includes), getpid());
  if (std::FILE* file = std::fopen((stem + ".cpp").c_str(), "w")) {
    std::fputs(source.c_str(), file);
    std::fclose(file);
  }
  const char* level = std::getenv("FAKE_NVRTC_OPTIMISE");
  const std::string command = fmt::format(
      "'{0}' -std=c++17 -O{4} -ffp-contract={5} -fno-strict-aliasing -fno-exceptions -nostdinc -nostdlib -w "
      "-fPIC -shared "
      "'{3}.cpp' -I'{1}'{2} -o '{3}.so' -lm -lc 2> '{3}.log'",
      EMULATOR_COMPILER, EMULATOR_FOLDER, includes, stem, level ? level : "0", contraction);
  if (std::system(command.c_str()) != 0) {  // NOLINT(cert-env33-c)
    program->log = autotune::try_read_file(stem + ".log").value_or("the compiler did not start");
    return kCompilationFailed;
  }
  const std::string line = fmt::format("{} {} {}.so\n", architecture, 13000 + 10 * minor_version(), stem);
  program->cubin = "cubin " + line;
  program->ptx = fmt::format("ptx {}// Cuda compilation tools, release 13.{}, V13\n.target sm_{}\n", line,
                             minor_version(), architecture);
  return 0;
}

int nvrtcGetProgramLogSize(Program* program, std::size_t* size) { return size_out(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* to) { return copy_out(program->log, to); }
int nvrtcGetCUBINSize(Program* program, std::size_t* size) { return size_out(program->cubin, size); }
int nvrtcGetCUBIN(Program* program, char* to) { return copy_out(program->cubin, to); }
int nvrtcGetPTXSize(Program* program, std::size_t* size) { return size_out(program->ptx, size); }
int nvrtcGetPTX(Program* program, char* to) { return copy_out(program->ptx, to); }
}
// NOLINTEND(readability-identifier-naming)

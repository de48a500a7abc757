// The worker that links no LLVM. It runs candidates, or drives a compiler of the system's.
#include <optional>
#include <string_view>

#include "driver/cuda/nvrtc.h"
#include "driver/process/message.h"
#include "driver/process/serve.h"
#include "driver/workers/cuda_runner.h"
#include "driver/workers/runner.h"
#include "driver/workers/system_compiler.h"

int main(int argc, char** argv) {
  using namespace autotune::driver;
  const std::string role = argc > 1 ? argv[1] : "";
  const std::string scratch_folder = argc > 2 ? argv[2] : "";

  if (role.starts_with("compile=")) {
    const std::string compiler = role.substr(role.find('=') + 1);
    serve(scratch_folder, [&](std::string_view request) {
      const auto job = decode<CompileJob>(request);
      return encode(compiler == kNvrtcProgram ? run_nvrtc(job) : run_system_compiler(compiler, job));
    });
  }
  std::optional<Runner> runner;
  std::optional<CudaRunner> cuda_runner;
  serve(scratch_folder, [&](std::string_view request) -> std::string {
    if (runner) return encode(runner->answer(decode<RunRequest>(request)));
    if (cuda_runner) return encode(cuda_runner->answer(decode<RunRequest>(request)));
    try {
      if (auto setup = decode<RunSetup>(request); setup.on_gpu) {
        cuda_runner.emplace(std::move(setup));
      } else {
        runner.emplace(std::move(setup));
      }
      return "";
    } catch (const std::exception& error) {
      return error.what();
    }
  });
}

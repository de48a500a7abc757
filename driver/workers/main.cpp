// The worker that links no LLVM. It runs candidates, or drives a compiler of the system's or of a device's.
#include <cstdlib>

#include "driver/core/message.h"
#include "driver/core/serve.h"
#include "driver/toolchain/target.h"
#include "driver/workers/runner.h"
#include "driver/workers/system_compiler.h"

int main(int argc, char** argv) {
  using namespace autotune::driver;
  const std::string role = argc > 1 ? argv[1] : "";
  const std::string scratch_folder = argc > 2 ? argv[2] : "";
  unsetenv("AUTOTUNE_PROFILE_DIR");  // the parent's profile has a track for each worker

  // PoCL would leave every candidate in the user's cache.
  if (!scratch_folder.empty()) setenv("POCL_CACHE_DIR", (scratch_folder + "/pocl").c_str(), 0);
  if (role.starts_with("compile=")) {
    const std::string compiler = role.substr(role.find('=') + 1);
    serve(scratch_folder, [&](std::string_view request) {
      const auto job = decode<CompileJob>(request);
      const bool is_path = compiler.find('/') != std::string::npos;
      return encode(is_path ? run_system_compiler(compiler, job)
                            : target_kind(compiler).compile_device_code(job));
    });
  }
  serve_runs(scratch_folder,
             {{"cpu", make_host_runner}, {"opencl", make_host_runner}, {"cuda", make_cuda_runner}});
}

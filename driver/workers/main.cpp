// The worker that links no LLVM. It runs candidates, or drives a compiler of the system's.
#include <optional>
#include <string_view>

#include "driver/process/message.h"
#include "driver/process/serve.h"
#include "driver/workers/runner.h"
#include "driver/workers/system_compiler.h"

int main(int argc, char** argv) {
  using namespace autotune::driver;
  const std::string role = argc > 1 ? argv[1] : "";
  const std::string scratch_folder = argc > 2 ? argv[2] : "";

  if (role.starts_with("compile=")) {
    const std::string compiler = role.substr(role.find('=') + 1);
    serve(scratch_folder, [&](std::string_view request) {
      return encode(run_system_compiler(compiler, decode<CompileJob>(request)));
    });
  }
  std::optional<Runner> runner;
  serve(scratch_folder, [&](std::string_view request) -> std::string {
    if (runner) return encode(runner->answer(decode<RunRequest>(request)));
    try {
      runner.emplace(decode<RunSetup>(request));
      return "";
    } catch (const std::exception& error) {
      return error.what();
    }
  });
}

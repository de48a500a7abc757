#include "driver/workers/runner.h"

#include "driver/core/message.h"
#include "driver/core/serve.h"

namespace autotune::driver {

void serve_runs(const std::string& scratch_folder, const RunnerMakers& makers) {
  std::unique_ptr<Runner> runner;
  serve(scratch_folder, [&](std::string_view request) -> std::string {
    try {
      if (runner) return encode(runner->answer(decode<RunRequest>(request)));
      const auto setup = decode<RunSetup>(request);
      runner = makers.at(setup.device)(setup);
      return "";
    } catch (const std::exception& error) {
      return runner ? encode(RunReply{tuner::Status::Crash, error.what()}) : error.what();
    }
  });
}

}  // namespace autotune::driver

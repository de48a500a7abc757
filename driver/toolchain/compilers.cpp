#include "driver/toolchain/compilers.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "codegen/emit/embedded_headers.h"
#include "driver/core/folders.h"
#include "driver/core/message.h"
#include "runtime/system/cpu.h"
#include "runtime/system/environment.h"
#include "tuner/space/machine_failure.h"

namespace autotune::driver {
namespace {

// Each takes some tens of megabytes, and a search must stay within a few hundred.
constexpr int kMaxCompileWorkers = 6;
constexpr double kCompileTimeoutSeconds = 300;

CompilerInfo system_compiler_named(const std::string& name) {
  const std::string path = name.find('/') != std::string::npos ? name : find_on_path(name).value_or("");
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return {false, path, fmt::format("{} ({} bytes, modified at {})", path, status.st_size, status.st_mtime)};
}

}  // namespace

CompilerInfo find_compiler() {
  if (const std::string name = environment_path("AUTOTUNE_CXX"); !name.empty()) {
    return system_compiler_named(name);
  }
  // A build that was copied to a machine with no LLVM has the worker, but cannot start it.
  const std::optional<std::string> worker = find_worker(kClangWorkerProgram);
  const bool holds_llvm = std::string_view(AUTOTUNE_CLANG_LIBRARY).empty();
  if (worker && (holds_llvm || access(AUTOTUNE_CLANG_LIBRARY, R_OK) == 0))
    return {true, *worker, "Clang " AUTOTUNE_LLVM_VERSION};
  // Generated CPU kernels use Clang's vector types, so any Clang is better than the default compiler.
  for (const char* name : {"clang++-19", "clang++"}) {
    if (find_on_path(name)) return system_compiler_named(name);
  }
  return system_compiler_named("c++");
}

std::string write_embedded_headers(const std::string& folder) {
  for (const codegen::EmbeddedHeader& header : codegen::embedded_headers())
    write_build_file(fmt::format("{}/include/{}", folder, header.path), header.text);
  return folder + "/include";
}

int CompilerPool::width() { return std::min(usable_cores(), kMaxCompileWorkers); }

CompilerPool::CompilerPool(const CompilerInfo& compiler, const std::string& scratch_folder) {
  if (compiler.program.empty()) {
    fail(ErrorKind::Unavailable,
         "no compiler: it takes {}, or `c++` on PATH, or a valid AUTOTUNE_CXX; `autotune doctor` says more",
         kClangWorkerProgram);
  }
  const Worker::Command command{compiler.built_in ? compiler.program : require_worker(kWorkerProgram),
                                "compile=" + compiler.program, scratch_folder};
  workers_.resize(width());
  for (auto& worker : workers_) worker = std::make_unique<Worker>(command);
  workers_.front()->start();
}

std::vector<CompileResult> CompilerPool::compile(std::span<const CompileJob> jobs,
                                                 const Cancelled& cancelled) {
  std::vector<CompileResult> results = compile_once(jobs, cancelled);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    // Alone, since the others may be what used up the memory.
    for (int attempt = 1; attempt < tuner::kAttemptsOnFailingMachine && !results[i].ok &&
                          tuner::is_machines_failure({tuner::Status::Compile, results[i].diagnostics});
         ++attempt)
      results[i] = compile_once(jobs.subspan(i, 1), cancelled).front();
  }
  return results;
}

std::vector<CompileResult> CompilerPool::compile_once(std::span<const CompileJob> jobs,
                                                      const Cancelled& cancelled) {
  std::vector<CompileResult> results(jobs.size());
  std::map<Worker*, std::size_t> job_of;
  std::vector<Worker*> busy;
  std::size_t next = 0;
  while (next < jobs.size() || !busy.empty()) {
    for (const auto& worker : workers_) {
      if (next == jobs.size() || std::ranges::count(busy, worker.get()) > 0) continue;
      worker->send(encode(jobs[next]), kCompileTimeoutSeconds);
      job_of[busy.emplace_back(worker.get())] = next++;
    }
    const auto [worker, reply] = Worker::wait_for_any(busy, cancelled);
    std::erase(busy, worker);
    if (reply.exit_code == 127)
      fail(ErrorKind::Unavailable, "the compile worker does not start: {}", reply.printed);
    results[job_of[worker]] = reply.kind == WorkerReply::Kind::Answered
                                  ? decode<CompileResult>(reply.bytes)
                                  : CompileResult{false, "the compiler failed: " + reply.failure()};
  }
  return results;
}

}  // namespace autotune::driver

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/jobs/run.h"
#include "driver/measure/meters.h"
#include "driver/toolchain/target.h"
#include "runtime/base/error.h"
#include "runtime/system/cpu.h"
#include "runtime/system/thread_pool.h"
#include "tuner/log/log.h"

namespace autotune::cli {
namespace {

using driver::Diagnosis;

Diagnosis examine_compiler() {
  const driver::CompilerInfo compiler = driver::find_compiler();
  const char* remedy =
      "install libclang-19-dev libclang-cpp19-dev llvm-19-dev liblld-19-dev, and build autotune again";
  if (compiler.program.empty()) return {"clang", false, "no Clang worker, and no c++ on PATH", remedy};
  if (!compiler.built_in)
    return {"clang", false, "not in use; compiling with " + compiler.program, remedy, false};
  return {"clang", true, fmt::format("{}, in {}", compiler.identity, compiler.program)};
}

Diagnosis examine_pipeline(driver::Settings settings) {
  try {
    const driver::ScratchFolder empty_store;
    settings.store = empty_store.path();
    const auto op = driver::parse_op(R"({"inputs": [{"name": "x", "dtype": "u8", "shape": [1]}],
        "nodes": [{"name": "y", "op": "add", "args": ["x", "x"]}], "outputs": ["y"]})",
                                     "doctor");
    const driver::RunResult result = driver::run(*op, settings, {{"x", {DType::U8, {1}, {std::byte{21}}}}});
    if (result.outputs.front().tensor.bytes.front() != std::byte{42})
      fail(ErrorKind::Internal, "a test kernel is wrong");
    return {"workers", true, "compiled and ran a test kernel"};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Interrupted || error.kind() == ErrorKind::BadInput) throw;
    return {"workers", false, error.what(),
            "they must be installed, and $TMPDIR must allow writing and executing"};
  }
}

Diagnosis examine_threads() {
  const char* path = thread_runtime_path();
  if (path == nullptr)
    return {"threads", false, "no OpenMP runtime, so kernels use one thread", "install libgomp1", false};
  return {"threads", true, path};
}

Diagnosis examine_counters() {
  if (driver::Meters().has("cycles"))
    return {"counters", true, "cycles, instructions and misses are logged for specs"};
  return {"counters", false, "perf_event_open gives no hardware counters, so none are logged",
          "it takes kernel.perf_event_paranoid of 2 or less, and a machine that does not hide them", false};
}

Diagnosis examine_energy() {
  const bool of_cpu = driver::Meters().has("energy"),
             of_gpu = driver::Meters(driver::Meters::Of::Gpu).has("energy");
  if (of_cpu || of_gpu)
    return {"energy", true,
            fmt::format("RAPL {}, NVML {}", of_cpu ? "counts it" : "is absent",
                        of_gpu ? "counts it" : "is absent")};
  return {"energy", false, "neither RAPL nor NVML counts it, so none is logged",
          "it takes readable /sys/class/powercap/intel-rapl:*/energy_uj, or one NVIDIA GPU", false};
}

Diagnosis examine_store(const std::string& root) {
  const char* remedy = "give --store DIR, or set AUTOTUNE_HOME, to a folder that can be written";
  try {
    const Store store(root);
    if (store.is_bundle())
      return {"store", true,
              fmt::format("{}: a read-only bundle of {} ops", store.root(), store.op_ids().size())};
    std::string existing = store.root();
    struct stat status{};
    while (stat(existing.c_str(), &status) != 0 && existing.size() > 1)
      existing.resize(std::max<std::size_t>(existing.rfind('/'), 1));
    if (!S_ISDIR(status.st_mode) || access(existing.c_str(), W_OK | X_OK) != 0) {
      return {"store", false, store.root() + " cannot be written", remedy};
    }
    if (existing != store.root()) return {"store", true, store.root() + ": will be made by the first search"};
    const tuner::Log log(store.database_path(), tuner::Log::Access::Read);
    log.check();
    const std::size_t searches = log.subjects().size();
    return {"store", true,
            fmt::format("{}: {} ops committed, {} searches logged", store.root(), store.op_ids().size(),
                        searches)};
  } catch (const Error& error) {
    return {"store", false, error.what(), remedy};
  }
}

// What decides whether two machines would commit the same builds.
nlohmann::ordered_json describe_hardware(bool has_gpu) {
  nlohmann::ordered_json hardware = {{"cpu", host_cpu().model},
                                     {"features", host_cpu().features},
                                     {"cores", usable_cores()},
                                     {"gpu", nullptr}};
  if (has_gpu) hardware["gpu"] = driver::parse_target("cuda").model;
  return hardware;
}

int examine(const Arguments& arguments) {
  const driver::Settings settings = settings_from(arguments);
  std::vector<Diagnosis> findings;
  for (const driver::TargetKind* kind : driver::target_kinds())
    std::ranges::move(kind->diagnose(), std::back_inserter(findings));
  findings.insert(findings.end(), {examine_compiler(), examine_pipeline(settings), examine_threads(),
                                   examine_counters(), examine_energy(), examine_store(settings.store)});
  bool usable = true;
  nlohmann::ordered_json report;
  std::vector<std::vector<std::string>> rows;
  for (const Diagnosis& finding : findings) {
    usable &= finding.ok || !finding.required;
    report[finding.topic] = {{"ok", finding.ok}, {"detail", finding.detail}};
    rows.push_back({finding.topic,
                    finding.ok         ? "ok"
                    : finding.required ? "FAILED"
                                       : "absent",
                    finding.detail});
    if (finding.ok) continue;
    report[finding.topic]["remedy"] = finding.remedy;
    rows.push_back({"", "", finding.remedy});
  }
  report["hardware"] = describe_hardware(report["gpu"]["ok"]);
  report["ok"] = usable;
  report["version"] = AUTOTUNE_VERSION;
  arguments.flag("json") ? print_json(report) : print_table(rows, "lll");
  return usable ? 0 : 3;
}

}  // namespace

Command doctor_command() {
  return {"doctor", "Say what was found on this machine, and how to mend what was not",      "",     0,
          0,        {{"target", "TARGET", "build and run the test kernel for this target"}}, examine};
}

}  // namespace autotune::cli

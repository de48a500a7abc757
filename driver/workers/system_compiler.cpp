#include "driver/workers/system_compiler.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

namespace autotune::driver {
namespace {

bool run_and_capture(std::vector<std::string> command, std::string& output) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  char chunk[4096];
  for (ssize_t count = 0; (count = read(ends[0], chunk, sizeof chunk)) > 0;) output.append(chunk, count);
  close(ends[0]);
  if (error != 0) output += command[0] + ": " + std::strerror(error);
  int status = 0;
  if (error != 0 || waitpid(pid, &status, 0) != pid) return false;
  if (WIFSIGNALED(status)) {
    output.insert(0, command[0] + ": killed by signal " + std::to_string(WTERMSIG(status)) + " (" +
                         strsignal(WTERMSIG(status)) + ")\n");
  }
  return status == 0;
}

}  // namespace

CompileResult run_system_compiler(const std::string& program, const CompileJob& job) {
  if (job.has_all_headers) forget_header_variables();
  CompileResult result;
  std::vector<std::string> link = {program, "-shared", "-Wl,--as-needed", "-o", job.library};
  // The system's own linker knows only its architecture.
  if (!job.foreign_triple.empty())
    link.insert(link.end(), {"--target=" + job.foreign_triple, "-fuse-ld=lld"});
  if (!job.is_part) link.emplace_back("-Wl,-z,defs");
  if (job.link_cxx_library) link.emplace_back("-Wl,--gc-sections");
  for (const CompileUnit& unit : job.units) {
    std::vector<std::string> compile = {program, "-pipe"};
    compile.insert(compile.end(), unit.flags.begin(), unit.flags.end());
    compile.insert(compile.end(), {"-c", unit.source, "-o", unit.object});
    if (!run_and_capture(compile, result.diagnostics)) return result;
    link.push_back(unit.object);
  }
  link.insert(link.end(), job.link_flags.begin(), job.link_flags.end());
  for (const std::string& folder : folders_to_load_from(job.link_flags))
    link.push_back("-Wl,-rpath," + folder);
  result.ok = run_and_capture(link, result.diagnostics);
  return result;
}

}  // namespace autotune::driver

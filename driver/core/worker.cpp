#include "driver/core/worker.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>
#include <vector>

#include "driver/core/message.h"
#include "driver/core/serve.h"
#include "driver/core/stopwatch.h"
#include "runtime/profile/profile.h"
#include "runtime/system/clock.h"
#include "runtime/system/environment.h"

namespace autotune::driver {
namespace {

constexpr int kPollMilliseconds = 50;
constexpr std::size_t kKeptOutputBytes = 600;

std::string real_folder_of(const char* path) {
  char resolved[PATH_MAX];
  if (realpath(path, resolved) == nullptr) return {};
  const std::string_view text = resolved;
  return std::string(text.substr(0, text.rfind('/')));
}

// The workers' folder of the installation that holds `folder`, or else nothing.
std::string workers_near(const std::string& folder) {
  if (folder.empty()) return {};
  for (const char* up : {"/..", "", "/../.."}) {
    std::string workers = fmt::format("{}{}/libexec/autotune", folder, up);
    if (access(fmt::format("{}/{}", workers, kWorkerProgram).c_str(), X_OK) == 0) return workers;
  }
  return {};
}

// Of the library that holds this code. For the main program, dladdr gives only argv[0].
std::string folder_of_library() {
  Dl_info module{};
  link_map* map = nullptr;
  const bool found = dladdr1(reinterpret_cast<void*>(&workers_near), &module, reinterpret_cast<void**>(&map),
                             RTLD_DL_LINKMAP) != 0;
  return found && *map->l_name != '\0' ? real_folder_of(map->l_name) : "";
}

// Found as the library loads: its path may be relative, and the host may change its working folder.
const std::string kLibraryFolder = folder_of_library();

// All workers come from one installation, or their messages may not match.
std::string workers_folder() {
  if (std::string folder = environment_path("AUTOTUNE_WORKER_DIR"); !folder.empty()) return folder;
  if (std::string folder = workers_near(kLibraryFolder); !folder.empty()) return folder;
  if (std::string folder = workers_near(real_folder_of("/proc/self/exe")); !folder.empty()) return folder;
  const auto command = find_on_path("autotune");
  return command ? workers_near(real_folder_of(command->c_str())) : "";
}

// Keeps a descriptor clear of the low numbers, which the child's are about to replace.
int above_worker_files(int descriptor) {
  if (descriptor > kWorkerSharedFile) return descriptor;
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, kWorkerSharedFile + 1);
  close(descriptor);
  return moved;
}

std::string describe_exit(int status) {
  if (WIFSIGNALED(status))
    return fmt::format("killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace

void throw_if_cancelled(const Cancelled& cancelled) {
  if (cancelled && cancelled()) fail(ErrorKind::Interrupted, "interrupted");
}

std::optional<std::string> find_on_path(std::string_view program) {
  const char* variable = std::getenv("PATH");
  std::string_view rest = variable != nullptr ? variable : "";
  while (!rest.empty()) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
    std::string path = fmt::format("{}/{}", folder, program);
    if (folder.starts_with('/') && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

std::optional<std::string> find_worker(std::string_view program) {
  const std::string folder = workers_folder();
  std::string path = fmt::format("{}/{}", folder, program);
  return !folder.empty() && access(path.c_str(), X_OK) == 0 ? std::optional(path) : std::nullopt;
}

std::string require_worker(std::string_view program) {
  if (auto path = find_worker(program)) return *path;
  fail(ErrorKind::Unavailable,
       "cannot find {} under libexec/autotune: install autotune again, or set AUTOTUNE_WORKER_DIR to its "
       "folder",
       program);
}

void Worker::start() {
  if (running()) return;
  int sockets[2];
  int pipe_ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0 || pipe2(pipe_ends, O_CLOEXEC) != 0) {
    fail(ErrorKind::Unavailable, "cannot start a worker: {}", std::strerror(errno));
  }
  socket_ = above_worker_files(sockets[0]);
  output_ = above_worker_files(pipe_ends[0]);
  const int child_socket = above_worker_files(sockets[1]);
  const int child_output = above_worker_files(pipe_ends[1]);
  fcntl(output_, F_SETFL, O_NONBLOCK);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, child_output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, child_output, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, child_socket, kWorkerSocket);
  const int child_file =
      command_.shared_file < 0 ? -1 : fcntl(command_.shared_file, F_DUPFD_CLOEXEC, kWorkerSharedFile + 1);
  if (child_file >= 0) posix_spawn_file_actions_adddup2(&actions, child_file, kWorkerSharedFile);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  char* arguments[] = {command_.program.data(), command_.role.data(), command_.scratch_folder.data(),
                       nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, arguments[0], &actions, &attributes, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  close(child_socket);
  close(child_output);
  if (child_file >= 0) close(child_file);
  if (error != 0) {
    stop();
    fail(ErrorKind::Unavailable, "cannot start {}: {}", command_.program, std::strerror(error));
  }
  pid_ = pid;
}

int Worker::reap() {
  int status = 0;
  if (running()) {
    kill(-pid_, SIGKILL);
    while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    pid_ = 0;
  }
  return status;
}

void Worker::stop() {
  reap();
  for (int* descriptor : {&socket_, &output_}) {
    if (*descriptor >= 0) close(*descriptor);
    *descriptor = -1;
  }
}

void Worker::drain_output() {
  char chunk[1 << 16];
  const ssize_t count = read(output_, chunk, sizeof chunk);
  if (count <= 0) return;
  printed_.append(chunk, count);
  if (printed_.size() > kKeptOutputBytes) printed_.erase(0, printed_.size() - kKeptOutputBytes);
}

void Worker::send(std::string_view request, double timeout_seconds) {
  start();
  timeout_seconds_ = timeout_seconds;
  waited_seconds_ = 0;
  printed_.clear();
  sent_ns_ = profile::is_on() ? now_ns() : 0;
  send_message(socket_, request);  // a failure shows as a death, when we wait
}

std::optional<WorkerReply> Worker::advance(bool readable, double elapsed_seconds) {
  WorkerReply reply;
  if (readable) {
    if (auto bytes = receive_message(socket_))
      return WorkerReply{WorkerReply::Kind::Answered, std::move(*bytes)};
    const int status = reap();
    reply = {WorkerReply::Kind::Died, describe_exit(status), WIFEXITED(status) ? WEXITSTATUS(status) : -1};
  } else {
    waited_seconds_ += elapsed_seconds;
    if (waited_seconds_ <= timeout_seconds_) return std::nullopt;
    reply = {WorkerReply::Kind::TimedOut, fmt::format("no answer in {:.3g} s", timeout_seconds_)};
  }
  drain_output();
  stop();
  printed_.erase(printed_.find_last_not_of(" \n") + 1);
  reply.printed = printed_;
  return reply;
}

std::pair<Worker*, WorkerReply> Worker::wait_for_any(std::span<Worker* const> workers,
                                                     const Cancelled& cancelled) {
  std::vector<pollfd> watched;
  for (const Worker* worker : workers) {
    watched.push_back({worker->socket_, POLLIN, 0});
    watched.push_back({worker->output_, POLLIN, 0});
  }
  try {
    while (true) {
      throw_if_cancelled(cancelled);
      const Stopwatch slice;
      if (poll(watched.data(), watched.size(), kPollMilliseconds) < 0) continue;
      // A slice that overran means that we were suspended, and the worker perhaps with us.
      const double elapsed = std::min(slice.seconds(), 2e-3 * kPollMilliseconds);
      for (std::size_t i = 0; i < workers.size(); ++i) {
        pollfd& output = watched[2 * i + 1];
        if ((output.revents & POLLIN) != 0) {
          workers[i]->drain_output();
        } else if (output.revents != 0) {
          output.fd = -1;
        }
        const int process = workers[i]->pid_;
        if (auto reply = workers[i]->advance(watched[2 * i].revents != 0, elapsed)) {
          const std::string_view role = workers[i]->command_.role;
          profile::add_worker_span(process, role.substr(0, role.find('=')), workers[i]->sent_ns_,
                                   reply->kind != WorkerReply::Kind::Answered);
          return {workers[i], std::move(*reply)};
        }
      }
    }
  } catch (...) {
    for (Worker* worker : workers) worker->stop();
    throw;
  }
}

WorkerReply Worker::call(std::string_view request, double timeout_seconds, const Cancelled& cancelled) {
  send(request, timeout_seconds);
  Worker* const self = this;
  return wait_for_any({&self, 1}, cancelled).second;
}

}  // namespace autotune::driver

// A long-lived child process that answers requests, as its parent sees it.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace autotune::driver {

// Polled on the calling thread, many times a second. True ends the work with ErrorKind::Interrupted.
using Cancelled = std::function<bool()>;
void throw_if_cancelled(const Cancelled& cancelled);

inline constexpr std::string_view kWorkerProgram = "autotune-worker";
inline constexpr std::string_view kClangWorkerProgram = "autotune-clang-worker";

// Looks in $AUTOTUNE_WORKER_DIR alone if that is set; else in libexec/autotune beside the binary or library
// that holds this code, and then beside the `autotune` on PATH.
std::optional<std::string> find_worker(std::string_view program);
// Throws Unavailable when there is none.
std::string require_worker(std::string_view program);
std::optional<std::string> find_on_path(std::string_view program);

struct WorkerReply {
  enum class Kind { Answered, Died, TimedOut };
  Kind kind = Kind::Died;
  std::string bytes;    // the answer, or else what happened
  int exit_code = -1;   // of a worker that exited by itself
  std::string printed;  // the last words of one that did not answer

  std::string failure() const { return printed.empty() ? bytes : bytes + ": " + printed; }
};

// The process has its own group, so the terminal's signals miss it, and prints into a pipe that we drain.
// It starts on demand, and again after it has died.
class Worker {
 public:
  struct Command {
    std::string program;
    std::string role;
    std::string scratch_folder;  // the worker removes it if we are killed; may be empty
    int shared_file = -1;        // becomes its kWorkerSharedFile
  };

  explicit Worker(Command command) : command_(std::move(command)) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  bool running() const { return pid_ > 0; }
  void start();
  void stop();

  WorkerReply call(std::string_view request, double timeout_seconds, const Cancelled& cancelled);

  // The two halves of call(), for several workers at once. An exception stops all that were waited for.
  void send(std::string_view request, double timeout_seconds);
  static std::pair<Worker*, WorkerReply> wait_for_any(std::span<Worker* const> workers,
                                                      const Cancelled& cancelled);

 private:
  std::optional<WorkerReply> advance(bool readable, double elapsed_seconds);
  void drain_output();
  int reap();

  Command command_;
  int pid_ = 0;
  int socket_ = -1;
  int output_ = -1;
  double timeout_seconds_ = 0;
  double waited_seconds_ = 0;
  long long sent_ns_ = 0;  // for the profiler
  std::string printed_;
};

}  // namespace autotune::driver

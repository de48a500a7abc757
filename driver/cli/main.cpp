#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "driver/cli/parse.h"
#include "driver/cli/print.h"
#include "runtime/base/error.h"
#include "runtime/profile/profile.h"

namespace autotune::cli {
namespace {

constexpr int kExitInterrupted = 130;
volatile std::sig_atomic_t interrupt_seen = 0;

// The work gets a moment to stop by itself. Being cut off is safe too: the store survives it, and the
// workers remove the build folder.
void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int number) {
    if (number == SIGALRM) _exit(kExitInterrupted);
    if (interrupt_seen == 0) alarm(2);
    interrupt_seen = 1;
  };
  for (const int number : {SIGINT, SIGTERM, SIGALRM}) sigaction(number, &action, nullptr);
}

int report_internal(const std::exception& error) {
  print_note(fmt::format(
      "internal error: {}\nIf `autotune doctor` finds nothing wrong, report this bug with the op's file.",
      error.what()));
  return 1;
}

int run_command_line(const std::vector<std::string>& words) {
  try {
    const std::vector<Command> commands = all_commands();
    const std::optional<Invocation> invocation = parse_command_line(commands, words);
    const int code = invocation ? invocation->command->run(invocation->arguments) : 0;
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      fail(ErrorKind::Unavailable, "cannot write to standard output");
    return code;
  } catch (const Error& error) {
    const ErrorKind kind = interrupted() ? ErrorKind::Interrupted : error.kind();
    if (kind == ErrorKind::Interrupted) {
      print_note(error.kind() == kind ? error.what() : "interrupted");
      return kExitInterrupted;
    }
    if (kind == ErrorKind::Internal) return report_internal(error);
    print_note(fmt::format("error: {}", error.what()));
    return kind == ErrorKind::BadInput ? 2 : kind == ErrorKind::Unavailable ? 3 : 1;
  } catch (const std::bad_alloc&) {
    print_note("error: out of memory; use smaller sizes, or a machine with more");
    return 3;
  } catch (const std::exception& error) {
    return report_internal(error);
  }
}

}  // namespace

std::vector<Command> all_commands() {
  return {
      tune_command(),        //
      tune_many_command(),   //
      compile_command(),     //
      init_command(),        //
      defer_command(),       //
      run_command(),         //
      check_command(),       //
      bench_command(),       //
      show_command(),        //
      log_command(),         //
      report_command(),      //
      export_command(),      //
      import_command(),      //
      pack_command(),        //
      gc_command(),          //
      select_command(),      //
      replay_command(),      //
      identify_command(),    //
      session_command(),     //
      doctor_command(),      //
      completion_command(),  //
      man_command(),         //
  };
}

bool interrupted() { return interrupt_seen != 0; }

}  // namespace autotune::cli

int main(int argc, char** argv) {
  autotune::cli::catch_interrupts();
  autotune::profile::set_component("tuner");
  return autotune::cli::run_command_line({argv + 1, argv + argc});
}

/* A server in C that records 100 scopes and waits. With CHAINS, it then installs a handler of SIGTERM that
 * does whatever was to be done before it, as libraries that clean up do. */
#include <autotune/runtime.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#ifdef CHAINS
static struct sigaction previous;

static void clean_up(int number) {
  if (write(STDOUT_FILENO, "cleaned up\n", 11) < 0) _exit(1);
  if (previous.sa_handler != SIG_DFL) {
    previous.sa_handler(number);
  } else {
    signal(number, SIG_DFL);
    raise(number);
  }
}
#endif

int main(void) {
  for (int i = 0; i < 100; ++i) {
    autotune_profile_begin_scope("request");
    autotune_profile_end_scope();
  }
#ifdef CHAINS
  const struct sigaction action = {.sa_handler = clean_up};
  sigaction(SIGTERM, &action, &previous);
#endif
  puts("ready");
  fflush(stdout);
  pause();
  return 0;
}

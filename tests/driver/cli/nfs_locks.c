/* Preloaded, it gives flock the rule of NFS: an exclusive lock needs a file that is open for writing. A lock
 * on a path that contains $LOCKS_FAIL_FOR fails, as it does when the server has none to give. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

int flock(int descriptor, int operation) {
  char link[32], path[PATH_MAX] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  const char* failing = getenv("LOCKS_FAIL_FOR");
  if (failing != NULL && readlink(link, path, sizeof path - 1) > 0 && strstr(path, failing) != NULL) {
    errno = ENOLCK;
    return -1;
  }
  if ((operation & LOCK_EX) != 0 && (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY) {
    errno = EBADF;
    return -1;
  }
  return ((__typeof__(&flock))dlsym(RTLD_NEXT, "flock"))(descriptor, operation);
}

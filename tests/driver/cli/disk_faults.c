/* Preloaded, it counts the calls that change files under $FAULT_UNDER, and makes call number $FAULT_AT fail.
 * $FAULT is "kill" (SIGKILL, after half of a write), "error" (EIO, once) or "full" (ENOSPC for all that takes
 * room from then on). Each call is also listed in $FAULT_LIST, if that is set. The file named
 * $FAULT_SPARES has no faults. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum Outcome { kProceed, kFail, kKill };

static enum Outcome outcome_at(const char* call, const char* path, int takes_room) {
  static long count = 0;
  const char* under = getenv("FAULT_UNDER");
  if (strncmp(path, under, strlen(under)) != 0) return kProceed;
  const char* spared = getenv("FAULT_SPARES");
  if (spared != NULL && strcmp(strrchr(path, '/') + 1, spared) == 0) return kProceed;
  if (getenv("FAULT_LIST") != NULL) {
    FILE* list = fopen(getenv("FAULT_LIST"), "a");
    fprintf(list, "%s %s\n", call, path);
    fclose(list);
    return kProceed;
  }
  const long past = ++count - atol(getenv("FAULT_AT"));
  const int is_full = strcmp(getenv("FAULT"), "full") == 0;
  if (past < 0 || (is_full ? !takes_room : past > 0)) return kProceed;
  errno = is_full ? ENOSPC : EIO;
  return strcmp(getenv("FAULT"), "kill") == 0 ? kKill : kFail;
}

static enum Outcome outcome_on(const char* call, int descriptor, int takes_room) {
  char link[32], path[PATH_MAX] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) < 0 ? kProceed : outcome_at(call, path, takes_room);
}

static int fails(enum Outcome outcome) {
  if (outcome == kKill) raise(SIGKILL);
  return outcome == kFail;
}

ssize_t write(int descriptor, const void* bytes, size_t size) {
  const enum Outcome outcome = outcome_on("write", descriptor, 1);
  if (outcome == kKill) REAL(write)(descriptor, bytes, size / 2);
  return fails(outcome) ? -1 : REAL(write)(descriptor, bytes, size);
}

ssize_t pwrite64(int descriptor, const void* bytes, size_t size, off64_t offset) {
  const enum Outcome outcome = outcome_on("write", descriptor, 1);
  if (outcome == kKill) REAL(pwrite64)(descriptor, bytes, size / 2, offset);
  return fails(outcome) ? -1 : REAL(pwrite64)(descriptor, bytes, size, offset);
}

/* No test cuts the power, so a sync that succeeds need not wait for the disk. */
int fsync(int descriptor) { return fails(outcome_on("sync", descriptor, 1)) ? -1 : 0; }
int fdatasync(int descriptor) { return fsync(descriptor); }

int rename(const char* from, const char* to) {
  return fails(outcome_at("rename", to, 1)) ? -1 : REAL(rename)(from, to);
}
int mkdir(const char* path, mode_t mode) {
  return fails(outcome_at("mkdir", path, 1)) ? -1 : REAL(mkdir)(path, mode);
}
int unlink(const char* path) { return fails(outcome_at("unlink", path, 0)) ? -1 : REAL(unlink)(path); }
int remove(const char* path) { return fails(outcome_at("unlink", path, 0)) ? -1 : REAL(remove)(path); }
int unlinkat(int folder, const char* name, int flags) {
  return fails(outcome_on("unlink", folder, 0)) ? -1 : REAL(unlinkat)(folder, name, flags);
}

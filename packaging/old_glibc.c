// What the sources and Debian's static libraries call of glibc after 2.28, in terms of what 2.28 has.
#define _GNU_SOURCE
#include <malloc.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// It only lets reference counts skip their atomic instructions.
char __libc_single_threaded = 0;

int gettid(void) { return (int)syscall(SYS_gettid); }

int sem_clockwait(sem_t* semaphore, clockid_t clock, const struct timespec* until) {
  const int64_t second = 1000000000;
  struct timespec now, real;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &real);
  const int64_t end =
      (real.tv_sec + until->tv_sec - now.tv_sec) * second + real.tv_nsec + until->tv_nsec - now.tv_nsec;
  return sem_timedwait(semaphore, &(struct timespec){end / second, end % second});
}

uint32_t arc4random(void) {
  uint32_t bits;
  if (getrandom(&bits, sizeof bits, 0) != sizeof bits) bits = (uint32_t)random();
  return bits;
}

struct mallinfo2 {
  size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

struct mallinfo2 mallinfo2(void) {
  const struct mallinfo old = mallinfo();
  return (struct mallinfo2){old.arena,   old.ordblks, old.smblks,   old.hblks,    old.hblkhd,
                            old.usmblks, old.fsmblks, old.uordblks, old.fordblks, old.keepcost};
}

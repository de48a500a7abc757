// What the sources use of glibc after 2.28. The wheels' build includes this in each of them.
#pragma once

#include <semaphore.h>

extern "C" {
int gettid() noexcept;
int sem_clockwait(sem_t* semaphore, clockid_t clock, const timespec* until);
}

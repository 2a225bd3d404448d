/* The profiling interface: every shmem_ routine again, as pshmem_. A profiler defines the first and
 * calls the second. Programs need no recompiling, because a profiler turns their inline paths off.
 */
#ifndef FARSIDE_PSHMEM_H
#define FARSIDE_PSHMEM_H

/* Clang's C++ would not let this file redefine an inline routine. */
#ifndef FARSIDE_SHMEM_NO_INLINE
#define FARSIDE_SHMEM_NO_INLINE
#endif
#include "shmem.h"

#define FARSIDE_SHMEM_NAME(name) pshmem##name
#include "farside/shmem/routines.h"
#undef FARSIDE_SHMEM_NAME

#endif

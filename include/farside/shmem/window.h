/* Part of shmem.h: what its inline paths read. Programs compile this layout in, so it never
 * changes. A later layout gets a new symbol, and the library may leave this one closed. */
#ifndef FARSIDE_SHMEM_WINDOW_H
#define FARSIDE_SHMEM_WINDOW_H

#include "constants.h"

struct farside_shmem_range {
    uintptr_t start;
    size_t size;
    char* const* views; /* by PE: where its copy is mapped here, or null */
};

/* All zero when closed, which sends every call to the library. It fills its cache lines, because
 * the linker may place it among the program's variables. */
struct __attribute__((__aligned__(128))) farside_shmem_window {
    struct farside_shmem_range heap;
    struct farside_shmem_range globals;
    unsigned pes;
    int barriers_suffice; /* a memory barrier is all that fence and quiet need */
};

/* The start of every context but the default. `pes` is 0 once it is destroyed. */
struct farside_shmem_context {
    unsigned pes;
    int first_pe;
    int pe_stride;
};

#ifdef __cplusplus
extern "C" {
#endif
extern FARSIDE_SHMEM_EXPORT struct farside_shmem_window farside_shmem_window_v1;
#ifdef __cplusplus
}
#endif

#endif

/* Part of shmem.h: what its inline paths read. Programs compile this layout in, so it never
 * changes. A later layout gets a new symbol, and the library may leave this one closed. */
#ifndef FARSIDE_SHMEM_WINDOW_H
#define FARSIDE_SHMEM_WINDOW_H

#include "constants.h"

/* NOLINTBEGIN(modernize-*): this is C */
/* The last PE of these, and any beyond, are reached through the library. Entries cost memory only
 * once they are set. It is no power of two, so that the arrays fall into different cache sets. */
#define FARSIDE_SHMEM_WINDOW_PES 130000U

/* A PE's size is 0 if it does not exist, if it is not mapped here, or if the window is closed. So
 * one comparison checks the PE and the address, and every load it needs can start at once. */
struct farside_shmem_range {
    uintptr_t start;
    size_t sizes[FARSIDE_SHMEM_WINDOW_PES];
    uintptr_t shifts[FARSIDE_SHMEM_WINDOW_PES]; /* from our copy to each PE's */
};

struct farside_shmem_window {
    int barriers_suffice; /* a memory barrier is all that fence and quiet need */
    struct farside_shmem_range heap;
    struct farside_shmem_range globals;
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
/* A constant pointer: compilers keep it in a register, and linkers leave the table where it is. */
extern FARSIDE_SHMEM_EXPORT const struct farside_shmem_window* const farside_shmem_window_v1;
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif

/* OpenSHMEM 1.6. The specification describes every routine; docs/openshmem.md has Farside's
 * choices. Define FARSIDE_SHMEM_NO_INLINE to make every call a real one. */
#ifndef FARSIDE_SHMEM_H
#define FARSIDE_SHMEM_H

#include "farside/shmem/constants.h"
#include "farside/shmem/types.h"

#define FARSIDE_SHMEM_NAME(name) shmem##name
#include "farside/shmem/routines.h"
#undef FARSIDE_SHMEM_NAME

#ifdef __cplusplus
extern "C" {
#endif

/* Deprecated names without the prefix. */
FARSIDE_SHMEM_EXPORT void start_pes(int npes);
FARSIDE_SHMEM_EXPORT int _my_pe(void);   /* NOLINT(*-reserved-identifier) */
FARSIDE_SHMEM_EXPORT int _num_pes(void); /* NOLINT(*-reserved-identifier) */
FARSIDE_SHMEM_EXPORT void* shmalloc(size_t size);
FARSIDE_SHMEM_EXPORT void* shmemalign(size_t alignment, size_t size);
FARSIDE_SHMEM_EXPORT void* shrealloc(void* ptr, size_t size);
FARSIDE_SHMEM_EXPORT void shfree(void* ptr);

#ifdef __cplusplus
}
#endif

#if defined(__GNUC__) && defined(__OPTIMIZE__) && !defined(__CUDACC__) && \
    !defined(__SANITIZE_THREAD__) && !defined(FARSIDE_SHMEM_NO_INLINE)
#include "farside/shmem/inline.h"
#endif

#ifdef __cplusplus
#include "farside/shmem/overloads.h"
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
#include "farside/shmem/generics.h"
#endif

#endif

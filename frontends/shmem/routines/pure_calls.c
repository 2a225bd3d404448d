/* What inline.h calls for a put that is not mapped. Each only jumps to the routine, so a profiler
 * sees the call, and the routine sees the program as its caller. */
#define FARSIDE_SHMEM_NO_INLINE
#include <shmem.h>

#define PURE_CALL(T, N, A)                                                    \
    FARSIDE_SHMEM_EXPORT void farside_pure##N##_p(T* dest, T value, int pe) { \
        shmem##N##_p(dest, value, pe);                                        \
    }
FARSIDE_SHMEM_RMA(PURE_CALL, ~)

/* Part of shmem.h and of pshmem.h, so it has no include guard: declares every routine, under the
 * name that FARSIDE_SHMEM_NAME gives it.
 *
 * FARSIDE_API(int, _x, (...)) declares shmem_x. FARSIDE_API_CTX also declares shmem_ctx_x, which
 * takes a context first. */

#define FARSIDE_API(R, name, parameters) FARSIDE_SHMEM_EXPORT R FARSIDE_SHMEM_NAME(name) parameters;
#define FARSIDE_API_CTX(R, name, parameters) \
    FARSIDE_API(R, name, parameters)         \
    FARSIDE_API(R, _ctx##name, (shmem_ctx_t ctx, FARSIDE_SHMEM_LIST parameters))

#ifdef __cplusplus
extern "C" {
#endif

/* clang-format off */

/* Set-up and queries */
FARSIDE_API(void, _init, (void))
FARSIDE_API(int, _init_thread, (int requested, int* provided))
FARSIDE_API(void, _finalize, (void))
FARSIDE_API(FARSIDE_SHMEM_NORETURN void, _global_exit, (int status))
FARSIDE_API(void, _query_initialized, (int* initialized))
FARSIDE_API(void, _query_thread, (int* provided))
FARSIDE_API(int, _my_pe, (void))
FARSIDE_API(int, _n_pes, (void))
FARSIDE_API(int, _pe_accessible, (int pe))
FARSIDE_API(int, _addr_accessible, (const void* addr, int pe))
FARSIDE_API(void*, _ptr, (const void* dest, int pe))
FARSIDE_API(void, _info_get_version, (int* major, int* minor))
FARSIDE_API(void, _info_get_name, (char* name))
FARSIDE_API(void, _pcontrol, (int level, ...))

/* The heap */
FARSIDE_API(void*, _malloc, (size_t size))
FARSIDE_API(void*, _malloc_with_hints, (size_t size, long hints))
FARSIDE_API(void*, _calloc, (size_t count, size_t size))
FARSIDE_API(void*, _align, (size_t alignment, size_t size))
FARSIDE_API(void*, _realloc, (void* ptr, size_t size))
FARSIDE_API(void, _free, (void* ptr))

/* Teams */
FARSIDE_API(int, _team_my_pe, (shmem_team_t team))
FARSIDE_API(int, _team_n_pes, (shmem_team_t team))
FARSIDE_API(int, _team_get_config, (shmem_team_t team, long config_mask, shmem_team_config_t* config))
FARSIDE_API(int, _team_translate_pe, (shmem_team_t src_team, int src_pe, shmem_team_t dest_team))
FARSIDE_API(void*, _team_ptr, (shmem_team_t team, const void* dest, int pe))
FARSIDE_API(int, _team_split_strided,
    (shmem_team_t parent_team, int start, int stride, int size, const shmem_team_config_t* config,
     long config_mask, shmem_team_t* new_team))
FARSIDE_API(int, _team_split_2d,
    (shmem_team_t parent_team, int xrange,
     const shmem_team_config_t* xaxis_config, long xaxis_mask, shmem_team_t* xaxis_team,
     const shmem_team_config_t* yaxis_config, long yaxis_mask, shmem_team_t* yaxis_team))
FARSIDE_API(void, _team_destroy, (shmem_team_t team))

/* Contexts, sessions and ordering */
FARSIDE_API(int, _ctx_create, (long options, shmem_ctx_t* ctx))
FARSIDE_API(int, _team_create_ctx, (shmem_team_t team, long options, shmem_ctx_t* ctx))
FARSIDE_API(void, _ctx_destroy, (shmem_ctx_t ctx))
FARSIDE_API(int, _ctx_get_team, (shmem_ctx_t ctx, shmem_team_t* team))
FARSIDE_API(void, _ctx_session_start,
    (shmem_ctx_t ctx, long options, const shmem_ctx_session_config_t* config, long config_mask))
FARSIDE_API(void, _ctx_session_stop, (shmem_ctx_t ctx))
FARSIDE_API(void, _fence, (void))
FARSIDE_API(void, _ctx_fence, (shmem_ctx_t ctx))
FARSIDE_API(void, _quiet, (void))
FARSIDE_API(void, _ctx_quiet, (shmem_ctx_t ctx))
FARSIDE_API_CTX(void, _pe_quiet, (const int* target_pes, size_t npes))

/* RMA. The routines are shmem_long_put, shmem_put64 and shmem_putmem, and so on. */
#define FARSIDE_API_CONTIGUOUS(T, put, get) \
    FARSIDE_API_CTX(void, put, (T* dest, const T* source, size_t nelems, int pe)) \
    FARSIDE_API_CTX(void, get, (T* dest, const T* source, size_t nelems, int pe)) \
    FARSIDE_API_CTX(void, put##_nbi, (T* dest, const T* source, size_t nelems, int pe)) \
    FARSIDE_API_CTX(void, get##_nbi, (T* dest, const T* source, size_t nelems, int pe)) \
    FARSIDE_API_CTX(void, put##_signal, \
        (T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, \
         int pe)) \
    FARSIDE_API_CTX(void, put##_signal_nbi, \
        (T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op, \
         int pe))
#define FARSIDE_API_STRIDED(T, by_element, by_block) \
    FARSIDE_API_CTX(void, by_element, \
        (T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe)) \
    FARSIDE_API_CTX(void, by_block, \
        (T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks, int pe))
#define FARSIDE_API_TYPED_RMA(T, N, A) \
    FARSIDE_API_CTX(void, N##_p, (T* dest, T value, int pe)) \
    FARSIDE_API_CTX(T, N##_g, (const T* source, int pe)) \
    FARSIDE_API_CONTIGUOUS(T, N##_put, N##_get) \
    FARSIDE_API_STRIDED(T, N##_iput, N##_ibput) \
    FARSIDE_API_STRIDED(T, N##_iget, N##_ibget)
#define FARSIDE_API_SIZED_RMA(bits, bytes) \
    FARSIDE_API_CONTIGUOUS(void, _put##bits, _get##bits) \
    FARSIDE_API_STRIDED(void, _iput##bits, _ibput##bits) \
    FARSIDE_API_STRIDED(void, _iget##bits, _ibget##bits)
FARSIDE_SHMEM_RMA(FARSIDE_API_TYPED_RMA, ~)
FARSIDE_SHMEM_SIZES(FARSIDE_API_SIZED_RMA)
FARSIDE_API_CONTIGUOUS(void, _putmem, _getmem)

/* Signals */
FARSIDE_API_CTX(void, _signal_add, (uint64_t* sig_addr, uint64_t signal, int pe))
FARSIDE_API_CTX(void, _signal_set, (uint64_t* sig_addr, uint64_t signal, int pe))
FARSIDE_API(uint64_t, _signal_fetch, (const uint64_t* sig_addr))
FARSIDE_API(uint64_t, _signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t cmp_value))

/* Atomics. Each that fetches has a form with _nbi, which takes the place for the result first. */
#define FARSIDE_API_FETCHING(T, name, parameters) \
    FARSIDE_API_CTX(T, name, parameters) \
    FARSIDE_API_CTX(void, name##_nbi, (T* fetch, FARSIDE_SHMEM_LIST parameters))
#define FARSIDE_API_UPDATE(T, N, op) \
    FARSIDE_API_CTX(void, N##_atomic##op, (T* dest, T value, int pe)) \
    FARSIDE_API_FETCHING(T, N##_atomic_fetch##op, (T* dest, T value, int pe))
#define FARSIDE_API_AMO(T, N, A) \
    FARSIDE_API_CTX(void, N##_atomic_inc, (T* dest, int pe)) \
    FARSIDE_API_FETCHING(T, N##_atomic_fetch_inc, (T* dest, int pe)) \
    FARSIDE_API_FETCHING(T, N##_atomic_compare_swap, (T* dest, T cond, T value, int pe))
#define FARSIDE_API_EXTENDED_AMO(T, N, A) \
    FARSIDE_API_CTX(void, N##_atomic_set, (T* dest, T value, int pe)) \
    FARSIDE_API_FETCHING(T, N##_atomic_fetch, (const T* source, int pe)) \
    FARSIDE_API_FETCHING(T, N##_atomic_swap, (T* dest, T value, int pe))
FARSIDE_SHMEM_AMO(FARSIDE_API_AMO, ~)
FARSIDE_SHMEM_EXTENDED_AMO(FARSIDE_API_EXTENDED_AMO, ~)
FARSIDE_SHMEM_AMO(FARSIDE_API_UPDATE, _add)
FARSIDE_SHMEM_BITWISE_AMO(FARSIDE_API_UPDATE, _and)
FARSIDE_SHMEM_BITWISE_AMO(FARSIDE_API_UPDATE, _or)
FARSIDE_SHMEM_BITWISE_AMO(FARSIDE_API_UPDATE, _xor)

/* Wait and test */
#define FARSIDE_API_WAIT(T, N, A) \
    FARSIDE_API(void, N##_wait_until, (T* ivar, int cmp, T cmp_value)) \
    FARSIDE_API(int, N##_test, (T* ivar, int cmp, T cmp_value))
#define FARSIDE_API_WAIT_SET(T, R, name, outputs) \
    FARSIDE_API(R, name, \
        (T* ivars, size_t nelems, FARSIDE_SHMEM_LIST outputs const int* status, int cmp, T cmp_value)) \
    FARSIDE_API(R, name##_vector, \
        (T* ivars, size_t nelems, FARSIDE_SHMEM_LIST outputs const int* status, int cmp, \
         const T* cmp_values))
#define FARSIDE_API_WAIT_SETS(T, N, A) \
    FARSIDE_API_WAIT_SET(T, void, N##_wait_until_all, ()) \
    FARSIDE_API_WAIT_SET(T, size_t, N##_wait_until_any, ()) \
    FARSIDE_API_WAIT_SET(T, size_t, N##_wait_until_some, (size_t* indices,)) \
    FARSIDE_API_WAIT_SET(T, int, N##_test_all, ()) \
    FARSIDE_API_WAIT_SET(T, size_t, N##_test_any, ()) \
    FARSIDE_API_WAIT_SET(T, size_t, N##_test_some, (size_t* indices,))
FARSIDE_SHMEM_WAIT(FARSIDE_API_WAIT, ~)
FARSIDE_SHMEM_WAIT(FARSIDE_API_WAIT_SETS, ~)

/* Locks */
FARSIDE_API(void, _set_lock, (long* lock))
FARSIDE_API(int, _test_lock, (long* lock))
FARSIDE_API(void, _clear_lock, (long* lock))

/* Collectives. The routines are shmem_long_collect and shmem_collectmem, and so on. */
FARSIDE_API(void, _barrier_all, (void))
FARSIDE_API(void, _sync_all, (void))
FARSIDE_API(int, _team_sync, (shmem_team_t team))
#define FARSIDE_API_COLLECTIVE(T, N, op) \
    FARSIDE_API(int, N##op, (shmem_team_t team, T* dest, const T* source, size_t nelems))
#define FARSIDE_API_BROADCAST(T, N, op) \
    FARSIDE_API(int, N##op, (shmem_team_t team, T* dest, const T* source, size_t nelems, int PE_root))
#define FARSIDE_API_ALLTOALLS(T, N, op) \
    FARSIDE_API(int, N##op, \
        (shmem_team_t team, T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems))
FARSIDE_SHMEM_RMA(FARSIDE_API_BROADCAST, _broadcast)
FARSIDE_SHMEM_RMA(FARSIDE_API_COLLECTIVE, _collect)
FARSIDE_SHMEM_RMA(FARSIDE_API_COLLECTIVE, _fcollect)
FARSIDE_SHMEM_RMA(FARSIDE_API_COLLECTIVE, _alltoall)
FARSIDE_SHMEM_RMA(FARSIDE_API_ALLTOALLS, _alltoalls)
FARSIDE_API_BROADCAST(void, , _broadcastmem)
FARSIDE_API_COLLECTIVE(void, , _collectmem)
FARSIDE_API_COLLECTIVE(void, , _fcollectmem)
FARSIDE_API_COLLECTIVE(void, , _alltoallmem)
FARSIDE_API_ALLTOALLS(void, , _alltoallsmem)
FARSIDE_SHMEM_BITWISE_REDUCE(FARSIDE_API_COLLECTIVE, _and_reduce)
FARSIDE_SHMEM_BITWISE_REDUCE(FARSIDE_API_COLLECTIVE, _or_reduce)
FARSIDE_SHMEM_BITWISE_REDUCE(FARSIDE_API_COLLECTIVE, _xor_reduce)
FARSIDE_SHMEM_RMA(FARSIDE_API_COLLECTIVE, _min_reduce)
FARSIDE_SHMEM_RMA(FARSIDE_API_COLLECTIVE, _max_reduce)
FARSIDE_SHMEM_ARITHMETIC(FARSIDE_API_COLLECTIVE, _sum_reduce)
FARSIDE_SHMEM_ARITHMETIC(FARSIDE_API_COLLECTIVE, _prod_reduce)
FARSIDE_SHMEM_ARITHMETIC(FARSIDE_API_COLLECTIVE, _sum_inscan)
FARSIDE_SHMEM_ARITHMETIC(FARSIDE_API_COLLECTIVE, _sum_exscan)

/* Deprecated: collectives on active sets */
#define FARSIDE_API_SET int PE_start, int logPE_stride, int PE_size
FARSIDE_API(void, _barrier, (FARSIDE_API_SET, long* pSync))
FARSIDE_API(void, _sync, (FARSIDE_API_SET, long* pSync))
#define FARSIDE_API_ON_SET(name, parameters) \
    FARSIDE_API(void, name, \
        (void* dest, const void* source, FARSIDE_SHMEM_LIST parameters, FARSIDE_API_SET, long* pSync))
#define FARSIDE_API_SIZED_ON_SET(bits, bytes) \
    FARSIDE_API_ON_SET(_broadcast##bits, (size_t nelems, int PE_root)) \
    FARSIDE_API_ON_SET(_collect##bits, (size_t nelems)) \
    FARSIDE_API_ON_SET(_fcollect##bits, (size_t nelems)) \
    FARSIDE_API_ON_SET(_alltoall##bits, (size_t nelems)) \
    FARSIDE_API_ON_SET(_alltoalls##bits, (ptrdiff_t dst, ptrdiff_t sst, size_t nelems))
#define FARSIDE_API_TO_ALL(T, N, op) \
    FARSIDE_API(void, N##op##_to_all, \
        (T* dest, const T* source, int nreduce, FARSIDE_API_SET, T* pWrk, long* pSync))
FARSIDE_SHMEM_OLD_SIZES(FARSIDE_API_SIZED_ON_SET)
FARSIDE_SHMEM_OLD_INTEGERS(FARSIDE_API_TO_ALL, _and)
FARSIDE_SHMEM_OLD_INTEGERS(FARSIDE_API_TO_ALL, _or)
FARSIDE_SHMEM_OLD_INTEGERS(FARSIDE_API_TO_ALL, _xor)
FARSIDE_SHMEM_OLD_ORDERED(FARSIDE_API_TO_ALL, _min)
FARSIDE_SHMEM_OLD_ORDERED(FARSIDE_API_TO_ALL, _max)
FARSIDE_SHMEM_OLD_ARITHMETIC(FARSIDE_API_TO_ALL, _sum)
FARSIDE_SHMEM_OLD_ARITHMETIC(FARSIDE_API_TO_ALL, _prod)

/* Deprecated: atomics and waits */
#define FARSIDE_API_OLD_AMO(T, N, A) \
    FARSIDE_API(T, N##_cswap, (T* dest, T cond, T value, int pe)) \
    FARSIDE_API(T, N##_finc, (T* dest, int pe)) \
    FARSIDE_API(void, N##_inc, (T* dest, int pe)) \
    FARSIDE_API(T, N##_fadd, (T* dest, T value, int pe)) \
    FARSIDE_API(void, N##_add, (T* dest, T value, int pe))
#define FARSIDE_API_OLD_EXTENDED_AMO(T, N, A) \
    FARSIDE_API(T, N##_fetch, (const T* source, int pe)) \
    FARSIDE_API(void, N##_set, (T* dest, T value, int pe)) \
    FARSIDE_API(T, N##_swap, (T* dest, T value, int pe))
#define FARSIDE_API_OLD_WAIT(T, N, A) FARSIDE_API(void, N##_wait, (T* ivar, T cmp_value))
FARSIDE_SHMEM_SIGNED(FARSIDE_API_OLD_AMO, ~)
FARSIDE_SHMEM_OLD_EXTENDED_AMO(FARSIDE_API_OLD_EXTENDED_AMO, ~)
FARSIDE_SHMEM_OLD_INTEGERS(FARSIDE_API_OLD_WAIT, ~)
FARSIDE_API(void, _wait, (long* ivar, long cmp_value))
FARSIDE_API(void, _wait_until, (long* ivar, int cmp, long cmp_value))

/* clang-format on */

#ifdef __cplusplus
}
#endif

// What libfarside-nvshmem exports. The farside_ names are only for these headers.
#pragma once

#include "state.h"

struct CUmod_st;
struct CUlib_st;

namespace farside::kernel {

// For `count` elements. If that overflows, it is more than any heap has.
FARSIDE_NVSHMEM_ANYWHERE constexpr size_t bytes_of(size_t count, size_t size) {
    return size != 0 && count > SIZE_MAX / size ? SIZE_MAX : count * size;
}

// Elements that are some elements apart.
struct Strided {
    size_t count;
    size_t element;  // in bytes
    ptrdiff_t dest_stride;
    ptrdiff_t source_stride;

    FARSIDE_NVSHMEM_ANYWHERE constexpr bool is_valid() const {
        return dest_stride >= 1 && source_stride >= 1;
    }
    // The bytes from the first's start to the last's end.
    FARSIDE_NVSHMEM_ANYWHERE constexpr size_t span_of(ptrdiff_t stride) const {
        const size_t last = bytes_of(count - 1, static_cast<size_t>(stride));
        return count == 0 ? 0 : bytes_of(last == SIZE_MAX ? last : last + 1, element);
    }
};

}  // namespace farside::kernel

#pragma GCC visibility push(default)
extern "C" {

void nvshmem_init();
int nvshmem_init_thread(int requested, int* provided);
int nvshmemx_init_attr(unsigned flags, nvshmemx_init_attr_t* attributes);
int nvshmemx_set_attr_mpi_comm_args(void* mpi_comm, nvshmemx_init_attr_t* attributes);
int nvshmemx_set_attr_uniqueid_args(int rank, int ranks, const nvshmemx_uniqueid_t* id,
                                    nvshmemx_init_attr_t* attributes);
int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t* id);
int nvshmemx_init_status();
void nvshmem_query_thread(int* provided);
void nvshmem_finalize();
// The symbol of that name is for bindings, which have NVIDIA's layout of the structure.
int nvshmemx_hostlib_init_attr(unsigned flags,
                               nvshmemx_init_attr_t* attributes) __asm__("nvshmemx_init_attr");
void nvshmemx_hostlib_finalize();

int nvshmemx_cumodule_init(CUmod_st* module);
int nvshmemx_cumodule_finalize(CUmod_st* module);
int nvshmemx_culibrary_init(CUlib_st* library);
int nvshmemx_culibrary_finalize(CUlib_st* library);

void* nvshmem_malloc(size_t size);
void* nvshmem_calloc(size_t count, size_t size);
void* nvshmem_align(size_t alignment, size_t size);
void nvshmem_free(void* block);

int nvshmemx_buffer_register(void* start, size_t bytes);
int nvshmemx_buffer_unregister(void* start);
void nvshmemx_buffer_unregister_all();
void* nvshmemx_buffer_register_symmetric(void* buffer, size_t bytes, int flags);
int nvshmemx_buffer_unregister_symmetric(void* block, size_t bytes);

// Those with a configuration also have other symbols for bindings.
int nvshmem_team_split_strided(nvshmem_team_t parent, int start, int stride, int size,
                               const nvshmem_team_config_t* config, long mask,
                               nvshmem_team_t* team) __asm__("farside_nvshmem_team_split_strided");
int nvshmem_team_split_2d(nvshmem_team_t parent, int xrange, const nvshmem_team_config_t* x_config,
                          long x_mask, nvshmem_team_t* x_team,
                          const nvshmem_team_config_t* y_config, long y_mask,
                          nvshmem_team_t* y_team) __asm__("farside_nvshmem_team_split_2d");
void nvshmem_team_get_config(nvshmem_team_t team, nvshmem_team_config_t* config) __asm__(
    "farside_nvshmem_team_get_config");
int nvshmemx_team_get_uniqueid(nvshmemx_team_uniqueid_t* id);
int nvshmemx_team_init(nvshmem_team_t* team, nvshmem_team_config_t* config, long mask, int size,
                       int rank) __asm__("farside_nvshmem_team_init");
void nvshmem_team_destroy(nvshmem_team_t team);

// Gives a module's kernels their state. It returns null, or why it cannot.
using farside_nvshmem_upload = const char* (*)(const farside::kernel::State* state);
void farside_nvshmem_add_module(int version, farside_nvshmem_upload upload);
void farside_nvshmem_remove_module(farside_nvshmem_upload upload);

// `routine` is the program's, for messages. Each of these ends the job on bad input.
int farside_nvshmem_rank(const char* routine, nvshmem_team_t team);
int farside_nvshmem_size(const char* routine, nvshmem_team_t team);
int farside_nvshmem_translate(const char* routine, nvshmem_team_t from, int rank,
                              nvshmem_team_t to);
void* farside_nvshmem_pointer(const char* routine, const void* address, int pe);
void farside_nvshmem_put(const char* routine, void* dest, const void* source, size_t bytes, int pe,
                         bool blocking);
void farside_nvshmem_get(const char* routine, void* dest, const void* source, size_t bytes, int pe,
                         bool blocking);
void farside_nvshmem_put_strided(const char* routine, void* dest, const void* source,
                                 farside::kernel::Strided shape, int pe);
void farside_nvshmem_get_strided(const char* routine, void* dest, const void* source,
                                 farside::kernel::Strided shape, int pe);
// The old value goes to `old`, unless that is null.
void farside_nvshmem_atomic(const char* routine, farside::kernel::Op op, const void* word,
                            size_t bytes, int pe, uint64_t operand, uint64_t expected, void* old);
void farside_nvshmem_signal(const char* routine, uint64_t* word, uint64_t value, int op, int pe);
void farside_nvshmem_fence(const char* routine);
void farside_nvshmem_quiet(const char* routine);
int farside_nvshmem_sync(const char* routine, nvshmem_team_t team, bool quiets);
[[noreturn]] void farside_nvshmem_exit(const char* routine, int status);

// Comes before a launch, and finishes initialising if need be.
void farside_nvshmem_prepare(const char* routine);
// Where that PE's copy is mapped, or null.
void* farside_nvshmem_locate(const char* routine, const void* address, size_t bytes, int pe);
[[noreturn]] void farside_nvshmem_fail(const char* routine, const char* cause);
}
#pragma GCC visibility pop

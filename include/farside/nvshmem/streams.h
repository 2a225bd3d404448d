// The host's routines that launch kernels.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstring>
#include <type_traits>

#include "host.h"

namespace farside::kernel {

enum class Reduction : uint8_t { sum, prod, max, min, bit_and, bit_or, bit_xor };
enum class Collective : uint8_t { broadcast, fcollect, alltoall };
// Who gets a reduction's result: each member all of it, or each its own part.
enum class Result : uint8_t { whole, scattered };

struct Element {
    enum class Kind : uint8_t { natural, integer, real, bfloat };
    uint8_t bytes;
    Kind kind;

    template <typename T>
    static constexpr Element of() {
        if (std::is_integral_v<T>)
            return {sizeof(T), std::is_signed_v<T> ? Kind::integer : Kind::natural};
        return {sizeof(T), std::is_same_v<T, __nv_bfloat16> ? Kind::bfloat : Kind::real};
    }
};

// What the library is to put on a stream. Programs compile it in, so it may not change.
struct Command {  // NOLINT(*.Padding)
    enum class Kind : uint8_t {
        put,
        get,
        put_value,
        put_signal,
        put_strided,
        get_strided,
        wait,
        quiet,
        sync,
        exchange,
        reduce,
        reduce_scatter
    };

    Kind kind = Kind::quiet;
    void* dest = nullptr;          // or the words of a wait
    const void* source = nullptr;  // or the values that they are compared with
    size_t count = 0;              // of bytes, or of elements if it has an `element`
    int pe = 0;                    // or the root
    bool completes = false;        // it blocks, or quiets
    int op = 0;                    // of any kind
    nvshmem_team_t team = NVSHMEM_TEAM_WORLD;
    Element element{};
    uint64_t* word = nullptr;
    uint64_t value = 0;
    const int* ignored = nullptr;
    Strided shape{};
};

}  // namespace farside::kernel

#pragma GCC visibility push(default)
extern "C" {

// These two return NVSHMEMX_SUCCESS, or end the job.
int farside_nvshmem_enqueue(const char* routine, const farside::kernel::Command* command,
                            cudaStream_t stream);
int farside_nvshmem_finish(const char* routine, cudaStream_t stream);

// These two are in libfarside-nvshmem-device, since only the program's own copy of CUDA's runtime
// knows its kernels. With a grid of size 0, the first launches the largest that can be resident.
int nvshmemx_collective_launch(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream);
int nvshmemx_collective_launch_query_gridsize(const void* kernel, dim3 block, void** arguments,
                                              size_t shared_bytes, int* blocks);
}
#pragma GCC visibility pop

// Each makes the command for the kernel's routine of that name.
namespace farside::kernel::command {

using Kind = Command::Kind;

inline Command put(void* dest, const void* source, size_t bytes, int pe, bool blocking) {
    return {Kind::put, dest, source, bytes, pe, blocking};
}

inline Command get(void* dest, const void* source, size_t bytes, int pe, bool blocking) {
    return {Kind::get, dest, source, bytes, pe, blocking};
}

template <typename T>
Command put_value(T* dest, T value, int pe) {
    Command made{Kind::put_value, dest, nullptr, sizeof value, pe};
    std::memcpy(&made.value, &value, sizeof value);
    return made;
}

// NOLINTNEXTLINE(*-non-const-parameter): the kernel writes to it
inline Command put_signal(void* dest, const void* source, size_t bytes, uint64_t* word,
                          uint64_t value, int op, int pe, bool blocking) {
    return {Kind::put_signal, dest, source, bytes, pe, blocking, op, 0, {}, word, value};
}

inline Command put_strided(void* dest, const void* source, Strided shape, int pe) {
    return {Kind::put_strided, dest, source, 0, pe, true, 0, 0, {}, nullptr, 0, nullptr, shape};
}

inline Command get_strided(void* dest, const void* source, Strided shape, int pe) {
    return {Kind::get_strided, dest, source, 0, pe, true, 0, 0, {}, nullptr, 0, nullptr, shape};
}

template <typename T>
Command wait(T* words, size_t count, const int* ignored, int comparison, T value,
             const T* values = nullptr) {
    return {Kind::wait,
            words,
            values,
            count,
            0,
            true,
            comparison,
            0,
            Element::of<T>(),
            nullptr,
            static_cast<uint64_t>(value),
            ignored};
}

inline Command sync(nvshmem_team_t team, bool quiets) {
    return {Kind::sync, nullptr, nullptr, 0, 0, quiets, 0, team};
}

inline Command exchange(Collective kind, nvshmem_team_t team, void* dest, const void* source,
                        size_t bytes, int root) {
    return {Kind::exchange, dest, source, bytes, root, true, static_cast<int>(kind), team};
}

template <typename T>
Command reduce(Reduction op, Result result, nvshmem_team_t team, T* dest, const T* source,
               size_t count) {
    return {result == Result::whole ? Kind::reduce : Kind::reduce_scatter,
            dest,
            source,
            count,
            0,
            true,
            static_cast<int>(op),
            team,
            Element::of<T>()};
}

inline int enqueue(const char* routine, const Command& command, cudaStream_t stream) {
    return farside_nvshmem_enqueue(routine, &command, stream);
}

inline int run(const char* routine, const Command& command, cudaStream_t stream) {
    enqueue(routine, command, stream);
    return farside_nvshmem_finish(routine, stream);
}

}  // namespace farside::kernel::command

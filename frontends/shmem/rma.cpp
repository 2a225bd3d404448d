// Puts, gets and signals. On shared memory the non-blocking forms finish at once too.

#include "base/bytes.hpp"
#include "shmem/entry.hpp"
#include "shmem/library.hpp"

namespace farside::shmem {
namespace {

using job::Access;

// Not inlined: a thousand entry points share these few bodies.
[[gnu::noinline]] void put(shmem_ctx_t ctx, void* dest, const void* source, std::size_t count,
                           std::size_t size, int pe) {
    const Target target(ctx, pe);
    const std::size_t bytes = total_bytes(count, size);
    if (bytes != 0) required(static_cast<const char*>(source), "source");
    target.stream().put(target.at(dest, bytes, Access::write), source, bytes);
}

[[gnu::noinline]] void get(shmem_ctx_t ctx, void* dest, const void* source, std::size_t count,
                           std::size_t size, int pe) {
    const Target target(ctx, pe);
    const std::size_t bytes = total_bytes(count, size);
    if (bytes != 0) required(static_cast<char*>(dest), "dest");
    target.stream().get(dest, target.at(source, bytes, Access::read), bytes);
}

template <typename T>
T get_value(shmem_ctx_t ctx, const T* source, int pe) {
    T value{};
    get(ctx, &value, source, 1, sizeof value, pe);
    return value;
}

[[gnu::noinline]] void put_strided(shmem_ctx_t ctx, void* dest, const void* source,
                                   const Strides& strides, int pe) {
    const Target target(ctx, pe);
    if (strides.empty()) return;
    required(static_cast<const char*>(source), "source");
    target.stream().put(
        target.at(dest, strides.blocks, strides.block_bytes, strides.to, Access::write), source,
        strides);
}

[[gnu::noinline]] void get_strided(shmem_ctx_t ctx, void* dest, const void* source,
                                   const Strides& strides, int pe) {
    const Target target(ctx, pe);
    if (strides.empty()) return;
    required(static_cast<char*>(dest), "dest");
    target.stream().get(
        dest, target.at(source, strides.blocks, strides.block_bytes, strides.from, Access::read),
        strides);
}

struct Signal {
    std::uint64_t* address;
    std::uint64_t value;
    int op;
};

[[gnu::noinline]] void put_signal(shmem_ctx_t ctx, void* dest, const void* source,
                                  std::size_t count, std::size_t size, const Signal& signal,
                                  int pe) {
    const Target target(ctx, pe);
    if (signal.op != SHMEM_SIGNAL_SET && signal.op != SHMEM_SIGNAL_ADD) {
        throw Error("{} is not a signal operation; use SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD",
                    signal.op);
    }
    const RemoteAddress word = target.at(signal.address, sizeof signal.value, Access::write);
    put(ctx, dest, source, count, size, pe);
    target.stream().fence();
    target.stream().atomic(signal.op == SHMEM_SIGNAL_ADD ? AtomicOp::add : AtomicOp::store, word,
                           signal.value);
}

}  // namespace
}  // namespace farside::shmem

using namespace farside::shmem;
using farside::Strides;

#define CONTIGUOUS(T, size, name, transfer)                                     \
    CTX_ROUTINE(void, name, (T * dest, const T* source, size_t nelems, int pe), \
                transfer(ctx, dest, source, nelems, size, pe))

#define SIGNALLING(T, size, name)                                                               \
    CTX_ROUTINE(void, name,                                                                     \
                (T * dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, \
                 int sig_op, int pe),                                                           \
                put_signal(ctx, dest, source, nelems, size, {sig_addr, signal, sig_op}, pe))

#define ALL_CONTIGUOUS(T, size, put_name, get_name) \
    CONTIGUOUS(T, size, put_name, put)              \
    CONTIGUOUS(T, size, put_name##_nbi, put)        \
    CONTIGUOUS(T, size, get_name, get)              \
    CONTIGUOUS(T, size, get_name##_nbi, get)        \
    SIGNALLING(T, size, put_name##_signal)          \
    SIGNALLING(T, size, put_name##_signal_nbi)

#define STRIDED(T, size, by_element, by_block, transfer)                                          \
    CTX_ROUTINE(void, by_element,                                                                 \
                (T * dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
                transfer(ctx, dest, source, Strides::of_elements(nelems, 1, dst, sst, size), pe)) \
    CTX_ROUTINE(                                                                                  \
        void, by_block,                                                                           \
        (T * dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks,   \
         int pe),                                                                                 \
        transfer(ctx, dest, source, Strides::of_elements(nblocks, bsize, dst, sst, size), pe))

#define TYPED(T, N, A)                                                           \
    CTX_ROUTINE(void, N##_p, (T * dest, T value, int pe),                        \
                put(ctx, dest, &value, 1, sizeof value, pe))                     \
    CTX_ROUTINE(T, N##_g, (const T* source, int pe), get_value(ctx, source, pe)) \
    ALL_CONTIGUOUS(T, sizeof(T), N##_put, N##_get)                               \
    STRIDED(T, sizeof(T), N##_iput, N##_ibput, put_strided)                      \
    STRIDED(T, sizeof(T), N##_iget, N##_ibget, get_strided)

#define SIZED(bits, bytes)                                       \
    ALL_CONTIGUOUS(void, bytes, _put##bits, _get##bits)          \
    STRIDED(void, bytes, _iput##bits, _ibput##bits, put_strided) \
    STRIDED(void, bytes, _iget##bits, _ibget##bits, get_strided)

FARSIDE_SHMEM_RMA(TYPED, ~)
FARSIDE_SHMEM_SIZES(SIZED)
ALL_CONTIGUOUS(void, 1, _putmem, _getmem)

CTX_ROUTINE(void, _signal_add, (uint64_t* sig_addr, uint64_t signal, int pe),
            put_signal(ctx, nullptr, nullptr, 0, 0, {sig_addr, signal, SHMEM_SIGNAL_ADD}, pe))
CTX_ROUTINE(void, _signal_set, (uint64_t* sig_addr, uint64_t signal, int pe),
            put_signal(ctx, nullptr, nullptr, 0, 0, {sig_addr, signal, SHMEM_SIGNAL_SET}, pe))

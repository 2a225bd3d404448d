// Puts, gets and signals.

#include "base/bytes.hpp"
#include "os/memory/memory_checker.hpp"
#include "shmem/library.hpp"
#include "shmem/routines/entry.hpp"

namespace farside::shmem {
namespace {

using job::Access;
using job::Blocking;

enum class Source : std::uint8_t { free, in_use, in_use_until_signal };

// What FARSIDE_CHECK, FARSIDE_STATS and FARSIDE_TRACE add, once the remote range has been checked.
void observe(const Target& target, const void* local, std::size_t bytes, Source source) {
    target.note(bytes);
    if (!is_checking() || bytes == 0) return;
    check_local(local, 1, bytes, 0);
    if (source != Source::free)
        target.watch_source(local, bytes, source == Source::in_use_until_signal);
}

Strides contiguous(std::size_t bytes) { return {1, bytes, 0, 0}; }

// A memory checker cannot follow the local buffer through the network.
void show_to_checker(const void* local, const Strides& strides, bool fills) {
    if (!os::memory_checker::muting) return;
    auto* block = static_cast<std::byte*>(const_cast<void*>(local));
    for (std::size_t i = 0; i < strides.blocks; ++i, block += fills ? strides.to : strides.from) {
        os::memory_checker::check(block, strides.block_bytes, fills);
        if (fills) os::memory_checker::on_filled({block, strides.block_bytes});
    }
}

// These two return whether the race detector has carried out the operation.
[[gnu::noinline, gnu::cold]] bool observe_put(shmem_ctx_t ctx, void* dest, const void* source,
                                              std::size_t bytes, int pe, Blocking blocking) {
    const Target target(ctx, pe);
    const job::Place to = target.at(dest, bytes, Access::write);
    observe(target, source, bytes, blocking == Blocking::no ? Source::in_use : Source::free);
    show_to_checker(source, contiguous(bytes), false);
    if (target.detector() == nullptr || bytes == 0) return false;
    target.detector()->put(target.operation(blocking), to, required(source, "source"),
                           contiguous(bytes));
    return true;
}

[[gnu::noinline, gnu::cold]] bool observe_get(shmem_ctx_t ctx, void* dest, const void* source,
                                              std::size_t bytes, int pe, Blocking blocking) {
    const Target target(ctx, pe);
    const job::Place from = target.at(source, bytes, Access::read);
    observe(target, dest, bytes, Source::free);
    show_to_checker(dest, contiguous(bytes), true);
    if (target.detector() == nullptr || bytes == 0) return false;
    target.detector()->get(target.operation(blocking), required(dest, "dest"), from,
                           contiguous(bytes));
    return true;
}

// Not inlined: a thousand entry points share these few bodies.
[[gnu::noinline, gnu::flatten]] void put(shmem_ctx_t ctx, void* dest, const void* source,
                                         std::size_t bytes, int pe, Blocking blocking) {
    if (is_observing() && observe_put(ctx, dest, source, bytes, pe, blocking)) return;
    const Target target(ctx, pe);
    if (bytes != 0) required(source, "source");
    target.channel().put(target.at(dest, bytes, Access::write), source, bytes, blocking);
}

[[gnu::noinline, gnu::flatten]] void get(shmem_ctx_t ctx, void* dest, const void* source,
                                         std::size_t bytes, int pe, Blocking blocking) {
    if (is_observing() && observe_get(ctx, dest, source, bytes, pe, blocking)) return;
    const Target target(ctx, pe);
    if (bytes != 0) required(dest, "dest");
    target.channel().get(dest, target.at(source, bytes, Access::read), bytes, blocking);
}

template <typename T>
T get_value(shmem_ctx_t ctx, const T* source, int pe) {
    T value{};
    get(ctx, &value, source, sizeof value, pe, Blocking::yes);
    return value;
}

[[gnu::noinline]] void put_strided(shmem_ctx_t ctx, void* dest, const void* source,
                                   const Strides& strides, int pe) {
    const Target target(ctx, pe);
    if (strides.empty()) return;
    required(source, "source");
    const job::Place to = target.at(dest, strides, strides.to, Access::write);
    target.note(strides.blocks * strides.block_bytes);
    if (is_checking()) check_local(source, strides.blocks, strides.block_bytes, strides.from);
    show_to_checker(source, strides, false);
    if (races::Detector* const detector = target.detector()) {
        detector->put(target.operation(Blocking::yes), to, source, strides);
    } else {
        target.channel().put(to, source, strides, Blocking::yes);
    }
}

[[gnu::noinline]] void get_strided(shmem_ctx_t ctx, void* dest, const void* source,
                                   const Strides& strides, int pe) {
    const Target target(ctx, pe);
    if (strides.empty()) return;
    required(dest, "dest");
    const job::Place from = target.at(source, strides, strides.from, Access::read);
    target.note(strides.blocks * strides.block_bytes);
    if (is_checking()) check_local(dest, strides.blocks, strides.block_bytes, strides.to);
    show_to_checker(dest, strides, true);
    if (races::Detector* const detector = target.detector()) {
        detector->get(target.operation(Blocking::yes), dest, from, strides);
    } else {
        target.channel().get(dest, from, strides, Blocking::yes);
    }
}

struct Signal {
    std::uint64_t* address;
    std::uint64_t value;
    int op;
};

[[gnu::noinline]] void put_signal(shmem_ctx_t ctx, void* dest, const void* source,
                                  std::size_t count, std::size_t size, const Signal& signal, int pe,
                                  Blocking blocking) {
    const Target target(ctx, pe);
    if (signal.op != SHMEM_SIGNAL_SET && signal.op != SHMEM_SIGNAL_ADD) {
        throw Error("{} is not a signal operation; use SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD",
                    signal.op);
    }
    const job::Place word = target.at(signal.address, sizeof signal.value, Access::write);
    check_alignment(signal.address, sizeof signal.value);
    const AtomicOp op = signal.op == SHMEM_SIGNAL_ADD ? AtomicOp::add : AtomicOp::store;
    const std::size_t bytes = total_bytes(count, size);
    if (bytes != 0) required(source, "source");
    const job::Place to = target.at(dest, bytes, Access::write);
    const job::Channel::Signal update{word, {op, sizeof signal.value, signal.value}};
    if (is_observing()) {
        target.note(sizeof signal.value);
        show_to_checker(source, contiguous(bytes), false);
        observe(target, source, bytes,
                blocking == Blocking::no ? Source::in_use_until_signal : Source::free);
        if (races::Detector* const detector = target.detector()) {
            detector->put(target.operation(blocking), to, source, contiguous(bytes), &update);
            return;
        }
    }
    target.channel().put_signal(to, source, bytes, update, blocking);
}

}  // namespace
}  // namespace farside::shmem

using namespace farside::shmem;
using farside::strides_of_elements;
using farside::total_bytes;
using farside::job::Blocking;

#define CONTIGUOUS(T, size, name, transfer, blocking)                           \
    CTX_ROUTINE(void, name, (T * dest, const T* source, size_t nelems, int pe), \
                transfer(ctx, dest, source, total_bytes(nelems, size), pe, Blocking::blocking))

#define SIGNALLING(T, size, name, blocking)                                                     \
    CTX_ROUTINE(void, name,                                                                     \
                (T * dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, \
                 int sig_op, int pe),                                                           \
                put_signal(ctx, dest, source, nelems, size, {sig_addr, signal, sig_op}, pe,     \
                           Blocking::blocking))

#define ALL_CONTIGUOUS(T, size, put_name, get_name) \
    CONTIGUOUS(T, size, put_name, put, yes)         \
    CONTIGUOUS(T, size, put_name##_nbi, put, no)    \
    CONTIGUOUS(T, size, get_name, get, yes)         \
    CONTIGUOUS(T, size, get_name##_nbi, get, no)    \
    SIGNALLING(T, size, put_name##_signal, yes)     \
    SIGNALLING(T, size, put_name##_signal_nbi, no)

#define STRIDED(T, size, by_element, by_block, transfer)                                          \
    CTX_ROUTINE(void, by_element,                                                                 \
                (T * dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
                transfer(ctx, dest, source, strides_of_elements(nelems, 1, dst, sst, size), pe))  \
    CTX_ROUTINE(                                                                                  \
        void, by_block,                                                                           \
        (T * dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks,   \
         int pe),                                                                                 \
        transfer(ctx, dest, source, strides_of_elements(nblocks, bsize, dst, sst, size), pe))

#define TYPED(T, N, A)                                                           \
    CTX_ROUTINE(void, N##_p, (T * dest, T value, int pe),                        \
                put(ctx, dest, &value, sizeof value, pe, Blocking::yes))         \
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
            put_signal(ctx, nullptr, nullptr, 0, 0, {sig_addr, signal, SHMEM_SIGNAL_ADD}, pe,
                       Blocking::no))
CTX_ROUTINE(void, _signal_set, (uint64_t* sig_addr, uint64_t signal, int pe),
            put_signal(ctx, nullptr, nullptr, 0, 0, {sig_addr, signal, SHMEM_SIGNAL_SET}, pe,
                       Blocking::no))

#include "transport/shm/accumulator.hpp"

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/bytes.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "os/processor.hpp"

namespace farside::shm {
namespace {

// Neither side need be aligned: the addends may lie in a message.
template <typename T>
[[gnu::always_inline]] inline T element_at(const std::byte* elements, std::size_t index) {
    T value;
    std::memcpy(&value, elements + (index * sizeof value), sizeof value);
    return value;
}

template <typename T>
[[gnu::always_inline]] inline void add_to_element(std::byte* elements, std::size_t index, T more) {
    const T sum = element_at<T>(elements, index) + more;
    std::memcpy(elements + (index * sizeof sum), &sum, sizeof sum);
}

template <typename T>
[[gnu::always_inline]] inline void add_reals(std::byte* to, const std::byte* from,
                                             std::size_t bytes, const Factor& factor) {
    const T scale = element_at<T>(factor.value.data(), 0);
    for (std::size_t i = 0; i < bytes / sizeof(T); ++i)
        add_to_element<T>(to, i, scale * element_at<T>(from, i));
}

template <typename T>
void add_complex(std::byte* to, const std::byte* from, std::size_t bytes, const Factor& factor) {
    const T real = element_at<T>(factor.value.data(), 0);
    const T imaginary = element_at<T>(factor.value.data(), 1);
    for (std::size_t i = 0; i < bytes / sizeof(T); i += 2) {
        const T x = element_at<T>(from, i);
        const T y = element_at<T>(from, i + 1);
        add_to_element<T>(to, i, (real * x) - (imaginary * y));
        add_to_element<T>(to, i + 1, (real * y) + (imaginary * x));
    }
}

template <typename T>
void add_atomically(std::byte* to, const std::byte* from, std::size_t bytes, const Factor& factor) {
    const T scale = element_at<T>(factor.value.data(), 0);
    for (std::size_t i = 0; i < bytes / sizeof(T); ++i) {
        std::atomic_ref(reinterpret_cast<T*>(to)[i])
            .fetch_add(scale * element_at<T>(from, i), std::memory_order_release);
    }
}

// One body, which the compiler vectorises for each of its callers.
[[gnu::always_inline]] inline void add_any(std::byte* to, const std::byte* from, std::size_t bytes,
                                           const Factor& factor) {
    switch (factor.type) {
        case Factor::Type::int32:
            add_reals<std::uint32_t>(to, from, bytes, factor);
            break;
        case Factor::Type::int64:
            add_reals<std::uint64_t>(to, from, bytes, factor);
            break;
        case Factor::Type::real:
            add_reals<float>(to, from, bytes, factor);
            break;
        case Factor::Type::real_double:
            add_reals<double>(to, from, bytes, factor);
            break;
        case Factor::Type::complex:
            add_complex<float>(to, from, bytes, factor);
            break;
        case Factor::Type::complex_double:
            add_complex<double>(to, from, bytes, factor);
    }
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void add_with_avx2(std::byte* to, const std::byte* from, std::size_t bytes,
                                           const Factor& factor) {
    add_any(to, from, bytes, factor);
}
#endif

void add_under_lock(std::byte* to, const std::byte* from, std::size_t bytes, const Factor& factor) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        add_with_avx2(to, from, bytes, factor);
        return;
    }
#endif
    add_any(to, from, bytes, factor);
}

}  // namespace

std::size_t Accumulator::add(std::size_t offset, const std::byte* from, std::size_t bytes,
                             const Factor& factor, bool may_block) {
    const std::size_t element = factor.element_bytes();
    if (factor.type <= Factor::Type::int64 &&
        reinterpret_cast<std::uintptr_t>(memory_ + offset) % element == 0) {
        (element == 4 ? add_atomically<std::uint32_t>
                      : add_atomically<std::uint64_t>)(memory_ + offset, from, bytes, factor);
        return bytes;
    }
    const std::size_t all = bytes;
    while (bytes != 0) {
        const std::size_t rest_of_zone = ZoneLocks::zone_bytes - (offset % ZoneLocks::zone_bytes);
        const std::size_t part = std::min(bytes, align_up(rest_of_zone, element));
        ZoneLocks::Lock& wanted = locks_->of_zone(offset / ZoneLocks::zone_bytes);
        if (&wanted != held_ && !lock(wanted, may_block)) break;
        add_under_lock(memory_ + offset, from, part, factor);
        offset += part;
        from += part;
        bytes -= part;
    }
    return all - bytes;
}

// Naps are counted, so that a time in which the whole job was suspended does not count.
bool Accumulator::lock(ZoneLocks::Lock& wanted, bool may_block) {
    constexpr std::int64_t spins = 256;
    constexpr std::int64_t yields = 256;
    constexpr Clock::duration nap = 250us;
    unlock();
    for (std::int64_t tries = 0; wanted.held.load(std::memory_order_relaxed) ||
                                 wanted.held.exchange(true, std::memory_order_acquire);
         ++tries) {
        if (tries < spins) {
            os::relax();
        } else if (!may_block) {
            return false;
        } else if (tries < spins + yields) {
            std::this_thread::yield();
        } else if ((tries - spins - yields) * nap < locks_->patience.load()) {
            std::this_thread::sleep_for(nap);
        } else {
            throw Error(Fault::unreachable,
                        "a process was killed or stopped in the middle of an accumulate to that "
                        "memory; to use a debugger, raise FARSIDE_TIMEOUT");
        }
    }
    held_ = &wanted;
    return true;
}

}  // namespace farside::shm

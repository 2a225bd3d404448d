#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/operations.hpp"

namespace farside::shm {

// Makes the accumulates on one range of memory atomic, whichever process does them. It lives in
// memory that they share, and starts as zeroes.
struct ZoneLocks {
    // An element belongs to the zone that it starts in. A zone is a few microseconds' work.
    static constexpr std::size_t zone_bytes = 32 * 1024UL;

    struct alignas(64) Lock {
        std::atomic<bool> held;
    };
    Lock& of_zone(std::size_t zone) { return locks.at(zone % locks.size()); }

    // For a holder that has died or been stopped.
    std::atomic<std::chrono::milliseconds> patience;
    std::array<Lock, 251> locks;  // a prime, so that equal strides do not meet on one
};

// Adds scaled elements to memory, each atomically. Aligned integers are also atomic with
// cpu::apply. It keeps its last lock, since the next row is likely to need the same.
class Accumulator {
  public:
    Accumulator(std::byte* memory, ZoneLocks& locks) : memory_(memory), locks_(&locks) {}
    Accumulator(const Accumulator&) = delete;
    Accumulator& operator=(const Accumulator&) = delete;
    ~Accumulator() { unlock(); }

    // `bytes` is a whole number of elements. Throws if it runs out of patience.
    void add(std::size_t offset, const std::byte* from, std::size_t bytes, const Factor& factor) {
        add(offset, from, bytes, factor, true);
    }
    // The same, but it stops at a lock that stays taken. Returns how many bytes it has added.
    std::size_t try_add(std::size_t offset, const std::byte* from, std::size_t bytes,
                        const Factor& factor) {
        return add(offset, from, bytes, factor, false);
    }

  private:
    std::size_t add(std::size_t offset, const std::byte* from, std::size_t bytes,
                    const Factor& factor, bool may_block);
    bool lock(ZoneLocks::Lock& wanted, bool may_block);
    void unlock() {
        if (held_ != nullptr) held_->held.store(false, std::memory_order_release);
        held_ = nullptr;
    }

    std::byte* memory_;
    ZoneLocks* locks_;
    ZoneLocks::Lock* held_ = nullptr;
};

}  // namespace farside::shm

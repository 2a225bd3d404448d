// Memory whose every byte the checker knows.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/bytes.hpp"
#include "os/memory/mapping.hpp"
#include "world.hpp"

namespace farside::sim {

// Bytes that depend on a stamp and on their place.
inline void paint(os::Bytes bytes, std::uint64_t stamp) {
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
        const std::uint64_t word = (stamp + at) * 0x9e3779b97f4a7c15;
        if (bytes.size() - at >= 8) {
            std::memcpy(&bytes[at], &word, 8);
        } else {
            std::memcpy(&bytes[at], &word, bytes.size() - at);
        }
    }
}

inline bool is_painted(os::Bytes bytes, std::uint64_t stamp) {
    bool same = true;
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
        const std::uint64_t word = (stamp + at) * 0x9e3779b97f4a7c15;
        same &= bytes.size() - at >= 8 ? std::memcmp(&bytes[at], &word, 8) == 0
                                       : std::memcmp(&bytes[at], &word, bytes.size() - at) == 0;
    }
    return same;
}

// Nothing in it is used twice in one run, so that a late touch is found whenever it comes. It is
// shared memory, which no registration cache keeps, so a run does not depend on the one before.
class Arena {
  public:
    os::Bytes take(std::size_t bytes) {
        const os::Bytes taken(start() + used_, bytes);
        used_ += align_up(bytes + 1, 64);
        if (used_ > size) throw Violation("the simulator has run out of memory");
        return taken;
    }

    // From now on nothing may write there.
    void seal(os::Bytes bytes, std::string what) {
        paint(bytes, sealed_stamp);
        sealed_.emplace_back(bytes, std::move(what));
    }
    // The same for memory of which parts may be sealed already.
    void seal_around(os::Bytes bytes, std::string what) {
        std::erase_if(sealed_, [&](const auto& part) {
            if (os::contains(bytes, part.first)) check(part.first, part.second);
            return os::contains(bytes, part.first);
        });
        seal(bytes, std::move(what));
    }
    void check_seals() const {
        for (const auto& [bytes, what] : sealed_) check(bytes, what);
    }
    static bool starts_as_sealed(os::Bytes bytes) {
        return bytes.size() >= 8 && is_painted(bytes.first(8), sealed_stamp);
    }

  private:
    static constexpr std::size_t size = 2 * GiB;
    static constexpr std::uint64_t sealed_stamp = 0x5ea1ed;

    static void check(os::Bytes bytes, const std::string& what) {
        if (!is_painted(bytes, sealed_stamp)) throw Violation("something has touched {}", what);
    }
    static std::byte* start() {
        static void* const pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                          MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (pages == MAP_FAILED) throw Violation("the simulator cannot map its memory");
        return static_cast<std::byte*>(pages);
    }

    std::size_t used_ = 0;
    std::vector<std::pair<os::Bytes, std::string>> sealed_;
};

}  // namespace farside::sim

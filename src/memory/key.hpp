#pragma once

#include <cstdint>
#include <farside/types.hpp>
#include <vector>

#include "base/codec.hpp"
#include "base/operations.hpp"

namespace farside {

// An estimate of the way from some memory out through one rail.
struct Distance {
    std::uint32_t latency_ns = 0;
    std::uint32_t megabytes_per_second = 0;

    bool operator==(const Distance&) const = default;
    static void fields(auto& self, auto& codec) {
        codec(self.latency_ns, self.megabytes_per_second);
    }
};

// How a region's owner can reach its memory, and so what else its peers may try.
enum class Backing : std::uint8_t {
    device,    // only NICs can
    process,   // its CPU can too
    mappable,  // and so can other processes on its host
    staged,    // it is a GPU's, which its CPU reaches by copies
};

// What a peer needs to reach a region. docs/keys.md gives the format.
struct Key {
    static constexpr Envelope envelope{"FSK", 1, "key"};

    struct OnRail {
        std::uint8_t rail = 0;  // an index into the owner's address
        std::uint64_t key = 0;
        std::uint64_t base = 0;  // what that rail calls the region's first byte
        Distance distance;

        bool operator==(const OnRail&) const = default;
        static void fields(auto& self, auto& codec) {
            codec(self.rail, self.key, self.base, self.distance);
        }
    };

    std::uint64_t engine = 0;
    std::uint64_t region = 0;
    std::uint64_t size = 0;
    MemoryType type = MemoryType::host;
    Rights rights = Rights::none;
    Backing backing = Backing::process;
    std::uint8_t misalignment = 0;  // of the first byte, from a multiple of 8
    std::vector<OnRail> rails;      // in the order of their indices

    Blob pack() const;
    static Key unpack(ByteView bytes);

    // Whether its owner's CPU can load from it and store to it.
    bool in_host_memory() const {
        return backing == Backing::process || backing == Backing::mappable;
    }
    // Null if the region is not registered there.
    const OnRail* on(std::size_t rail) const;

    // Whether holders of this key may do that.
    bool allows(std::size_t offset, std::size_t bytes, Rights needed) const {
        return farside::allows(rights, needed) && offset <= size && bytes <= size - offset;
    }
    bool allows(std::size_t offset, const Atomic& atomic) const {
        return allows(offset, atomic.width, atomic.needs()) && atomic.op <= AtomicOp::bit_xor &&
               backing != Backing::device && ((misalignment + offset) & (atomic.width - 1U)) == 0;
    }
    // These throw unless they may.
    void check(std::size_t offset, std::size_t bytes, Rights needed) const {
        if (!allows(offset, bytes, needed)) refuse(offset, bytes, needed);
    }
    void check(std::size_t offset, const Atomic& atomic) const {
        if (allows(offset, atomic)) return;
        check(offset, atomic.width, atomic.needs());
        refuse(offset, atomic.op, atomic.width);
    }
    [[noreturn]] void refuse(std::size_t offset, AtomicOp op, std::size_t width) const;
    [[noreturn]] void refuse(std::size_t offset, std::size_t bytes, Rights needed) const;

    bool valid() const;
    bool operator==(const Key&) const = default;
    static void fields(auto& self, auto& codec) {
        codec(self.engine, self.region, self.size, self.type, self.rights, self.backing,
              self.misalignment, self.rails);
    }
};

const char* name_of(Rights rights);

}  // namespace farside

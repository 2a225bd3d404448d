#pragma once

#include <cstdint>
#include <memory>

#include "job/races/vector_clock.hpp"

// The specification's rules: which accesses conflict, and what orders them.
namespace farside::job::races {

enum class Kind : std::uint8_t {
    program,     // a load or store of the program's own
    cpu_atomic,  // an atomic of C or C++
    buffer,      // a routine's use of the calling PE's memory
    transfer,    // a put or get, at its target
    atomic,      // an atomic or a signal, at its target
    lock,        // the release of a lock, a mutex or the like; it conflicts with nothing
};

enum class Effect : std::uint8_t {
    read,
    write,
    update,  // reads and writes at once, so the writers before it can still be seen
};

// Atomics exclude each other only if they agree in all of this.
struct AtomicType {
    std::uint8_t bytes = 0;
    bool floating = false;
    bool in_shared_domain = false;  // its context's team descends from SHMEM_TEAM_SHARED
    bool operator==(const AtomicType&) const = default;
};

// Seeing one write tells nothing about the same thread's others. A clock cannot afford a component
// for each write, so writes take turns among a few slots, and seeing one counts for the earlier
// ones in its slot. Each of these three kinds has its own.
struct Slots {
    std::uint8_t first;
    std::uint8_t count;

    std::uint8_t at(std::uint64_t turn) const {
        return static_cast<std::uint8_t>(first + (turn % count));
    }
    bool has(std::uint8_t slot) const { return slot >= first && slot - first < count; }
};
inline constexpr Slots word_slots{0, 64};    // atomics and added signals, by their word
inline constexpr Slots signal_slots{64, 8};  // signals that are set
inline constexpr Slots flag_slots{72, 48};   // words of puts, once a wait has seen them
inline constexpr std::uint8_t no_slot = 127;

struct Access {
    ThreadId thread;
    Time time = 0;
    std::uint32_t site = 0;  // in its PE's table
    Kind kind = Kind::program;
    Effect effect = Effect::read;
    bool ends_at_return = true;
    // The rest is for one-sided operations.
    std::uint16_t context = 0;
    std::uint16_t target = 0;
    std::uint8_t slot = no_slot;
    bool is_one_word = false;
    AtomicType type{};
    std::uint64_t value = 0;  // that a signal sets

    // What its thread knew at the start, apart from its own time.
    std::shared_ptr<const VectorClock> clock{};

    static void fields(auto& self, auto& codec) {
        codec(self.thread.pe, self.thread.number, self.time, self.site, self.kind, self.effect,
              self.ends_at_return, self.context, self.target, self.slot, self.is_one_word,
              self.type.bytes, self.type.floating, self.type.in_shared_domain, self.value);
    }

    bool writes() const { return effect != Effect::read; }
    bool is_programs() const { return kind == Kind::program || kind == Kind::cpu_atomic; }
    // Whether fences order it.
    bool is_delivery() const {
        return kind == Kind::atomic || (kind == Kind::transfer && writes());
    }
    // Whether a thread that sees its value learns what its own thread knew.
    bool releases() const { return writes() && kind != Kind::program && kind != Kind::buffer; }

    bool conflicts_with(const Access& other) const;
    bool has_ended_by(const VectorClock& known) const;
    bool was_issued_before(const Access& later) const;
    bool precedes(const Access& later) const;
    // Programs often load what another context has written after nothing but a barrier.
    // RMARaceBench counts that as correct, so it gets only a warning.
    bool is_trusted_by(const Access& later) const;
    // Whether a race with this access would be found as a race with the later one too.
    bool is_superseded_by(const Access& later) const;
    // Adds what is learnt by seeing it, apart from its `clock`.
    void announce_to(VectorClock& known) const;
};

}  // namespace farside::job::races

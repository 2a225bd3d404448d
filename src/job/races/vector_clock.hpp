#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/codec.hpp"

namespace farside::job::races {

// Each thread counts its own time, which rises at every operation and synchronisation.
using Time = std::uint64_t;

struct ThreadId {
    std::uint16_t pe = 0;
    std::uint16_t number = 0;  // within its PE
    bool operator==(const ThreadId&) const = default;
};

// What a component of a clock says about one thread, up to the component's time. A one-sided
// operation outlasts its call, so knowing that the thread ran is not enough.
enum class Event : std::uint8_t {
    ran,         // its calls have returned
    barriered,   // a barrier follows its operations, which completes only the default context's
    quieted,     // its operations on a context are complete
    fenced,      // a fence on a context follows them
    quieted_to,  // those with one target are complete
    delivered,   // its writes have reached one target
    seen,        // those of its writes to one target that share a slot have arrived
};

struct Key {
    static constexpr int most_pes = 1 << 16;
    static constexpr unsigned most_threads = 1 << 9;
    static constexpr unsigned most_contexts = 1 << 12;

    ThreadId thread;
    Event event = Event::ran;
    std::uint16_t context = 0;
    std::uint16_t target = 0;
    std::uint8_t slot = 0;  // below 128
};

// What a thread knows to have happened. Components that are 0 take no room.
class VectorClock {
  public:
    Time at(const Key& key) const;
    void raise(const Key& key, Time time);
    void join(const VectorClock& other);

    // Visits a copy, so the visitor may raise components.
    template <typename Visit>
    void for_each(int pe, Event event, Visit visit) const {
        for (const Component& each : components_of(pe)) {
            if (const Key key = unpack(each.key); key.event == event) visit(key, each.time);
        }
    }
    // Whether it knows of any PE's second thread.
    bool has_threads() const;

    ByteView bytes() const { return std::as_bytes(std::span(components_)); }
    static VectorClock from(ByteView bytes);
    bool operator==(const VectorClock&) const = default;

  private:
    struct Component {
        std::uint64_t key;
        Time time;
        bool operator==(const Component&) const = default;
    };
    static Key unpack(std::uint64_t key);
    std::vector<Component> components_of(int pe) const;

    std::vector<Component> components_;  // by key
};

}  // namespace farside::job::races

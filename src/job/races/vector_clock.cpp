#include "job/races/vector_clock.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace farside::job::races {
namespace {

// In this order, a context's `quieted` comes just before the components that it makes redundant.
constexpr int target_shift = 7;
constexpr int event_shift = 23;
constexpr int context_shift = 26;
constexpr int thread_shift = 38;
constexpr int pe_shift = 47;

std::uint64_t pack(const Key& key) {
    using Wide = std::uint64_t;
    return Wide{key.thread.pe} << pe_shift | Wide{key.thread.number} << thread_shift |
           Wide{key.context} << context_shift | static_cast<Wide>(key.event) << event_shift |
           Wide{key.target} << target_shift | key.slot;
}

}  // namespace

Key VectorClock::unpack(std::uint64_t key) {
    const auto bits = [&](int from, int to) {
        return static_cast<std::uint16_t>(key >> from & ((1U << (to - from)) - 1));
    };
    return {{bits(pe_shift, 63), bits(thread_shift, pe_shift)},
            static_cast<Event>(bits(event_shift, context_shift)),
            bits(context_shift, thread_shift),
            bits(target_shift, event_shift),
            static_cast<std::uint8_t>(bits(0, target_shift))};
}

Time VectorClock::at(const Key& key) const {
    const std::uint64_t packed = pack(key);
    const auto found = std::ranges::lower_bound(components_, packed, {}, &Component::key);
    return found != components_.end() && found->key == packed ? found->time : 0;
}

void VectorClock::raise(const Key& key, Time time) {
    const std::uint64_t packed = pack(key);
    const auto found = std::ranges::lower_bound(components_, packed, {}, &Component::key);
    if (found != components_.end() && found->key == packed) {
        found->time = std::max(found->time, time);
    } else {
        components_.insert(found, {packed, time});
    }
}

void VectorClock::join(const VectorClock& other) {
    std::vector<Component> both;
    both.reserve(components_.size() + other.components_.size());
    std::ranges::merge(components_, other.components_, std::back_inserter(both), {},
                       &Component::key, &Component::key);
    components_.clear();
    Component quiet{};
    for (const Component& each : both) {
        if (!components_.empty() && components_.back().key == each.key) {
            components_.back().time = std::max(components_.back().time, each.time);
        } else if (each.key >> context_shift != quiet.key >> context_shift ||
                   each.time > quiet.time) {
            components_.push_back(each);
        }
        if (unpack(each.key).event == Event::quieted) quiet = components_.back();
    }
}

std::vector<VectorClock::Component> VectorClock::components_of(int pe) const {
    const auto range =
        std::ranges::equal_range(components_, static_cast<std::uint64_t>(pe), {},
                                 [](const Component& each) { return each.key >> pe_shift; });
    return {range.begin(), range.end()};
}

bool VectorClock::has_threads() const {
    return std::ranges::any_of(
        components_, [](const Component& each) { return unpack(each.key).thread.number != 0; });
}

VectorClock VectorClock::from(ByteView bytes) {
    VectorClock clock;
    clock.components_.resize(bytes.size() / sizeof(Component));
    std::ranges::copy(bytes.first(clock.bytes().size()),
                      std::as_writable_bytes(std::span(clock.components_)).begin());
    return clock;
}

}  // namespace farside::job::races

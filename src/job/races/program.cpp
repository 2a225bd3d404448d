// The Detector's part for what instrumentation reports: loads, stores and threads.

#include "job/races/detector.hpp"

namespace farside::job::races {
namespace {

Range byte_at(const void* object) {
    return {reinterpret_cast<std::uintptr_t>(object), reinterpret_cast<std::uintptr_t>(object) + 1};
}

}  // namespace

void Detector::on_pointer(int pe) {
    if (pe == job_.pe()) return;
    const SymmetricMemory& memory = job_.memory();
    const std::scoped_lock lock(mutex_);
    for (std::size_t index = 0; index < memory.segments().size(); ++index) {
        const SymmetricMemory::Segment& segment = memory.segments()[index];
        const auto start = reinterpret_cast<std::uintptr_t>(memory.pointer({index, 0}, pe));
        const std::size_t bytes =
            index == SymmetricMemory::heap_segment ? memory.heap().size() : segment.size.load();
        if (segment.writable && start != 0) views_[start] = {start + bytes, pe, index};
    }
    has_views_ = true;
}

std::optional<Place> Detector::find_in_views(std::uintptr_t address) {
    if (!has_views_) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    const auto next = views_.upper_bound(address);
    if (next == views_.begin()) return std::nullopt;
    const auto& [start, view] = *std::prev(next);
    if (address >= view.end) return std::nullopt;
    return Place{nullptr, view.pe, {view.segment, address - start}};
}

bool Detector::on_accesses(const void* site, bool writes, std::span<const Range> ranges) {
    const Access access =
        stamp({"", site}, Kind::program, writes ? Effect::write : Effect::read, false);
    // Neighbours in the list are mostly of one kind, and go together.
    const auto stays = [&](const Range& range) {
        return has_threads() || is_symmetric(range.start);
    };
    bool polled = false;
    while (!ranges.empty()) {
        std::size_t count = 1;
        if (const std::optional<Place> there = find_in_views(ranges[0].start)) {
            inspector_.submit(
                there->pe, {access, there->address, Blocks::of(ranges[0].end - ranges[0].start)});
        } else {
            const bool stay = stays(ranges[0]);
            while (count < ranges.size() && stays(ranges[count]) == stay &&
                   !find_in_views(ranges[count].start))
                ++count;
            if (const auto known = inspector_.record(access, ranges.first(count), stay)) {
                learn(*known);
                polled = true;
            }
        }
        ranges = ranges.subspan(count);
    }
    return polled;
}

// Whatever order the program asks for, each counts as an acquire or a release.
void Detector::on_atomic(const void* site, bool writes, Range word) {
    std::optional<Place> place = find_in_views(word.start);
    if (!place && is_symmetric(word.start)) {
        place = {
            nullptr, job_.pe(),
            job_.memory().locate(reinterpret_cast<const void*>(word.start), 1, job::Access::read)};
    }
    if (!place) {
        const auto* const object = reinterpret_cast<const void*>(word.start);
        writes ? on_release(object) : on_acquire(object);
        return;
    }
    Request request{
        stamp({"", site}, Kind::cpu_atomic, writes ? Effect::update : Effect::read, writes),
        place->address, Blocks::of(word.end - word.start)};
    request.observes = !writes;
    learn(inspector_.submit(place->pe, request).known);
    if (place->pe != job_.pe()) inspector_.flush();
}

void Detector::on_release(const void* object) {
    if (!has_threads()) return;
    const Range range = byte_at(object);
    inspector_.record(stamp({"", nullptr}, Kind::lock, Effect::update, true), {&range, 1}, true);
}

void Detector::on_acquire(const void* object) {
    if (!has_threads()) return;
    VectorClock known;
    inspector_.with_shadow([&](Shadow& shadow) { shadow.observe(byte_at(object), known); });
    learn(known);
}

void Detector::on_free(const void* site, Range memory) {
    if (site != nullptr) {
        inspector_.record(stamp({"", site}, Kind::program, Effect::write, false), {&memory, 1},
                          false);
    }
    inspector_.with_shadow([&](Shadow& shadow) { shadow.clear(memory); });
}

}  // namespace farside::job::races

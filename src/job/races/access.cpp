#include "job/races/access.hpp"

namespace farside::job::races {
namespace {

// A put's source is free once the put has arrived. Only a quiet completes what is fetched.
bool ends_by_arriving(const Access& access) {
    return access.is_delivery() || (access.kind == Kind::buffer && !access.writes());
}

bool share_route(const Access& one, const Access& other) {
    return one.thread.pe == other.thread.pe && one.context == other.context &&
           one.target == other.target;
}

}  // namespace

bool Access::conflicts_with(const Access& other) const {
    if ((!writes() && !other.writes()) || kind == Kind::lock || other.kind == Kind::lock)
        return false;
    // Races that involve no other PE and no routine are ThreadSanitizer's to find.
    if (is_programs() && other.is_programs() && thread.pe == other.thread.pe) return false;
    if (kind != other.kind) return true;
    return kind == Kind::atomic ? type != other.type : kind != Kind::cpu_atomic;
}

bool Access::has_ended_by(const VectorClock& known) const {
    if (ends_at_return) return known.at({thread}) >= time;
    if (known.at({thread, Event::quieted, context}) >= time ||
        known.at({thread, Event::quieted_to, context, target}) >= time)
        return true;
    return ends_by_arriving(*this) &&
           (known.at({thread, Event::delivered, context, target}) >= time ||
            known.at({thread, Event::seen, context, target, slot}) >= time);
}

bool Access::was_issued_before(const Access& later) const {
    return thread == later.thread || later.clock->at({thread}) >= time;
}

bool Access::precedes(const Access& later) const {
    // The parts of one operation have the same time.
    if (thread == later.thread && (ends_at_return || time == later.time)) return true;
    if (has_ended_by(*later.clock)) return true;
    return is_delivery() && later.is_delivery() && share_route(*this, later) &&
           later.clock->at({thread, Event::fenced, context}) >= time;
}

bool Access::is_trusted_by(const Access& later) const {
    return is_delivery() && later.kind == Kind::program && !later.writes() &&
           later.clock->at({thread, Event::barriered}) >= time;
}

bool Access::is_superseded_by(const Access& later) const {
    const bool alike = kind == later.kind && effect == later.effect && type == later.type;
    if (alike && thread == later.thread && ends_at_return == later.ends_at_return &&
        share_route(*this, later) && slot == later.slot)
        return true;
    const bool conflicts_with_all = later.effect == Effect::write && later.kind != Kind::atomic;
    return (alike || conflicts_with_all) && precedes(later);
}

void Access::announce_to(VectorClock& known) const {
    known.raise({thread}, time);
    if (!is_delivery()) return;
    if (!ends_at_return && slot != no_slot)
        known.raise({thread, Event::seen, context, target, slot}, time);
    clock->for_each(thread.pe, Event::fenced, [&](const Key& fence, Time until) {
        if (fence.context == context)
            known.raise({fence.thread, Event::delivered, context, target}, until);
    });
}

}  // namespace farside::job::races

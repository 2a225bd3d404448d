// Events, and what asks for them.

#include <poll.h>

#include "cxx/access.hpp"

namespace farside {

using detail::Access;

std::vector<Event> Engine::take_events(EventKinds kinds, Deadline deadline) const {
    rma::Engine& engine = Access::engine(*this);
    rma::EventQueue& events = engine.events();
    const auto any = [&] { return events.has(kinds); };
    if (!any()) engine.look_for_events();
    std::vector<Event> taken = events.take(kinds);
    if (!taken.empty() || deadline == Deadline::min()) return taken;

    engine.wait(any, std::min(deadline, Clock::now() + 200us));
    const Result<int> descriptor = event_descriptor(kinds);
    pollfd readable{descriptor.ok() ? descriptor.value() : -1, POLLIN, 0};
    const Clock::duration longest_nap = descriptor.ok() ? 1s : 1ms;
    for (Clock::time_point now = Clock::now();
         (taken = events.take(kinds)).empty() && now < deadline; now = Clock::now()) {
        const Clock::duration nap = std::min(deadline - now, longest_nap);
        const timespec timeout{nap / 1s, (nap % 1s) / 1ns};
        ::ppoll(&readable, 1, &timeout, nullptr);
    }
    return taken;
}

Result<int> Engine::event_descriptor(EventKinds kinds) const {
    return detail::attempt([&] { return Access::engine(*this).events().descriptor(kinds); });
}

void Peer::watch() const { static_cast<void>(Access::engine(*this).watch(detail::inside(*this))); }

void Completion::watch(std::uint64_t tag) const {
    Access::stream_of(*this).watch(Access::ticket_of(*this), tag);
}

}  // namespace farside

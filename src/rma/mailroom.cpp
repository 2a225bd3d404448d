#include "rma/mailroom.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/error.hpp"

namespace farside::rma {
namespace {

// Beyond this a link is unlikely to be merely full, and each try may start a connection.
constexpr Clock::duration stuck_after = 100ms;
constexpr Clock::duration longest_between_tries = 250ms;

}  // namespace

void Mailroom::send(Link link, Message message, int file) {
    message.window = window_;
    if (const auto owed = receipts_.extract(link)) message.receipt = owed.mapped();
    const std::array parts = message.encode(heading_);
    if (!holds_any_for(link) && hand_over(link, parts, file)) return;
    Backlog& backlog = backlogs_[link];
    backlog.parcels.push_back(
        {Buffer::copy_of(parts), os::Fd(file < 0 ? -1 : ::fcntl(file, F_DUPFD_CLOEXEC, 3))});
    next_try_ = std::min(next_try_, backlog.next_try);
}

void Mailroom::owe_receipt(Link link, std::uint64_t cookie, std::uint64_t request) {
    if (const auto owed = receipts_.find(link); owed != receipts_.end()) {
        Receipt& receipt = owed->second;
        if (receipt.cookie == cookie && request - receipt.first < Request::widest_window) {
            receipt.applied |= 1U << (request - receipt.first);
            return;
        }
        send_receipt(link);
    }
    if (receipts_.empty()) owing_since_ = Clock::now();
    receipts_[link] = {cookie, request, 1};
}

void Mailroom::send_receipt(Link link) {
    if (const auto owed = receipts_.find(link); owed != receipts_.end())
        send(link, {owed->second.cookie, Blank{}});
}

void Mailroom::send_receipts(Clock::time_point owed_since) {
    if (owing_since_ > owed_since) return;
    while (!receipts_.empty()) send_receipt(receipts_.begin()->first);
}

void Mailroom::forget(Link link) {
    backlogs_.erase(link);
    receipts_.erase(link);
}

// Returns whether we are rid of it.
bool Mailroom::hand_over(Link link, Parts message, int file) {
    try {
        return link.rail->send(link.destination, message, file);
    } catch (const Error& error) {
        lost_.emplace(link, error.what());
        return true;
    }
}

bool Mailroom::retry(RailEvents& events) {
    if (backlogs_.empty() && lost_.empty()) return false;
    const Clock::time_point now = Clock::now();
    if (now < next_try_ && lost_.empty()) return false;
    next_try_ = Clock::time_point::max();
    bool moved = false;
    for (auto& [link, backlog] : backlogs_) {
        if (now >= backlog.next_try) moved = retry(link, backlog, now) || moved;
        next_try_ = std::min(next_try_, backlog.next_try);
    }
    std::erase_if(backlogs_, [](const auto& entry) { return entry.second.parcels.empty(); });
    for (const auto& [link, why] : std::exchange(lost_, {})) {
        events.on_lost(*link.rail, link.destination, why);
    }
    return moved;
}

bool Mailroom::retry(Link link, Backlog& backlog, Clock::time_point now) {
    auto& parcels = backlog.parcels;
    const std::size_t held = parcels.size();
    while (!parcels.empty() &&
           hand_over(link, std::array{parcels[0].bytes.view()}, parcels[0].file.get())) {
        parcels.pop_front();
        backlog.last_moved = now;
    }
    const Clock::duration stuck = now - backlog.last_moved;
    if (stuck > stuck_after) backlog.next_try = now + std::min(stuck / 10, longest_between_tries);
    if (stuck > patience_)
        lost_.emplace(link, fmt::format("it took no message for {} s", in_seconds(patience_)));
    return parcels.size() != held;
}

bool Mailroom::busy() const {
    return std::ranges::any_of(backlogs_, [](const auto& entry) {
        return Clock::now() - entry.second.last_moved <= stuck_after;
    });
}

}  // namespace farside::rma

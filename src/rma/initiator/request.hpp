#pragma once

#include <algorithm>
#include <atomic>

#include "base/clock.hpp"
#include "base/list.hpp"
#include "rma/ticket.hpp"
#include "rma/work.hpp"

namespace farside::rma {

class Connection;
struct Binding;
struct Part;
struct StreamState;

// An operation under way, or a batch of small ones. Only its `stamp` may be read without its
// worker's lock.
//
// An operation on several regions is a group. Its leader stands in the stream's sequence, and has a
// member for each region in place of parts.
struct Request {
    enum class State : std::uint8_t {
        free,
        open,     // a batch that its stream is filling
        held,     // in its stream's sequence, perhaps behind a fence
        queued,   // at its connection, with parts still to be made
        pinning,  // the same, but its local memory must be registered first
        issued,   // only its parts are left
    };

    Ticket ticket() const {
        return {&stamp, stamp.load(std::memory_order_relaxed) >> Ticket::flag_bits};
    }
    [[gnu::always_inline]] void raise(std::uint64_t flag) {
        stamp.store(stamp.load(std::memory_order_relaxed) | flag, std::memory_order_release);
    }
    void set_index(std::size_t index) { stamp = Ticket::first_stamp(index); }

    bool has_failed() const { return !status.ok(); }
    void fail(const Status& cause) {
        if (status.ok() && !cause.ok()) status = cause;
    }
    // The one that has its signal.
    Request& root() { return leader != nullptr ? *leader : *this; }
    // A member fails with its leader. Returns whether it has failed.
    bool follow_leader() {
        if (leader != nullptr) fail(leader->status);
        return has_failed();
    }
    // Null for a piece in host memory.
    const LocalRegion* device_of(const Piece& piece) const {
        const auto found = std::ranges::find_if(devices, [&](const auto& device) {
            return os::contains(device->range, {static_cast<std::byte*>(piece.local), piece.bytes});
        });
        return found == devices.end() ? nullptr : found->get();
    }

    std::atomic<std::uint64_t> stamp = 0;
    State state = State::free;
    bool is_batch = false;
    bool fenced = false;
    bool prompt = false;         // it asks to be answered at once
    bool watched = false;        // its end is an event
    bool in_doubt = false;       // it has failed, but may yet take effect at the target
    std::uint64_t position = 0;  // in its stream
    std::size_t weight = 0;      // towards the stream's bound
    std::size_t parts = 0;       // under way
    std::uint64_t number = 0;    // of a batch, once it has been issued
    StreamState* stream = nullptr;
    Binding* binding = nullptr;  // that of the current step
    Part* batch = nullptr;       // until it is issued
    Status status;

    // The rest is not for batches.
    Work work;
    Binding* signal_binding = nullptr;  // for the atomic or the notice that follows its data
    Request* leader = nullptr;
    std::vector<Request*> members;  // until they start
    bool only_leases = false;       // it connects and gets the key vouched for, and moves nothing
    bool loose = false;             // some part keeps no order with others
    bool cannot_pin = false;
    // For a put whose signal may leave early: see signals.cpp.
    struct Early {
        Connection* connection = nullptr;  // null unless it may
        std::size_t bytes_after = 0;       // in later members
        std::size_t counted = 0;           // parts
        bool is_ready = false;             // all its data has arrived, or is posted and counted
        // The rest is for the root.
        std::size_t unready = 0;  // itself, or members
        std::uint8_t counter = 0;
        Part* signal = nullptr;  // until it is answered
        bool has_signalled = false;
    } early;
    std::optional<Clock::time_point> failing_since;  // none of its transfers has arrived since
    std::vector<std::shared_ptr<const LocalRegion>> devices;  // that hold local pieces
    std::vector<std::shared_ptr<Registration>> pins;          // of other local pieces

    ListHook<Request> in_stream;
    ListHook<Request> in_queue;
    Request* next_free = nullptr;
};

using RequestQueue = List<Request, &Request::in_queue>;

}  // namespace farside::rma

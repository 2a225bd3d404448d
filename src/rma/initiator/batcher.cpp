#include "rma/initiator/batcher.hpp"

namespace farside::rma {
namespace {

// A few times what sending a message costs, so that sending every operation alone costs little.
constexpr Clock::duration lone_after = 20us;
constexpr Clock::duration longest_wait_in_session = 10ms;
// This bounds their memory, however many peers there are.
constexpr std::size_t most_open_batches = 1024;

}  // namespace

bool Batcher::open(StreamState& stream, const void* destination, Request& batch) {
    const Clock::time_point now = worker_.read_clock();
    const bool in_session = stream.in_session.load(std::memory_order_relaxed);
    const bool first = !stream.batches.any();
    if (first && !in_session) {
        // What follows a fence is often the flag that announces a lone put.
        const bool lone = now - stream.batches_closed_at >= lone_after;
        const bool flag = !lone && stream.last_was_lone && stream.sequence.just_fenced();
        stream.last_was_lone = lone;
        if (lone || flag) {
            add(stream, batch);
            send(stream);
            return false;
        }
    }
    const bool too_many = stream.batches.count() == most_open_batches;
    if (too_many) close(stream);
    Request* const full = stream.batches.open(destination, batch);
    if (stream.batches.count() == 1) {
        if (!filling_.contains(stream)) filling_.push_back(stream);
        stream.filler = std::this_thread::get_id();
        stream.due = now + (in_session ? longest_wait_in_session : longest_wait);
        find_next_due();
    }
    if (full != nullptr) {
        stream.sequence.expect_no_flush();  // more are coming
        add(stream, *full, true);
    } else if (!too_many) {
        return false;
    }
    initiator_.start_ready(stream);
    initiator_.advance();
    return true;
}

void Batcher::close_open(StreamState& stream) {
    stream.batches.close_all([&](Request& batch) { add(stream, batch); });
    filling_.remove(stream);
    find_next_due();
}

bool Batcher::send_due(Clock::time_point time, bool mine) {
    bool sent = false;
    for (StreamState& stream : filling_) {
        if (stream.due > time && !(mine && stream.filler == std::this_thread::get_id())) continue;
        send(stream);
        sent = true;
    }
    return sent;
}

void Batcher::find_next_due() {
    Clock::time_point first = Clock::time_point::max();
    for (const StreamState& stream : filling_) first = std::min(first, stream.due);
    next_due_.store(first, std::memory_order_relaxed);
}

}  // namespace farside::rma

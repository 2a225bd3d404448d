#include "rma/batcher.hpp"

#include <algorithm>

namespace farside::rma {
namespace {

// A few times what sending a message costs, so that sending every operation alone costs little.
constexpr Clock::duration lone_after = 20us;
constexpr Clock::duration longest_wait_in_session = 10ms;

}  // namespace

void Batcher::on_opened(Stream& stream, OpenBatches::Opened opened, Clock::time_point now) {
    if (opened.first && !stream.in_session) {
        // What follows a fence is often the flag that announces a lone put.
        const bool lone = now - stream.batches_closed_at >= lone_after;
        const bool flag = !lone && stream.last_was_lone && stream.just_fenced();
        stream.last_was_lone = lone;
        if (lone || flag) {
            send(stream);
            return;
        }
    }
    const Clock::time_point due =
        now + (stream.in_session ? longest_wait_in_session : longest_wait);
    const auto listed = std::ranges::find_if(
        waiting_, [&](const Waiting& each) { return each.stream.get() == &stream; });
    if (listed == waiting_.end()) {
        waiting_.push_back({stream.shared_from_this(), std::this_thread::get_id(), due});
    } else if (opened.only) {
        listed->due = due;
    }
    find_next_due();
    for (const std::shared_ptr<Operation>& batch : stream.batches().take_full()) {
        stream.add(batch);
        batch->prompt = false;  // more are coming
    }
    initiator_.start_ready(stream);
    initiator_.advance();
}

void Batcher::close(Stream& stream) {
    if (stream.batches().any()) {
        for (const std::shared_ptr<Operation>& batch : stream.batches().take_all())
            stream.add(batch);
        stream.batches().settle();
    }
    if (std::erase_if(waiting_,
                      [&](const Waiting& each) { return each.stream.get() == &stream; }) != 0) {
        find_next_due();
    }
}

bool Batcher::send_due(Clock::time_point time, bool mine) {
    const auto is_due = [&](const Waiting& each) {
        return each.due <= time || (mine && each.thread == std::this_thread::get_id());
    };
    for (bool sent = false;; sent = true) {
        const auto due = std::ranges::find_if(waiting_, is_due);
        if (due == waiting_.end()) return sent;
        send(*std::shared_ptr(due->stream));
    }
}

void Batcher::send(Stream& stream, const std::shared_ptr<Operation>& last) {
    close(stream);
    if (last) {
        stream.add(last);
        stream.last_was_lone = true;
    }
    initiator_.start_ready(stream);
    initiator_.advance();
    stream.batches_closed_at = Clock::now();
}

void Batcher::find_next_due() {
    const auto first = std::ranges::min_element(waiting_, {}, &Waiting::due);
    next_due_ = first == waiting_.end() ? Clock::time_point::max() : first->due;
}

}  // namespace farside::rma

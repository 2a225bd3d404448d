#include "launcher/line_merger.hpp"

#include <algorithm>

namespace farside::launcher {

std::size_t LineMerger::add_stream(bool may_prompt) {
    streams_.emplace_back().may_prompt = may_prompt;
    return streams_.size() - 1;
}

void LineMerger::append(std::size_t stream, std::string_view text, Clock::time_point now) {
    Stream& to = streams_[stream];
    const std::size_t newline = text.rfind('\n');
    if (newline != std::string_view::npos || to.held.size() == to.whole_lines) to.line_began = now;
    if (newline != std::string_view::npos) to.whole_lines = to.held.size() + newline + 1;
    to.held += text;
}

bool LineMerger::Stream::tail_is_due(Clock::time_point now) const {
    return !held.empty() &&
           (closed || held.size() >= most_held || (may_prompt && now - line_began >= prompt_delay));
}

void LineMerger::show(Stream& stream, std::size_t bytes) {
    if (bytes == 0) return;
    write_(std::string_view(stream.held).substr(0, bytes));
    stream.held.erase(0, bytes);
    stream.whole_lines = 0;
}

bool LineMerger::end_open_line(Stream& open, Clock::time_point now) {
    if (open.whole_lines != 0) {
        show(open, open.whole_lines);
        return true;
    }
    show(open, open.held.size());
    const auto waits = [&](const Stream& other) {
        return other.whole_lines != 0 || other.tail_is_due(now);
    };
    if (std::ranges::none_of(streams_, waits)) return false;

    if (!others_waiting_since_) others_waiting_since_ = now;
    const auto full = [](const Stream& other) { return other.held.size() >= most_held; };
    if (!open.closed && now - *others_waiting_since_ < patience &&
        std::ranges::none_of(streams_, full)) {
        return false;
    }
    write_("\n");
    return true;
}

bool LineMerger::flush(Clock::time_point now) {
    while (!open_line_ || end_open_line(streams_[*open_line_], now)) {
        open_line_.reset();
        others_waiting_since_.reset();
        for (Stream& stream : streams_) show(stream, stream.whole_lines);
        const auto due =
            std::ranges::find_if(streams_, [&](const Stream& s) { return s.tail_is_due(now); });
        if (due == streams_.end()) break;
        open_line_ = static_cast<std::size_t>(due - streams_.begin());
    }
    return others_waiting_since_.has_value() ||
           std::ranges::any_of(streams_, [](const Stream& stream) {
               return stream.may_prompt && !stream.held.empty();
           });
}

}  // namespace farside::launcher

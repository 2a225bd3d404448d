#include "transport/tcp/frames.hpp"

#include <algorithm>
#include <cerrno>

namespace farside::tcp {
namespace {

// 0 if it is out of bounds.
std::size_t length_in(ByteView frame) {
    FrameLength length = 0;
    std::memcpy(&length, frame.data(), sizeof length);
    return length <= longest_message ? length : 0;
}

}  // namespace

std::ptrdiff_t FrameReader::read(Socket& socket, os::Bytes scratch, EndpointEvents& events) {
    if (is_placing()) {
        // The kernel would refuse an unwritable buffer for ever. A copy faults, as on other rails.
        const std::ptrdiff_t result = read_in_place(socket, scratch, events);
        if (result != -EFAULT) return result;
    }
    const std::ptrdiff_t result = socket.read({&scratch, 1});
    if (result <= 0) return result;
    return consume(scratch.first(static_cast<std::size_t>(result)), events) ? result : -EPROTO;
}

std::ptrdiff_t FrameReader::read_in_place(Socket& socket, os::Bytes scratch,
                                          EndpointEvents& events) {
    const EndpointEvents::Places places = places_of_rest(events);
    std::array<os::Bytes, Socket::most_pieces> pieces;
    const std::size_t listed = std::min(places.size(), pieces.size() - 1);
    std::size_t room = 0;
    for (std::size_t i = 0; i < listed; ++i) room += (pieces[i] = places[i]).size();
    // One long payload is likely to be followed by another.
    pieces[listed] = places.empty() ? scratch : scratch.first(lead_bytes);
    const std::ptrdiff_t result = socket.read({pieces.data(), listed + 1});
    if (result <= 0) return result;
    const auto count = static_cast<std::size_t>(result);
    const std::size_t placed = std::min(count, room);
    if (placed != 0) advance(placed, events);
    return consume(scratch.first(count - placed), events) ? result : -EPROTO;
}

bool FrameReader::consume(ByteView bytes, EndpointEvents& events) {
    while (!bytes.empty()) {
        if (is_placing()) {
            std::size_t count = std::min(left_, bytes.size());
            if (const EndpointEvents::Places places = places_of_rest(events); !places.empty())
                count = EndpointEvents::scatter(bytes.first(count), places);
            bytes = bytes.subspan(count);
            advance(count, events);
            continue;
        }
        const std::size_t length =
            held_.empty() && bytes.size() > sizeof(FrameLength) ? length_in(bytes) : 0;
        if (length != 0 && sizeof(FrameLength) + length <= bytes.size()) {
            events.deliver(bytes.subspan(sizeof(FrameLength), length));
            bytes = bytes.subspan(sizeof(FrameLength) + length);
        } else if (!hold(bytes, events)) {
            return false;
        }
    }
    return true;
}

// Takes bytes up to the next point at which more is known: the length, the head, or the end.
bool FrameReader::hold(ByteView& bytes, EndpointEvents& events) {
    const auto fill_to = [&](std::size_t size) {
        const std::size_t count = std::min(size - std::min(size, held_.size()), bytes.size());
        append(held_, bytes.data(), count);
        bytes = bytes.subspan(count);
        return held_.size() >= size;
    };
    if (!fill_to(sizeof(FrameLength))) return true;
    const std::size_t length = length_in(held_);
    if (length == 0) return false;
    if (length > EndpointEvents::head_bytes && held_.size() < lead_bytes) {
        if (!fill_to(lead_bytes)) return true;
        payload_bytes_ = length - EndpointEvents::head_bytes;
        if (const auto places = events.place(head(), payload_bytes_, 0)) {
            left_ = payload_bytes_;
            dropping_ = places->empty();
            return true;
        }
    }
    if (fill_to(sizeof(FrameLength) + length)) {
        events.on_message(head(), -1);
        held_ = Blob();
    }
    return true;
}

// Empty if the payload is no longer wanted.
EndpointEvents::Places FrameReader::places_of_rest(EndpointEvents& events) {
    if (dropping_) return {};
    const EndpointEvents::Places places =
        events.place(head(), payload_bytes_, payload_bytes_ - left_)
            .value_or(EndpointEvents::Places());
    dropping_ = places.empty();
    return places;
}

void FrameReader::advance(std::size_t bytes, EndpointEvents& events) {
    left_ -= bytes;
    if (left_ != 0) return;
    if (!dropping_) events.on_placed(head());
    held_.clear();
}

void FrameQueue::send(Socket* socket, const Outgoing& message, std::vector<void*>& done) {
    const auto length = static_cast<FrameLength>(message.size());
    const std::array pieces{std::as_bytes(std::span<const FrameLength>(&length, 1)), message.head,
                            message.payload};
    const bool goes_now = socket != nullptr && empty();
    if (goes_now && message.list.empty()) {
        // An error shows when the socket is read, or at the next flush.
        written_ = static_cast<std::size_t>(std::max<std::ptrdiff_t>(socket->write(pieces), 0));
        if (written_ == sizeof length + length) {
            if (message.context != nullptr) done.push_back(message.context);
            written_ = 0;
            return;
        }
    }
    Frame& frame =
        frames_.emplace_back(Frame{{}, {message.payload}, sizeof length + length, message.context});
    frame.borrowed.insert(frame.borrowed.end(), message.list.begin(), message.list.end());
    append(frame.copied, &length, sizeof length);
    append(frame.copied, message.head.data(), message.head.size());
    copied_bytes_ += frame.copied.size();
    if (message.context == nullptr && !message.lasts) copy_payload(frame);
    if (goes_now && !message.list.empty()) flush(*socket, done);
}

bool FrameQueue::flush(Socket& socket, std::vector<void*>& done) {
    std::array<ByteView, Socket::most_pieces> pieces;
    std::size_t count = 0;
    std::size_t skipped = written_;
    std::size_t total = 0;
    const auto add = [&](ByteView piece) {
        const std::size_t behind = std::min(skipped, piece.size());
        skipped -= behind;
        total += piece.size() - behind;
        if (behind != piece.size() && count != pieces.size())
            pieces[count++] = piece.subspan(behind);
    };
    // The worker serves nobody else while the kernel copies.
    for (auto frame = frames_.begin();
         frame != frames_.end() && count != pieces.size() && total < longest_message / 2; ++frame) {
        add(frame->copied);
        std::ranges::for_each(frame->borrowed, add);
    }
    const std::ptrdiff_t result = count == 0 ? 0 : socket.write({pieces.data(), count});
    // The kernel would refuse an unreadable buffer for ever. A copy faults, as it does on other
    // rails.
    if (result == -EFAULT) {
        for (Frame& frame : frames_) copy_payload(frame);
    }
    if (result <= 0) return false;
    written_ += static_cast<std::size_t>(result);
    while (!empty() && written_ >= frames_.front().size) {
        written_ -= frames_.front().size;
        pop(done);
    }
    return true;
}

void FrameQueue::take_over(FrameQueue& other) {
    frames_.splice(frames_.end(), other.frames_);
    copied_bytes_ += std::exchange(other.copied_bytes_, 0);
    other.rewind();
}

void FrameQueue::discard(std::vector<void*>& done) {
    while (!empty()) pop(done);
    rewind();
}

void FrameQueue::let_go(ByteView range) {
    const auto is_within = [&](ByteView piece) {
        return piece.data() >= range.data() && piece.data() < range.data() + range.size();
    };
    for (Frame& frame : frames_) {
        if (std::ranges::any_of(frame.borrowed, is_within)) copy_payload(frame);
    }
}

// A frame that has begun must end, or the socket would be of no use to the others.
void FrameQueue::take_back(void* context, std::vector<void*>& done) {
    const auto frame = std::ranges::find(frames_, context, &Frame::context);
    if (frame == frames_.end()) return;
    done.push_back(std::exchange(frame->context, nullptr));
    if (frame == frames_.begin() && written_ != 0) {
        copy_payload(*frame);
    } else {
        copied_bytes_ -= frame->copied.size();
        frames_.erase(frame);
    }
}

void FrameQueue::copy_payload(Frame& frame) {
    copied_bytes_ += frame.size - frame.copied.size();
    frame.copied.reserve(frame.size);
    for (const ByteView piece : std::exchange(frame.borrowed, {}))
        append(frame.copied, piece.data(), piece.size());
}

void FrameQueue::pop(std::vector<void*>& done) {
    if (frames_.front().context != nullptr) done.push_back(frames_.front().context);
    copied_bytes_ -= frames_.front().copied.size();
    frames_.pop_front();
}

}  // namespace farside::tcp

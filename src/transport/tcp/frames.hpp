// A frame is a message's length in 32 bits, and then the message.
#pragma once

#include <list>

#include "base/bytes.hpp"
#include "transport/rail.hpp"
#include "transport/tcp/sockets.hpp"

namespace farside::tcp {

using FrameLength = std::uint32_t;
inline constexpr std::size_t longest_message = MiB + EndpointEvents::head_bytes;

// Turns the bytes of one connection into events.
class FrameReader {
  public:
    // Reads once, and returns what Socket::read() does, or -EPROTO for a length that is out of
    // bounds. `scratch` is for bytes whose place is not known yet.
    std::ptrdiff_t read(Socket& socket, os::Bytes scratch, EndpointEvents& events);
    // Whether it is within a payload. A read then asks the engine for its place, which the engine
    // takes as a sign of life. So only read if bytes have come.
    bool is_placing() const { return left_ != 0; }

    // The least that `scratch` may be. With no more, no payload passes through it.
    static constexpr std::size_t lead_bytes = sizeof(FrameLength) + EndpointEvents::head_bytes;

  private:
    bool consume(ByteView bytes, EndpointEvents& events);
    bool hold(ByteView& bytes, EndpointEvents& events);
    std::ptrdiff_t read_in_place(Socket& socket, os::Bytes scratch, EndpointEvents& events);
    EndpointEvents::Places places_of_rest(EndpointEvents& events);
    void advance(std::size_t bytes, EndpointEvents& events);
    ByteView head() const { return ByteView(held_).subspan(sizeof(FrameLength)); }

    Blob held_;  // the start of a frame
    // Of a payload that goes to its place, and whose head is held.
    std::size_t payload_bytes_ = 0;
    std::size_t left_ = 0;
    bool dropping_ = false;
};

// The frames that one socket could not take yet.
class FrameQueue {
  public:
    static constexpr std::size_t most_frames = 1024;

    bool empty() const { return frames_.empty(); }
    bool is_full() const { return frames_.size() >= most_frames || copied_bytes_ >= 16 * MiB; }

    // Writes the message, and queues what is left of it. `socket` may be null. `done` gets the
    // contexts of the messages that have left.
    void send(Socket* socket, const Outgoing& message, std::vector<void*>& done);
    // Returns whether anything left.
    bool flush(Socket& socket, std::vector<void*>& done);

    // For a new socket, which must get the first frame from its start.
    void rewind() { written_ = 0; }
    // Takes all of another's, whose socket has gone.
    void take_over(FrameQueue& other);
    void discard(std::vector<void*>& done);
    // Copies the payloads that it has borrowed from that range, or under that context.
    void let_go(ByteView range);
    void take_back(void* context, std::vector<void*>& done);

  private:
    struct Frame {
        Blob copied;
        std::vector<ByteView> borrowed;  // these follow that
        std::size_t size = 0;
        void* context = nullptr;
    };

    void copy_payload(Frame& frame);
    void pop(std::vector<void*>& done);

    std::list<Frame> frames_;
    std::size_t written_ = 0;  // of the first
    std::size_t copied_bytes_ = 0;
};

}  // namespace farside::tcp

#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "job/job.hpp"

namespace farside::armci {

// Tagged messages between ranks. Sending copies the message, and never waits for its receiver.
//
// Over the network they are messages. Within a host, the sender leaves a parcel in its own heap,
// and pushes it onto a stack whose top is in the receiver's.
class Mailbox {
  public:
    // Names a parcel. It is 0 if there is none.
    using ParcelId = std::uint64_t;

    // `top` is symmetric, and starts as 0.
    Mailbox(job::Job& job, std::atomic<ParcelId>& top);

    void send(int to, int tag, ByteView text) { post(to, tag, text); }
    struct Received {
        int from;
        std::size_t bytes;
    };
    // Where nothing is given, any will do. Throws if the message is too long.
    Received receive(std::optional<int> from, std::optional<int> tag, os::Bytes buffer);

    // Messages with nothing to say. Each returns how many there have been with that rank.
    int notify(int to);
    int await_notification(int from);

  private:
    // Wider than a program's, so that notifications have their own.
    using Tag = std::int64_t;
    static constexpr Tag notification = INT64_MAX;

    struct Parcel {
        std::atomic<bool> taken;
        ParcelId below;
        Tag tag;
        std::size_t bytes;  // which follow
    };
    struct Message {
        int from;
        Tag tag;
        Blob text;
    };

    void post(int to, Tag tag, ByteView text);
    void leave_parcel(int to, Tag tag, ByteView text);
    void collect_parcels();
    void collect_messages(std::optional<int> from);
    Message take(std::optional<int> from, std::optional<Tag> tag);

    job::Job& job_;
    std::atomic<ParcelId>& top_;
    job::Channel messages_;
    std::map<int, std::deque<Parcel*>> parcels_out_;  // by receiver
    std::deque<Message> arrived_;
    std::map<int, int> notified_;
    std::map<int, int> notified_by_;
};

}  // namespace farside::armci

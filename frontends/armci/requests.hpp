#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <unordered_set>

#include "armci/links.hpp"

namespace farside::armci {

// What a handle holds. Programs neither initialise nor release them, so any value is harmless.
using Ticket = int;

// An operation on the network, until its local buffer is free or filled.
struct Request {
    int rank;
    job::Channel* channel;
    rma::Ticket operation;
    bool only_reads_buffer;

    bool has_ended() const;
    void wait() const { channel->wait_for_buffer(operation, only_reads_buffer); }
};

// The non-blocking operations that may still be using their buffers. Any thread may use it.
class Requests {
  public:
    explicit Requests(job::Job& job) : job_(job) {}

    // `handle` may be null. Without a request, it is for an operation that has ended already.
    void add(Ticket* handle, std::optional<Request> request);

    void wait(Ticket ticket);
    bool test(Ticket ticket);
    void wait_for_rank(int rank);
    void wait_for_all() { wait(every_request); }

    // Such a handle stands for all the operations that it has been given to.
    void set_aggregate(Ticket& handle, bool aggregate);

  private:
    static constexpr Ticket ended = 0;
    static constexpr Ticket every_request = -1;
    static constexpr std::uint32_t ticket_mask = (1U << 30) - 1;

    std::vector<Request> open_under(Ticket ticket);
    void forget_ended();

    job::Job& job_;
    std::mutex mutex_;
    std::deque<Request> open_;
    std::uint32_t forgotten_ = 0;
    std::unordered_set<const Ticket*> aggregates_;
};

}  // namespace farside::armci

#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "nccl/abi.hpp"
#include "nccl/network.hpp"

namespace farside::nccl {

// The most buffers in one receive, and in all of a connection's.
inline constexpr std::size_t most_grouped = 8;
inline constexpr std::size_t most_buffers = most_grouped * abi::most_requests;
// NCCL takes sizes back as ints.
inline constexpr std::size_t largest_send = GiB;

class Connection;

// What NCCL holds for a send, a receive or a flush.
struct Request {
    Connection* owner = nullptr;  // null while it is free
};

// One end of a connection: its messages, its memory, and its fate. Any thread may call it.
//
// Once either end fails or closes, requests are still accepted, and test() throws for those that
// cannot complete. One rank may close while another is posting, and that is nobody's fault.
class Connection {
  public:
    Connection(const Connection&) = delete;
    Connection& operator=(const Connection&) = delete;
    virtual ~Connection() = default;

    const LocalRegion& register_memory(os::Bytes range, RegionOptions options);
    // Nothing touches the memory afterwards, even if requests are under way.
    void deregister(const void* memory);
    // If it is done, frees it. `sizes` may be null.
    bool test(Request& request, int* sizes);
    // Waits until the peer has all that was sent, or is lost.
    void close();

  protected:
    Connection(Network& network, std::unique_ptr<Box> box, const RailSet& device,
               const Party& peer);

    virtual Rights rights() const = 0;
    virtual void on_registered(const LocalRegion& /*region*/) {}
    // Ends every use of that region, or of all if it is null.
    virtual void let_go(const LocalRegion* region) = 0;
    // What it points to lasts only for this call.
    virtual void on_message(const Message& message) = 0;
    // Throws if it has failed.
    virtual bool try_finish(Request& request, int* sizes) = 0;
    // For an unfinished request. If not, it outlasts the peer.
    virtual bool needs_peer(Request& /*request*/) { return true; }

    // Throws unless it is registered here, and holds that buffer. An empty buffer needs none.
    const LocalRegion* region_of(const void* memory, os::Bytes buffer) const;
    void queue(const auto& message) { link_->queue(peers_box_, message); }
    void send(const auto& message) { link_->send(peers_box_, message); }
    void read_messages() {
        if (box_->has_messages()) empty_box();
    }
    // For a caller that has to wait.
    void make_progress();

    bool has_failed() const { return !failure_.ok(); }
    void throw_if_failed() const;
    void fail(const Status& cause);
    void fail_as_too_large(std::size_t sent, std::size_t room);

    Network& network() const { return network_; }
    rma::Engine& engine() const { return network_.engine(); }
    Link& link() const { return *link_; }
    const Box& box() const { return *box_; }
    std::scoped_lock<os::Mutex> hold() { return std::scoped_lock(mutex_); }

  private:
    void empty_box();
    void say_goodbye();

    Network& network_;
    std::unique_ptr<Box> box_;
    const RailSet device_;
    std::shared_ptr<Link> link_;
    std::uint64_t peers_box_;
    os::Mutex mutex_;
    std::unordered_map<const void*, std::shared_ptr<const LocalRegion>> regions_;
    mutable const LocalRegion* latest_region_ = nullptr;  // of those
    Status failure_;
    bool peer_has_closed_ = false;
    bool said_goodbye_ = false;
    Clock::time_point next_check_;
};

// A fixed number of requests, so that starting one allocates nothing.
template <typename Kind, std::size_t count>
class RequestPool {
  public:
    // Null if all are in use. It is taken once it has an owner.
    Kind* find_free() {
        for (std::size_t tries = 0; tries < count; ++tries, next_ = (next_ + 1) % count) {
            if (all_[next_].owner == nullptr) return &all_[next_];
        }
        return nullptr;
    }
    std::span<Kind> all() { return all_; }

  private:
    std::array<Kind, count> all_;
    std::size_t next_ = 0;
};

}  // namespace farside::nccl

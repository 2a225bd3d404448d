#pragma once

#include <atomic>
#include <deque>
#include <thread>

#include "nvshmem/direct/queues.hpp"
#include "nvshmem/proxy/stall_watch.hpp"
#include "nvshmem/remote_heaps.hpp"

namespace farside::nvshmem {

// A thread that does what kernels ask through the ring. include/farside/nvshmem/ring.h has their
// end.
class Proxy {
  public:
    // Without RemoteHeaps, kernels ask for nothing, and it only watches over them. It follows
    // the `queues`, if kernels have any.
    Proxy(const Heap& heap, RemoteHeaps* remote_heaps, Queues* queues, StallWatch& stalls);
    Proxy(const Proxy&) = delete;
    Proxy& operator=(const Proxy&) = delete;
    ~Proxy() { stop(); }

    kernel::Ring& ring() const { return ring_; }
    // Waits until RemoteHeaps has all that kernels have posted.
    void drain(job::Waiter& waiter) const;
    void stop();

    struct Counts {
        std::uint64_t transfers = 0;
        std::uint64_t bytes = 0;  // of those
        std::uint64_t atomics = 0;
    };
    // Once it has stopped.
    const Counts& counts() const { return counts_; }

  private:
    struct Question {
        std::uint16_t answer;
        std::uint64_t mark;  // of RemoteHeaps' channel
    };

    void run();
    void serve();
    void heed_alarm() const;
    bool take_requests();
    void read_sources();
    void carry_out(const kernel::Request& request);
    // Returns whether it is done already.
    bool start(const kernel::Request& request, std::uint64_t* result);
    bool give_answers();
    void answer(std::uint16_t index) const;

    const Heap& heap_;
    RemoteHeaps* remote_heaps_;
    Queues* queues_;
    StallWatch& stalls_;
    const int pe_;
    gpu::Memory memory_;
    kernel::Ring& ring_;
    std::uint64_t taken_ = 0;
    Counts counts_;
    std::vector<kernel::Request*> small_puts_;         // of this round
    Blob sources_ = Blob(kernel::Staged::data_bytes);  // their data
    std::deque<Question> questions_;
    std::size_t unmarked_ = 0;  // the last of those
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

}  // namespace farside::nvshmem

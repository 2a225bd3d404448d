#pragma once

#include <algorithm>
#include <mutex>

#include "transport/ofi/key_pool.hpp"
#include "transport/ofi/libfabric.hpp"
#include "transport/rail.hpp"

namespace farside::ofi {

// The libfabric objects behind one rail, and registration with them.
class Endpoint {
  public:
    // Throws with the step that failed.
    Endpoint(const Libfabric& library, const fi_info& offer);

    const Libfabric& library() const { return library_; }
    const fi_info& info() const { return *info_; }
    bool has_mr_mode(int bit) const { return (info_->domain_attr->mr_mode & bit) != 0; }
    fid_ep* ep() const { return port_.ep.get(); }
    fid_cq* cq() const { return port_.cq.get(); }
    fid_av* av() const { return av_.get(); }
    int wait_fd() const { return port_.wait_fd; }
    bool takes_cuda() const { return port_.takes_cuda; }
    bool ready_to_wait() const;
    // Takes an event, and throws if it is an error.
    void check_event_queue() const;

    // The completion queue holds exactly this many, since some providers let it overrun.
    std::size_t most_posted() const { return std::min<std::size_t>(info_->tx_attr->size, 512); }
    std::size_t receives() const { return std::min<std::size_t>(info_->rx_attr->size, 64); }
    // The provider's answer to that option, or else its limit for all operations.
    std::size_t size_limit(int option) const;
    Blob name() const;

    // Throws with the size, the rail and the limit.
    std::unique_ptr<RailMemory> register_memory(os::Bytes range, const RegionOptions& options,
                                                std::uint64_t access);

    // Ends all operations, so that their buffers may go. Only destruction may follow.
    void close();
    // Ends them too, without completions, and goes on under another name. Returns false if
    // registrations would not survive that.
    bool try_replace();

  private:
    class Memory;
    // The endpoint proper, and its queues.
    struct Port {
        Owned<fid_eq> eq;
        Owned<fid_wait> wait_set;
        Owned<fid_cq> cq;
        Owned<fid_ep> ep;
        int wait_fd = -1;
        bool takes_cuda = false;
    };

    void check(long result, const char* step) const;
    Port open_port() const;
    void discard_completions() const;
    void open_wait_set(Port& port) const;
    void open_completion_queue(Port& port) const;
    void bind_event_queue(Port& port) const;
    bool try_forbid_cuda_calls(const Port& port) const;
    Status explain_failure(int error) const;

    Libfabric library_;
    Info info_;
    Owned<fid_fabric> fabric_;
    Owned<fid_domain> domain_;
    Owned<fid_av> av_;
    Port port_;
    mutable std::mutex records_mutex_;
    KeyPool keys_;
    std::size_t registrations_ = 0;
    std::size_t registered_bytes_ = 0;
};

}  // namespace farside::ofi

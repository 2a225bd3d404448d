#pragma once

#include "transport/ofi/domain.hpp"

namespace farside::ofi {

// One of libfabric's endpoints, with its queues. Destroying it ends its operations, without
// completions.
class Port {
  public:
    // Only one that `receives` can be waited for. Throws with the step that failed.
    Port(const FabricDomain& domain, fid_av* addresses, bool receives,
         std::size_t most_sends = SIZE_MAX);
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    ~Port() { discard_completions(); }

    fid_ep* ep() const { return ep_.get(); }
    fid_cq* cq() const { return cq_.get(); }
    Blob name() const;
    bool takes_cuda() const { return takes_cuda_; }
    // By writes with immediate data, since they wait for no receive.
    bool could_be_overrun() const { return could_be_overrun_; }
    // The provider's answer to that option, or else its limit for all operations.
    std::size_t size_limit(int option) const;

    // The completion queue has room for just these, and some providers let it overrun.
    static std::size_t most_posted(const fi_info& offer) {
        return std::min<std::size_t>(offer.tx_attr->size, 512);
    }
    static std::size_t most_receives(const fi_info& offer) {
        const bool is_rdma = (offer.domain_attr->mr_mode & FI_MR_ALLOCATED) != 0;
        return std::min<std::size_t>(offer.rx_attr->size, is_rdma ? 512 : 64);
    }

    std::string describe(const fi_cq_err_entry& failure) const;

    // As for an Endpoint.
    int prepare_to_wait() const;
    // Takes an event, and throws if it is an error.
    void check_event_queue() const;

  private:
    void open_completion_queue(bool waitable);
    void open_endpoint(fi_info& offer, fid_av* addresses);
    void open_wait_set();
    void bind_event_queue();
    bool try_forbid_cuda_calls() const;
    bool try_to_have_immediates_take_receives() const;
    void discard_completions() const;

    const FabricDomain& domain_;
    const Libfabric& library_;
    Owned<fid_eq> eq_;
    Owned<fid_wait> wait_set_;
    Owned<fid_cq> cq_;
    Owned<fid_ep> ep_;
    int wait_fd_ = -1;
    bool takes_cuda_ = false;
    bool could_be_overrun_ = false;
};

}  // namespace farside::ofi

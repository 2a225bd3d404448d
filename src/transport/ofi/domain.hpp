#pragma once

#include <mutex>

#include "base/settings.hpp"
#include "transport/ofi/key_pool.hpp"
#include "transport/ofi/libfabric.hpp"
#include "transport/rail.hpp"

namespace farside::ofi {

// One NIC of one provider, and registration with it.
class FabricDomain final : public Domain {
  public:
    // Throws with the step that failed.
    FabricDomain(const Libfabric& library, const fi_info& offer, const Settings& settings);

    std::unique_ptr<RailMemory> register_memory(os::Bytes range, const RegionOptions& options,
                                                bool writable) override;
    std::unique_ptr<Endpoint> open_endpoint() override;
    std::unique_ptr<LentQueue> lend_queue(std::size_t entries) override;

    // The rest is for its endpoints.
    const Libfabric& library() const { return library_; }
    fi_info& offer() const { return *offer_; }
    fid_fabric* fabric() const { return fabric_.get(); }
    fid_domain* domain() const { return domain_.get(); }
    bool has_mr_mode(int bit) const { return (offer_->domain_attr->mr_mode & bit) != 0; }
    bool speaks(std::uint32_t protocol) const { return offer_->ep_attr->protocol == protocol; }
    bool is_rdma() const { return has_mr_mode(FI_MR_ALLOCATED); }
    // ofi_rxm over verbs.
    bool is_layered_rdma() const { return is_rdma() && speaks(FI_PROTO_RXM); }
    // EFA's `efa` fabric. It numbers the messages from one endpoint to another, and holds back all
    // that follow a missing one. Removing an address starts the numbers again, but on that side
    // only.
    bool is_efa_rdm() const {
        return speaks(FI_PROTO_EFA) && offer_->fabric_attr->name != std::string_view("efa-direct");
    }
    // Null unless it lends queues.
    const later::EfaGdaOps* efa_gda() const { return efa_gda_; }
    // Only for a provider that listens on the kernel's ports.
    const std::optional<PortRange>& ports() const { return ports_; }
    // Throws with the size, the rail and the limit. Some providers bind memory to an `endpoint`.
    std::unique_ptr<RailMemory> register_for(fid_ep* endpoint, os::Bytes range,
                                             const RegionOptions& options, std::uint64_t access);

  private:
    class Memory;

    void make_closed_keys_dead() const;
    Status explain_failure(int error) const;

    Libfabric library_;
    Info offer_;
    std::optional<PortRange> ports_;
    Owned<fid_fabric> fabric_;
    Owned<fid_domain> domain_;
    const later::EfaGdaOps* efa_gda_ = nullptr;

    mutable std::mutex records_mutex_;
    KeyPool keys_;
    std::size_t registrations_ = 0;
    std::size_t registered_bytes_ = 0;

    std::unique_ptr<Endpoint> first_;  // until a worker takes it
    fid_ep* published_ = nullptr;      // where peers' transfers go
};

bool has_socket_addresses(const fi_info& offer);
// The interface's address, if the offer has one.
os::IpAddress ip_of(const fi_info& offer);

}  // namespace farside::ofi

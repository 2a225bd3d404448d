#pragma once

#include "transport/ofi/address_vector.hpp"
#include "transport/ofi/port.hpp"

namespace farside::ofi {

// An endpoint of efa-direct's, which libfabric itself never posts to or polls.
class EfaQueue final : public LentQueue {
  public:
    // The NIC may round `entries` up. Throws with the step that failed.
    EfaQueue(const FabricDomain& domain, std::size_t entries);

    Blob name() const override { return port_.name(); }
    Route route_to(ByteView name) override;
    const Port& port() const { return port_; }

  private:
    const FabricDomain& domain_;
    AddressVector addresses_;
    Port port_;
};

}  // namespace farside::ofi

#include "transport/ofi/efa_queue.hpp"

#include <bit>

namespace farside::ofi {

EfaQueue::EfaQueue(const FabricDomain& domain, std::size_t entries)
    : domain_(domain), addresses_(domain), port_(domain, addresses_.get(), false, entries) {
    later::Padded<later::EfaWorkRing> sends{};
    later::Padded<later::EfaWorkRing> receives{};
    later::Padded<later::EfaRing> completions{};
    domain.library().check(domain.efa_gda()->query_queues(port_.ep(), &sends, &receives),
                           "find an endpoint's rings");
    domain.library().check(domain.efa_gda()->query_completions(port_.cq(), &completions),
                           "find a completion queue's ring");
    const auto bytes_of = [](const later::EfaRing& ring) {
        if (!std::has_single_bit(ring.count))
            throw Error(Fault::unsupported, "a ring has {} entries, which is no power of 2",
                        ring.count);
        return os::Bytes(ring.entries, std::size_t{ring.count} * ring.entry_bytes);
    };
    rings_ = {bytes_of(sends), sends.count,           sends.batch,
              sends.doorbell,  bytes_of(completions), completions.count};
}

LentQueue::Route EfaQueue::route_to(ByteView name) {
    Route route;
    domain_.library().check(domain_.efa_gda()->query_address(
                                port_.ep(), addresses_.resolve(name, port_.name()),
                                &route.address_handle, &route.queue_pair, &route.queue_key),
                            "find a peer's address handle");
    return route;
}

}  // namespace farside::ofi

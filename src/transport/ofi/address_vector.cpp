#include "transport/ofi/address_vector.hpp"

namespace farside::ofi {

AddressVector::AddressVector(const FabricDomain& domain) : domain_(domain) {
    fi_av_attr table{};
    table.type = FI_AV_TABLE;
    fid_av* av = nullptr;
    domain.library().check(fi_av_open(domain.domain(), &table, &av, nullptr),
                           "open an address vector");
    av_.reset(av);
}

Destination AddressVector::resolve(ByteView name, ByteView ours) {
    Blob copy(name.begin(), name.end());
    if (const auto known = by_name_.find(copy); known != by_name_.end()) {
        entries_[known->second].released = false;
        return known->second;
    }
    // The provider takes no length, and reads as much as it expects.
    bool well_formed = name.size() == ours.size();
    if (domain_.offer().addr_format == FI_ADDR_STR) {
        well_formed = !name.empty() && name.back() == std::byte{0};
    } else if (well_formed && has_socket_addresses(domain_.offer())) {
        well_formed = name[0] == ours[0] && name[1] == ours[1];
    }
    fi_addr_t destination = FI_ADDR_NOTAVAIL;
    if (!well_formed || fi_av_insert(get(), copy.data(), 1, &destination, 0, nullptr) != 1) {
        throw Error(Fault::unreachable, "rail {} does not take its address",
                    domain_.info().address.name);
    }
    entries_.resize(std::max(entries_.size(), destination + 1));
    entries_[destination].name = copy;
    return by_name_[std::move(copy)] = destination;
}

void AddressVector::release(Destination destination) {
    Entry& entry = entries_[destination];
    entry.released = true;
    if (entry.posted != 0) return;
    // Otherwise the provider keeps it, and gives the same destination when it is inserted again.
    if (!domain_.is_efa_rdm()) fi_av_remove(get(), &destination, 1, 0);
    by_name_.erase(entry.name);
    entry = {};
}

}  // namespace farside::ofi

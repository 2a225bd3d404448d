#pragma once

#include <map>
#include <vector>

#include "transport/ofi/domain.hpp"

namespace farside::ofi {

// The peers that one endpoint knows, and how many of its operations are under way to each.
class AddressVector {
  public:
    explicit AddressVector(const FabricDomain& domain);

    fid_av* get() const { return av_.get(); }

    // `ours` is a name of the right form. Throws if the provider does not take this one.
    Destination resolve(ByteView name, ByteView ours);
    // The entry stays for as long as the provider has an operation for it.
    void release(Destination destination);

    std::size_t size() const { return by_name_.size(); }
    std::size_t posted_to(Destination destination) const { return entries_[destination].posted; }
    void on_posted(Destination destination) { ++entries_[destination].posted; }
    void on_completed(Destination destination) {
        Entry& entry = entries_[destination];
        if (--entry.posted == 0 && entry.released) release(destination);
    }

  private:
    struct Entry {
        Blob name;
        std::size_t posted = 0;
        bool released = false;
    };

    const FabricDomain& domain_;
    Owned<fid_av> av_;
    std::vector<Entry> entries_;  // by destination
    std::map<Blob, Destination> by_name_;
};

}  // namespace farside::ofi

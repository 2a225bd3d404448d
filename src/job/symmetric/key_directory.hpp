#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "job/network.hpp"
#include "os/memory/mapping.hpp"

namespace farside::job {

// The keys of the regions that a PE registers while the job runs. Other PEs read an entry from its
// owner when they first need it, so registering costs no traffic. Any thread may use it.
class KeyDirectory {
  public:
    // PEs that make the same calls in the same order get the same numbers.
    using Entry = std::uint32_t;
    // What a full directory gives. It has no key.
    static constexpr Entry no_entry = UINT32_MAX;

    explicit KeyDirectory(Network& network);

    // What other PEs read.
    os::Bytes table() const { return table_.range(); }

    // A null region gets an entry too, which has no key.
    Entry publish(const LocalRegion* region);
    // Once no PE uses the region.
    void withdraw(Entry entry);
    // That PE's region, or null if the entry has no key. It waits for a round trip.
    std::shared_ptr<rma::RemoteRegion> fetch(int pe, Entry entry) const;

  private:
    Network& network_;
    os::Mapping table_;
    std::mutex mutex_;
    Entry used_ = 0;
    std::vector<Entry> withdrawn_;
};

}  // namespace farside::job

#pragma once

#include <functional>

#include "memory/region.hpp"
#include "rma/addressee.hpp"
#include "transport/address.hpp"

namespace farside::rma {

// Checks all of a peer's records, and then applies them to our regions in order.
class Applier {
  public:
    // Throws if there is no such region.
    using FindRegion = std::function<const LocalRegion&(std::uint64_t id)>;

    void take_letters(Addressee& addressee) { addressee_ = &addressee; }

    // Returns what they fetch, which lasts until the next call. Throws if one is malformed or not
    // allowed, or if they fetch more than `room`.
    ByteView apply(ByteView records, const FindRegion& find, std::size_t room);
    // The same for a stripe, which is one put or get. What it fetches may be left in the region.
    ByteView apply_stripe(ByteView records, const FindRegion& find, std::size_t room);

  private:
    void check(ByteView records, const FindRegion& find, std::size_t room) const;

    Addressee* addressee_ = nullptr;
    Blob fetched_ = Blob(largest_batch);
    Blob staged_stripe_;
};

}  // namespace farside::rma

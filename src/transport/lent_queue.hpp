#pragma once

#include <cstdint>

#include "base/codec.hpp"
#include "os/memory/mapping.hpp"

namespace farside {

// A NIC's send queue whose entries somebody else writes, such as a GPU. Peers may also aim their
// own at it.
class LentQueue {
  public:
    struct Rings {
        os::Bytes entries;
        std::uint32_t entry_count = 0;  // a power of 2, as is the other count
        std::uint32_t batch = 0;        // the most that may be written ahead of the doorbell
        std::uint32_t* doorbell = nullptr;
        os::Bytes completions;
        std::uint32_t completion_count = 0;
    };
    struct Route {
        std::uint16_t address_handle = 0;
        std::uint16_t queue_pair = 0;
        std::uint32_t queue_key = 0;
    };

    LentQueue() = default;
    LentQueue(const LentQueue&) = delete;
    LentQueue& operator=(const LentQueue&) = delete;
    virtual ~LentQueue() = default;

    const Rings& rings() const { return rings_; }
    virtual Blob name() const = 0;
    // It holds for all queues of this NIC, while this one lasts. The peer must ask for the way
    // back too, or its NIC refuses ours.
    virtual Route route_to(ByteView name) = 0;

  protected:
    Rings rings_;
};

}  // namespace farside

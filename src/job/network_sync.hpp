#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "job/channel.hpp"
#include "job/pe_range.hpp"
#include "job/sync_area.hpp"

namespace farside::job {

// The syncs of a team that is not wholly mapped here. In each round a member adds 1 to a count at
// another, which may overtake its last without harm. Payloads are fetched afterwards.
class NetworkSync {
  public:
    NetworkSync(Network& network, const SyncArea& area, PeRange pes, int rank,
                std::vector<SyncArea::Index> blocks);

    void sync() { meet(false); }
    // The job's last sync, which PEs come to after they have left.
    void part();

    // Each member's slot of that turn has been filled. Fetches them all, or only one.
    void fetch_payloads(std::size_t turn, std::optional<int> only);
    const std::byte* payload_of(int rank) const {
        return payloads_.empty() ? nullptr : payloads_[static_cast<std::size_t>(rank)].bytes.data();
    }

  private:
    struct alignas(16) Payload {
        decltype(SyncBlock::Slot::payload) bytes;
    };

    void meet(bool parting);
    const SyncBlock& layout_of(int rank) const;

    Network& network_;
    const SyncArea& area_;
    PeRange pes_;
    int rank_;
    std::vector<SyncArea::Index> blocks_;
    Channel counts_;
    Channel fetches_;
    std::uint32_t syncs_ = 0;
    std::vector<Payload> payloads_;
};

}  // namespace farside::job

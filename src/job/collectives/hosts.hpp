#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "job/collectives/pe_range.hpp"
#include "job/collectives/team_resources.hpp"
#include "job/symmetric/channel.hpp"

namespace farside::job {

// The hosts of a team that has several, and the messages between its members. A host's lowest rank
// is its leader, and hosts are numbered in the order of their leaders.
class Hosts {
  public:
    Hosts(const TeamResources& resources, PeRange pes, std::uint64_t name);

    int count() const { return static_cast<int>(leaders_.size()); }
    int mine() const { return mine_; }
    int leader_pe(int host) const { return leaders_[static_cast<std::size_t>(host)]; }
    int host_of_pe(int pe) const;
    // By host, and in order.
    std::vector<std::vector<int>> ranks() const;

    // Messages from one PE arrive in order. They leave with the next receive() at the latest.
    void post(int pe, ByteView message, bool urgent = false);
    void send(int pe, ByteView message);
    Blob receive(int pe);

    // Adds to `lower` the value of the hosts that follow its own.
    using Merge = std::function<void(Blob& lower, ByteView higher)>;
    // For the leaders. All get the same bytes, since all merge the same values in the same order.
    Blob combine(Blob value, const Merge& merge);
    // For the leaders too. All get the bytes of that host's, and it waits for nobody.
    Blob spread(Blob value, int root_host);

    // For the job's last sync, which PEs come to after they have left, and then its end.
    void expect_leavers() { parting_ = true; }
    void finish_parting();

    // Kept between collectives, so that its pages stay resident and registered.
    Blob scratch;

  private:
    // The hosts that merge, of which there are a power of two.
    struct Circle {
        int size;
        int extra;  // the hosts that others stand in for
        int me;
    };
    int leader_in(const Circle& circle, int index) const {
        return leader_pe(index + std::min(index, circle.extra));
    }
    void merge_by_doubling(const Circle& circle, Blob& value, const Merge& merge);
    void merge_by_tree(const Circle& circle, Blob& value, const Merge& merge);

    const TeamResources& resources_;
    PeRange pes_;
    std::uint64_t name_;
    std::vector<int> leaders_;
    int mine_ = 0;
    Channel messages_;
    Blob envelope_;
    bool parting_ = false;
};

}  // namespace farside::job

#pragma once

#include <list>
#include <map>

#include "nccl/messaging/contact.hpp"
#include "nccl/network.hpp"

namespace farside::nccl {

class Contexts;

// Memory that all ranks of a group have registered together.
struct Window {
    std::shared_ptr<const LocalRegion> mine;
    std::vector<std::shared_ptr<rma::RemoteRegion>> by_rank;
};

// Where a rank waits for its group's other ranks.
struct MeetingPoint {
    RailSet device;
    std::unique_ptr<Box> box;
};

// The ranks of the one-sided plugin that have connected with each other. One thread at a time may
// make its collective calls, while any uses its links.
class Group {
  public:
    // Collective. It takes the point's box.
    Group(Network& network, MeetingPoint& point, std::span<const Handle> handles, std::size_t rank);

    Network& network() const { return network_; }
    std::size_t size() const { return members_.size(); }
    // Throws if there is no such rank.
    Link& link_to(std::size_t rank) const;

    // Collective. If any rank fails, all throw. That may be in finding its options.
    Window& add_window(os::Bytes range, const std::function<RegionOptions()>& options);
    // Nothing touches the memory afterwards, even if operations are under way.
    void remove_window(const Window& window);
    // For that.
    void remember(Contexts& contexts);
    void forget(Contexts& contexts);
    // Lets running kernels see what gets have brought.
    void expose_to_kernels();
    // Its links share a worker, which this drives.
    void make_progress() const { link_to(rank_).messages().poll(true, Clock::now()); }
    // Tells the ranks that may be in a collective call.
    void leave();

  private:
    struct Member {
        std::shared_ptr<Link> link;
        std::uint64_t box = 0;
        bool has_left = false;
        std::map<std::uint64_t, Blob> shares;  // by round
    };

    std::vector<Blob> all_gather(ByteView mine, Clock::time_point deadline);
    void read_messages();
    void deliver_messages() const;
    std::shared_ptr<const LocalRegion> expose(os::Bytes range, const RegionOptions& options) const;

    Network& network_;
    const RailSet device_;
    const std::unique_ptr<Box> box_;
    const std::uint32_t rank_;
    std::vector<Member> members_;
    std::uint64_t round_ = 0;
    std::mutex mutex_;  // for these two
    std::vector<Contexts*> contexts_;
    std::list<Window> windows_;
};

}  // namespace farside::nccl

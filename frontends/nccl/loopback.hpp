#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "nccl/network.hpp"

namespace farside::nccl {

// Reaches this process's own GPU memory through a device's NICs. A copy by CUDA could wait for the
// kernel that is waiting for us. Each operation returns a mark for has_finished().
class Loopback {
  public:
    Loopback(Network& network, const RailSet& device);

    void add(const LocalRegion& region);
    // Waits for what is under way. Null is for all.
    void remove(const LocalRegion* region);

    // Copies the data, which is Eager::longest at most. The last write must have finished.
    std::uint64_t write(const LocalRegion& region, std::size_t offset, ByteView data);
    // PCI Express lets no read overtake a write, so after one through each NIC that a peer has
    // called on, the GPU sees all that they have written.
    std::uint64_t flush(const LocalRegion& region, std::size_t offset);
    // Throws if any operation has failed.
    bool has_finished(std::uint64_t mark) const;

  private:
    void add_loops(const RailSet& rails);
    std::uint64_t submit(rma::RemoteRegion& region, bool write, const Piece& piece);

    Network& network_;
    RailSet rails_;
    std::vector<std::shared_ptr<Link>> loops_;  // the device's first
    std::shared_ptr<const LocalRegion> staging_;
    // Through each loop.
    std::unordered_map<const LocalRegion*, std::vector<std::shared_ptr<rma::RemoteRegion>>> views_;
    std::shared_ptr<rma::Stream> stream_;
};

}  // namespace farside::nccl

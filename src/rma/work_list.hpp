#pragma once

#include <unordered_map>

#include "rma/work.hpp"

namespace farside::rma {

// Collects the pieces of one put or get, in any regions of one peer.
class WorkList {
  public:
    // With about how many pieces each region will have.
    explicit WorkList(bool write, std::size_t expected = 0) : write_(write), expected_(expected) {}

    void add(RemoteRegion& region, const Piece& piece) {
        if (&region != latest_) turn_to(region);
        lists_[latest_index_].pieces.push_back(piece);
    }
    // One for each region, of which the first has the notice. With no pieces, that is all it has.
    std::vector<Work> finish(std::optional<Notice> notice) &&;

  private:
    struct List {
        RemoteRegion* region;
        std::vector<Piece> pieces;
    };

    void turn_to(RemoteRegion& region);

    bool write_;
    std::size_t expected_;
    std::vector<List> lists_;
    std::unordered_map<const RemoteRegion*, std::size_t> indices_;
    const RemoteRegion* latest_ = nullptr;
    std::size_t latest_index_ = 0;
};

}  // namespace farside::rma

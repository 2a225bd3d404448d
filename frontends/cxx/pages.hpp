#pragma once

#include <algorithm>

#include "cxx/access.hpp"
#include "rma/work_list.hpp"

namespace farside::detail {

// The pages of some pools, numbered from 0 through all of them.
template <typename Memory>
class PageTable {
  public:
    struct Page {
        const Memory& region;
        std::size_t offset;
        std::size_t bytes;
    };

    // Throws unless all fit in their regions.
    explicit PageTable(std::span<const Pool<Memory>> pools);

    std::size_t size() const { return starts_.back(); }
    const Memory& first_region() const { return pools_.front().region; }
    // Throws if there is none.
    Page at(std::int64_t index) const;

  private:
    std::vector<Pool<Memory>> pools_;
    std::vector<std::size_t> starts_{0};  // of each pool's numbers, and then their end
};

// Throws unless each pair of indices names pages of one size.
rma::WorkList list_pages(bool write, const RemotePages& remote, PageIndices remote_indices,
                         const LocalPages& local, PageIndices local_indices);
rma::Peer& owner_of(const RemotePages& pages);

}  // namespace farside::detail

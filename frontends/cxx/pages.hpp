#pragma once

#include <algorithm>

#include "cxx/access.hpp"
#include "rma/work_list.hpp"

namespace farside::detail {

// The pages of some pools, numbered from 0 through all of them.
template <typename Memory>
class PageTable {
  public:
    // A pool, and the number of its first page.
    struct Run {
        bool has(std::int64_t index) const {
            return static_cast<std::size_t>(index) - first < pages;
        }
        std::size_t offset_of(std::int64_t index) const {
            return offset + ((static_cast<std::size_t>(index) - first) * stride);
        }

        const Memory* region = nullptr;
        std::size_t first = 0;
        std::size_t pages = 0;
        std::size_t offset = 0;
        std::size_t stride = 0;
        std::size_t page_bytes = 0;
    };

    // Throws unless all fit in their regions.
    explicit PageTable(std::span<const Pool<Memory>> pools);

    std::size_t size() const { return starts_.back(); }
    std::size_t pools() const { return pools_.size(); }
    const Memory& first_region() const { return pools_.front().region; }
    // Throws if there is none.
    Run run_of(std::int64_t index) const;

  private:
    std::vector<Pool<Memory>> pools_;
    std::vector<std::size_t> starts_{0};  // of each pool's numbers, and then their end
};

// Throws unless each pair of indices names pages of one size.
rma::WorkList list_pages(bool write, const RemotePages& remote, PageIndices remote_indices,
                         const LocalPages& local, PageIndices local_indices);
rma::Peer& owner_of(const RemotePages& pages);

}  // namespace farside::detail

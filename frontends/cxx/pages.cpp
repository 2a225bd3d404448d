#include "cxx/pages.hpp"

namespace farside {
namespace detail {
namespace {

using LocalTable = PageTable<Region>;
using RemoteTable = PageTable<RemoteRegion>;

template <typename Memory>
Pool<Memory> complete(Pool<Memory> pool) {
    const std::size_t size = pool.region.size();
    if (pool.stride == 0) pool.stride = pool.page_bytes;
    if (pool.page_bytes == 0 || pool.stride < pool.page_bytes) {
        throw Error(
            "pages of {} bytes cannot lie {} bytes apart; give a size, and a stride no less",
            pool.page_bytes, pool.stride);
    }
    const bool any_fits = pool.offset <= size && pool.page_bytes <= size - pool.offset;
    const std::size_t most =
        any_fits ? 1 + ((size - pool.offset - pool.page_bytes) / pool.stride) : 0;
    if (most == 0 || pool.pages > most) {
        throw Error(
            Fault::out_of_range,
            "only {} pages of {} bytes fit in a region of {} bytes, from offset {} and at a "
            "stride of {}",
            most, pool.page_bytes, size, pool.offset, pool.stride);
    }
    if (pool.pages == 0) pool.pages = most;
    return pool;
}

template <typename Pages, typename Memory>
Pages wrap_table(std::span<const Pool<Memory>> pools) {
    auto table = std::make_shared<PageTable<Memory>>(pools);
    return Access::wrap<Pages>(pools[0].region, std::move(table));
}

}  // namespace

template <typename Memory>
PageTable<Memory>::PageTable(std::span<const Pool<Memory>> pools) {
    if (pools.empty()) throw Error("a page list needs at least one pool");
    for (const Pool<Memory>& pool : pools) {
        if (&Access::engine(pool.region) != &Access::engine(pools[0].region))
            throw Error("the pools are of different engines; make a page list for each");
        starts_.push_back(size() + pools_.emplace_back(complete(pool)).pages);
    }
}

template <typename Memory>
PageTable<Memory>::Run PageTable<Memory>::run_of(std::int64_t index) const {
    const auto number = static_cast<std::size_t>(index);
    if (number >= size())
        throw Error(Fault::out_of_range, "there is no page {} in a list of {}", index, size());
    const auto start = std::prev(std::ranges::upper_bound(starts_, number));
    const Pool<Memory>& pool = pools_[static_cast<std::size_t>(start - starts_.begin())];
    return {&pool.region, *start, pool.pages, pool.offset, pool.stride, pool.page_bytes};
}

rma::WorkList list_pages(bool write, const RemotePages& remote, PageIndices remote_indices,
                         const LocalPages& local, PageIndices local_indices) {
    if (remote_indices.size() != local_indices.size()) {
        throw Error("there are {} remote indices and {} local ones; give as many of each",
                    remote_indices.size(), local_indices.size());
    }
    if (&Access::engine(remote) != &Access::engine(local))
        throw Error("the two page lists are of different engines");
    const RemoteTable& far_table = *Access::object<RemoteTable>(remote);
    rma::WorkList list(write, local_indices.size() / far_table.pools());
    RemoteTable::Run far;
    LocalTable::Run near;
    for (std::size_t i = 0; i < local_indices.size();) {
        if (!far.has(remote_indices[i])) far = far_table.run_of(remote_indices[i]);
        if (!near.has(local_indices[i]))
            near = Access::object<LocalTable>(local)->run_of(local_indices[i]);
        if (far.page_bytes != near.page_bytes) {
            throw Error("remote page {} has {} bytes, and local page {} has {}; they must be equal",
                        remote_indices[i], far.page_bytes, local_indices[i], near.page_bytes);
        }
        rma::RemoteRegion& region = inside(*far.region);
        std::byte* const start = inside(*near.region).range.data();
        for (; i < local_indices.size(); ++i) {
            // Once, since another thread of Python's may change the arrays.
            const std::int64_t there = remote_indices[i];
            const std::int64_t here = local_indices[i];
            if (!far.has(there) || !near.has(here)) break;
            list.add(region, {start + near.offset_of(here), far.offset_of(there), far.page_bytes});
        }
    }
    return list;
}

rma::Peer& owner_of(const RemotePages& pages) {
    return inside(Access::object<RemoteTable>(pages)->first_region()).peer();
}

}  // namespace detail

Result<LocalPages> LocalPages::of(std::span<const Pool<Region>> pools) {
    return detail::attempt([&] {
        for (const Pool<Region>& pool : pools) {
            if (pool.region.data() == nullptr)
                throw Error("a pool's region has no address; register it with one");
        }
        return detail::wrap_table<LocalPages>(pools);
    });
}

Result<RemotePages> RemotePages::of(std::span<const Pool<RemoteRegion>> pools) {
    return detail::attempt([&] {
        for (const Pool<RemoteRegion>& pool : pools) {
            if (&detail::inside(pool.region).peer() != &detail::inside(pools[0].region).peer())
                throw Error("the pools are of different peers; make a page list for each");
        }
        return detail::wrap_table<RemotePages>(pools);
    });
}

std::size_t LocalPages::size() const {
    return detail::Access::object<detail::LocalTable>(*this)->size();
}
std::size_t RemotePages::size() const {
    return detail::Access::object<detail::RemoteTable>(*this)->size();
}

}  // namespace farside

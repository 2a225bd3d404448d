#include "cuda/teams.hpp"

#include <bit>

#include "base/error.hpp"

namespace farside::nvshmem {

Teams::Teams(job::Job& job, const std::vector<int>& neighbours, const Heap& heap)
    : heap_(heap), pe_(job.pe()) {
    job::Team* const host = &job.named_teams().get(neighbours);
    const job::PeRange on_host = job::PeRange::of_sorted(neighbours);
    add(NVSHMEM_TEAM_WORLD, {job.world().pes(), &job.world(), nullptr});
    add(NVSHMEMX_TEAM_NODE, {on_host, host, nullptr});
    add(NVSHMEM_TEAM_SHARED, heap.maps_neighbours()
                                 ? Entry{on_host, host, nullptr}
                                 : Entry{{pe_, 1, 1}, &job.named_teams().get({pe_}), nullptr});
}

const Teams::Entry& Teams::at(nvshmem_team_t team) const {
    const auto handle = static_cast<std::size_t>(team);
    if (handle >= entries_.size() || entries_.at(handle).members == nullptr) refuse_team(team);
    return entries_.at(handle);
}

void Teams::add(std::size_t handle, Entry entry) {
    const job::PeRange pes = entry.pes;
    describe(handle,
             {pes.first, pes.stride, pes.size, entry.members->rank(), pes.table != nullptr, 0, {}});
    entries_.at(handle) = std::move(entry);
}

void Teams::describe(std::size_t handle, const kernel::Team& view) const {
    heap_.staging().write(reinterpret_cast<std::byte*>(&heap_.reserved().teams[handle]), &view,
                          sizeof view);
}

std::optional<nvshmem_team_t> Teams::split(nvshmem_team_t parent, job::PeRange ranks,
                                           nvshmem_team_config_t config) {
    const Entry& from = at(parent);
    job::Team& all = *from.members;
    std::uint64_t used = 0;
    for (std::size_t i = 0; i < entries_.size(); ++i)
        used |= std::uint64_t{entries_.at(i).members != nullptr} << i;
    all.exchange(used);
    for (int rank = 0; rank < all.size(); ++rank) used |= all.value_of<std::uint64_t>(rank);
    const auto handle = static_cast<std::size_t>(std::countr_one(used));
    if (handle == entries_.size()) return std::nullopt;

    job::Team::Split made = all.split(ranks);
    if (!made.succeeded) return std::nullopt;
    job::Team* const members = made.team.get();
    if (members == nullptr) return NVSHMEM_TEAM_INVALID;
    add(handle, {from.pes.select(ranks), members, std::move(made.team), config});
    members->sync();  // before any kernel writes to what add() has zeroed
    return static_cast<nvshmem_team_t>(handle);
}

void Teams::destroy(nvshmem_team_t team) {
    const Entry& entry = at(team);
    if (!entry.owned)
        throw Error("team {} is predefined; destroy only teams that a split made", team);
    heap_.gpu().synchronize();
    entry.members->sync();
    describe(static_cast<std::size_t>(team), {});
    entries_.at(static_cast<std::size_t>(team)) = {};
}

void Teams::announce_departure(const std::function<void(const Place&, std::uint64_t)>& put) const {
    for (std::size_t handle = 0; handle < entries_.size(); ++handle) {
        const Entry& entry = entries_.at(handle);
        if (entry.members == nullptr) continue;
        kernel::Team& view = heap_.reserved().teams[handle];
        std::uint64_t syncs = 0;
        heap_.staging().read(&syncs, reinterpret_cast<std::byte*>(&view.syncs), sizeof syncs);
        const std::uint64_t* arrival = view.arrivals;
        for (std::int64_t distance = 1; distance < entry.pes.size; distance *= 2, ++arrival) {
            const auto rank = static_cast<int>((entry.members->rank() + distance) % entry.pes.size);
            put(heap_.place_of(arrival, entry.pes.at(rank)), syncs | kernel::Team::left);
        }
    }
}

void refuse_team(nvshmem_team_t team) {
    if (team == NVSHMEM_TEAM_INVALID)
        throw Error("the team is NVSHMEM_TEAM_INVALID; only its members may call this");
    throw Error("this PE has no team {}; has it been destroyed?", team);
}

}  // namespace farside::nvshmem

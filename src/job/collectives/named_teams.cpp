#include "job/collectives/named_teams.hpp"

#include <numeric>

#include "base/error.hpp"

namespace farside::job {

Team& NamedTeams::get(SymmetricAddress name, PeRange pes) {
    std::unique_lock lock(mutex_);
    if (const auto known = teams_.find({name, pes}); known != teams_.end()) return *known->second;
    lock.unlock();  // other threads' teams must not wait for this one's members
    const auto word = [](int value) { return static_cast<std::uint64_t>(value); };
    std::unique_ptr<Team> team = gather(
        {name.segment, name.offset, word(pes.first) << 32 | word(pes.size), word(pes.stride)}, pes);
    lock.lock();
    return *teams_.emplace(std::pair(name, pes), std::move(team)).first->second;
}

Team& NamedTeams::get(const std::vector<int>& pes) {
    std::unique_lock lock(mutex_);
    auto& [list, team] = *listed_teams_.try_emplace(pes).first;
    lock.unlock();
    if (team) return *team;
    constexpr std::uint64_t no_segment = UINT64_MAX;
    const std::uint64_t digest = std::accumulate(pes.begin(), pes.end(), no_segment, mix_into);
    return *(team = gather({no_segment, digest, pes.size(), 0}, PeRange::of_sorted(list)));
}

void NamedTeams::forget(SymmetricAddress start, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const PeRange lowest{.first = -1};
    teams_.erase(teams_.lower_bound({start, lowest}), teams_.lower_bound({start + bytes, lowest}));
}

std::unique_ptr<Team> NamedTeams::gather(const SyncArea::Label& label, PeRange pes) const {
    SyncArea& area = resources_.sync_area;
    SyncArea::OwnedBlock mine = area.allocate();
    if (!mine) {
        throw Error(
            "all {} teams and active sets are in use; destroy some teams, or reuse pSync arrays",
            area.capacity());
    }
    SyncBlock& offered = *mine;
    resources_.waiter.wait([&] { return area.offer(offered, label); });

    const auto block_of = [&](int rank) {
        std::optional<SyncArea::Index> theirs;
        // No member gets past the sync below without us, so one that has left is missed.
        resources_.waiter.wait(
            [&] { return (theirs = area.find_offer(pes.at(rank), label)).has_value(); },
            [&](int pe) { return pes.rank_of(pe) && resources_.memory.is_mapped(pe); });
        return theirs.value_or(0);
    };
    const std::uint64_t team_name =
        std::accumulate(label.begin(), label.end(), std::uint64_t{0}, mix_into);
    auto team = std::make_unique<Team>(resources_, pes, team_name, std::move(mine), block_of);
    team->sync();
    area.withdraw(offered);
    return team;
}

}  // namespace farside::job

#include "job/named_teams.hpp"

#include "base/error.hpp"

namespace farside::job {

Team& NamedTeams::get(SymmetricAddress name, PeRange pes) {
    std::unique_lock lock(mutex_);
    if (const auto known = teams_.find({name, pes}); known != teams_.end()) return *known->second;
    lock.unlock();  // other threads' teams must not wait for this one's members
    std::unique_ptr<Team> team = gather(name, pes);
    lock.lock();
    return *teams_.emplace(std::pair(name, pes), std::move(team)).first->second;
}

void NamedTeams::forget(SymmetricAddress start, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const PeRange lowest{.first = -1};
    teams_.erase(teams_.lower_bound({start, lowest}), teams_.lower_bound({start + bytes, lowest}));
}

std::unique_ptr<Team> NamedTeams::gather(SymmetricAddress name, PeRange pes) const {
    SyncArea& area = resources_.sync_area;
    SyncArea::OwnedBlock mine = area.allocate();
    if (!mine) {
        throw Error(
            "all {} teams and active sets are in use; destroy some teams, or reuse pSync arrays",
            area.capacity());
    }
    SyncBlock& offered = *mine;
    const auto word = [](int value) { return static_cast<std::uint64_t>(value); };
    const SyncArea::Label label{name.segment, name.offset, word(pes.first) << 32 | word(pes.size),
                                word(pes.stride)};
    resources_.waiter.wait([&] { return area.offer(offered, label); });

    Channel channel(resources_.network);
    std::vector<SyncArea::Index> blocks;
    for (int rank = 0; rank < pes.size; ++rank) {
        std::optional<SyncArea::Index> theirs;
        // No member gets past the sync below without us, so one that has left is missed.
        resources_.waiter.wait(
            [&] { return (theirs = area.find_offer(channel, pes.at(rank), label)).has_value(); },
            [&](int pe) {
                return pes.rank_of(pe) && (pe == pes.at(rank) || resources_.memory.is_mapped(pe));
            });
        blocks.push_back(theirs.value_or(0));
    }
    auto team = std::make_unique<Team>(resources_, pes, std::move(mine), std::move(blocks));
    team->sync();
    area.withdraw(offered);
    return team;
}

}  // namespace farside::job

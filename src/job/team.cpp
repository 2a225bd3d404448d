#include "job/team.hpp"

#include <algorithm>

#include "os/processor.hpp"
#include "transport/shm/access.hpp"

namespace farside::job {

Team::Team(const TeamResources& resources, PeRange pes, SyncArea::OwnedBlock mine,
           std::vector<SyncArea::Index> blocks)
    : resources_(resources),
      pes_(pes),
      rank_(pes.rank_of(resources.pe).value_or(-1)),
      mine_(std::move(mine)),
      channel_(resources.network) {
    for (int rank = 0; rank < size(); ++rank) {
        if (!memory().is_mapped(pes.at(rank))) {
            across_ = std::make_unique<NetworkSync>(*resources.network, resources.sync_area, pes,
                                                    rank_, std::move(blocks));
            return;
        }
        blocks_.push_back(&resources.sync_area.block(pes.at(rank), blocks[blocks_.size()]));
    }
    for (const SyncBlock* block : blocks_) step_ = std::max(step_, block->first_step.load());
    for (int heard = 1; heard < size(); heard *= resources_.radix) ++rounds_;
}

// A dissemination barrier: after each round a member has heard, at first or second hand, from radix
// times as many members. A small team needs one round.
void Team::exchange_mapped(const void* payload, std::size_t bytes) {
    const auto* const from = static_cast<const std::byte*>(payload);
    turn_ ^= 1;
    SyncBlock::Slot& mine = mine_->slots[turn_];
    const std::uint64_t last_step = step_ + rounds_;
    const auto has_yet_to_arrive = [&](int pe) {
        const std::optional<int> member = pes_.rank_of(pe);
        return member && slot(*member).step.load() < last_step;
    };

    // Back to back, or a member that polls would take the cache line away between the two.
    const std::uint64_t first_step = step_ + 1;
    shm::copy(mine.payload.data(), from, bytes);
    mine.step.store(first_step, std::memory_order_release);
    shm::copy(my_payload_.data(), from, bytes);

    for (int heard = 1; heard < size(); heard *= resources_.radix) {
        const std::uint64_t step = ++step_;
        if (step != first_step) mine.step.store(step, std::memory_order_release);
        const int reach = std::min(size(), heard * resources_.radix);
        for (int back = heard; back < reach; back += heard) {
            const auto& theirs = slot(rank_ - back + (rank_ < back ? size() : 0)).step;
            resources_.waiter.wait([&] { return theirs.load(std::memory_order_acquire) >= step; },
                                   has_yet_to_arrive);
        }
    }
    // Everyone has finished with our other slot, so the next sync need not wait to own it.
    os::prefetch_for_write(&mine_->slots[turn_ ^ 1]);
}

void Team::exchange_across(const void* payload, std::size_t bytes, std::optional<int> only) {
    turn_ ^= 1;
    shm::copy(mine_->slots[turn_].payload.data(), static_cast<const std::byte*>(payload), bytes);
    shm::copy(my_payload_.data(), static_cast<const std::byte*>(payload), bytes);
    channel_.flush();
    across_->sync();
    if (bytes != 0 || only) across_->fetch_payloads(turn_, only);
}

Team::Split Team::split(PeRange ranks) {
    constexpr SyncArea::Index no_room = ~SyncArea::Index{0};
    SyncArea& area = resources_.sync_area;
    const bool member = ranks.rank_of(rank_).has_value();
    SyncArea::OwnedBlock mine = member ? area.allocate() : SyncArea::OwnedBlock{};
    SyncArea::Index index = 0;
    if (member) index = mine ? area.index_of(*mine) : no_room;
    exchange(index);

    for (int rank = 0; rank < size(); ++rank) {
        if (value_of<SyncArea::Index>(rank) == no_room) return {false, nullptr};
    }
    if (!member) return {true, nullptr};
    std::vector<SyncArea::Index> blocks;
    blocks.reserve(static_cast<std::size_t>(ranks.size));
    for (int i = 0; i < ranks.size; ++i) {
        blocks.push_back(value_of<SyncArea::Index>(ranks.at(i)));
    }
    return {true, std::make_unique<Team>(resources_, pes_.select(ranks), std::move(mine),
                                         std::move(blocks))};
}

}  // namespace farside::job

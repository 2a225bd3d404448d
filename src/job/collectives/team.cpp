#include "job/collectives/team.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside::job {
namespace {

std::vector<HostSync::Member> mapped_members(const TeamResources& resources, PeRange pes,
                                             const Team::BlockOf& block_of) {
    std::vector<HostSync::Member> members;
    const int here = resources.host_of(resources.pe);
    for (int rank = 0; rank < pes.size; ++rank) {
        const int pe = pes.at(rank);
        if (resources.host_of(pe) == here)
            members.push_back({pe, &resources.sync_area.block(pe, block_of(rank))});
    }
    return members;
}

// Comes before each payload of an exchange across hosts, and keeps it aligned.
struct alignas(16) PayloadHeading {
    std::size_t rank;
    std::size_t entry_bytes;
};

}  // namespace

Team::Team(const TeamResources& resources, PeRange pes, std::uint64_t name,
           SyncArea::OwnedBlock mine, const BlockOf& block_of)
    : resources_(resources),
      pes_(pes),
      rank_(pes.rank_of(resources.pe).value_or(-1)),
      name_(name),
      channel_(resources.network),
      host_(resources.waiter, resources.radix, mapped_members(resources, pes, block_of),
            std::move(mine)),
      hosts_(host_.size() == size() ? nullptr : std::make_unique<Hosts>(resources, pes, name)) {}

Blob Team::combine(ByteView mine, std::size_t longest, const Hosts::Merge& merge) {
    return through_leaders(mine, longest, merge, [&](Blob value) {
        return hosts_ ? hosts_->combine(std::move(value), merge) : std::move(value);
    });
}

void Team::spread(os::Bytes value, int root, bool syncs) {
    // This bounds what a root that runs ahead leaves in the others' inboxes.
    constexpr unsigned spreads_between_syncs = 32;
    syncs = syncs || ++spreads_ % spreads_between_syncs == 0;
    const Hosts::Merge keep_any = [](Blob& lower, ByteView higher) {
        if (lower.empty()) lower.assign(higher.begin(), higher.end());
    };
    const Blob roots = through_leaders(
        value.first(rank_ == root ? value.size() : 0), value.size(), keep_any, [&](Blob ours) {
            return syncs ? hosts_->combine(std::move(ours), keep_any)
                         : hosts_->spread(std::move(ours), hosts_->host_of_pe(pes_.at(root)));
        });
    expect_size(roots, value.size());
    if (rank_ != root) std::ranges::copy(roots, value.begin());
}

// The leader merges its host's values, and gives the host what `across` makes of that.
template <typename Across>
Blob Team::through_leaders(ByteView mine, std::size_t longest, const Hosts::Merge& merge,
                           Across across) {
    channel_.flush();
    if (host_.size() == 1) return across(Blob(mine.begin(), mine.end()));
    std::vector<Blob> values = host_.gather(mine, longest);
    Blob result;
    if (leads_host()) {
        for (const Blob& value : std::span(values).subspan(1)) merge(values[0], value);
        result = across(std::move(values[0]));
    }
    host_.spread(result);
    return result;
}

void Team::expect_size(ByteView value, std::size_t bytes) {
    if (value.size() == bytes) return;
    throw Error("another member gives {} bytes where {} are due; all must make the same call",
                value.size(), bytes);
}

void Team::sync_across() {
    combine({}, 0, [](Blob& /*nothing*/, ByteView /*nor*/) {});
}

void Team::part() {
    host_.expect_leavers();
    if (hosts_) hosts_->expect_leavers();
    sync();
}

void Team::exchange_across(const void* payload, std::size_t bytes) {
    PayloadHeading heading{static_cast<std::size_t>(rank_),
                           sizeof heading + align_up(bytes, alignof(PayloadHeading))};
    Blob entry(heading.entry_bytes);
    std::memcpy(entry.data(), &heading, sizeof heading);
    cpu::copy(entry.data() + sizeof heading, static_cast<const std::byte*>(payload), bytes);
    exchanged_ = combine(entry, sizeof heading + max_payload, [](Blob& all, ByteView more) {
        all.insert(all.end(), more.begin(), more.end());
    });
    payload_offsets_.assign(static_cast<std::size_t>(size()), 0);
    for (std::size_t at = 0; at < exchanged_.size(); at += heading.entry_bytes) {
        std::memcpy(&heading, &exchanged_[at], sizeof heading);
        payload_offsets_.at(heading.rank) = at + sizeof heading;
    }
    if (std::ranges::count(payload_offsets_, 0) != 0)
        throw Error("another member is in another collective; all must make the same call");
}

bool Team::holds_for_all(bool mine) {
    exchange(mine);
    for (int rank = 0; rank < size(); ++rank) {
        if (!value_of<bool>(rank)) return false;
    }
    return true;
}

Team::Split Team::split(PeRange ranks) {
    constexpr SyncArea::Index no_room = ~SyncArea::Index{0};
    SyncArea& area = resources_.sync_area;
    const bool member = ranks.rank_of(rank_).has_value();
    SyncArea::OwnedBlock mine = member ? area.allocate() : SyncArea::OwnedBlock{};
    SyncArea::Index index = 0;
    if (member) index = mine ? area.index_of(*mine) : no_room;
    exchange(index);
    ++splits_;

    for (int rank = 0; rank < size(); ++rank) {
        if (value_of<SyncArea::Index>(rank) == no_room) return {false, nullptr};
    }
    if (!member) return {true, nullptr};
    const auto block_of = [&](int rank) { return value_of<SyncArea::Index>(ranks.at(rank)); };
    return {true, std::make_unique<Team>(resources_, pes_.select(ranks), mix_into(name_, splits_),
                                         std::move(mine), block_of)};
}

}  // namespace farside::job

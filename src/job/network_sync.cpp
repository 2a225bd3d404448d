#include "job/network_sync.hpp"

#include "job/network.hpp"
#include "job/waiter.hpp"

namespace farside::job {

NetworkSync::NetworkSync(Network& network, const SyncArea& area, PeRange pes, int rank,
                         std::vector<SyncArea::Index> blocks)
    : network_(network),
      area_(area),
      pes_(pes),
      rank_(rank),
      blocks_(std::move(blocks)),
      counts_(&network),
      fetches_(&network) {}

// Where that member's block would be in our own area.
const SyncBlock& NetworkSync::layout_of(int rank) const {
    return area_.block(pes_.at(rank_), blocks_[static_cast<std::size_t>(rank)]);
}

void NetworkSync::meet(bool parting) {
    Waiter& waiter = network_.waiter();
    ++syncs_;
    std::size_t round = 0;
    for (int distance = 1; distance < pes_.size; distance *= 2, ++round) {
        const int ahead = (rank_ + distance) % pes_.size;
        const int behind = pes_.at((rank_ + pes_.size - distance) % pes_.size);
        counts_.atomic(AtomicOp::add, area_.on(pes_.at(ahead), layout_of(ahead).arrivals.at(round)),
                       std::uint32_t{1}, std::uint32_t{0}, nullptr, Blocking::no);
        counts_.push();

        const std::atomic<std::uint32_t>& count = layout_of(rank_).arrivals.at(round);
        const auto arrived = [&] { return static_cast<std::int32_t>(count.load() - syncs_) >= 0; };
        waiter.wait([&] { return arrived() || counts_.has_failed(); },
                    [&](int pe) { return pe == behind && (!parting || waiter.is_gone(pe)); });
        if (!arrived()) counts_.check();
    }
}

// Whoever we told may close before its answer is out, so a lost answer is no failure.
void NetworkSync::part() {
    meet(true);
    const Clock::time_point deadline = Clock::now() + network_.timeout();
    network_.waiter().wait([&] { return counts_.idle() || Clock::now() > deadline; });
}

void NetworkSync::fetch_payloads(std::size_t turn, std::optional<int> only) {
    payloads_.resize(blocks_.size());
    for (int rank = only.value_or(0); rank <= only.value_or(pes_.size - 1); ++rank) {
        Payload& to = payloads_[static_cast<std::size_t>(rank)];
        fetches_.get(to.bytes.data(),
                     area_.on(pes_.at(rank), layout_of(rank).slots.at(turn).payload),
                     to.bytes.size(), Blocking::no);
    }
    fetches_.flush();
}

}  // namespace farside::job

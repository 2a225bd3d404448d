#include "job/collectives/host_sync.hpp"

#include <algorithm>

#include "cpu/access.hpp"
#include "os/processor.hpp"

namespace farside::job {
namespace {

// One sync's share of a longer value.
struct Page {
    static constexpr std::size_t room = HostSync::max_payload - sizeof(std::size_t);

    std::size_t whole_bytes;
    std::array<std::byte, room> bytes;

    static std::size_t count_for(std::size_t bytes) {
        return std::max<std::size_t>((bytes + room - 1) / room, 1);
    }
    template <typename Byte>
    static std::span<Byte> part_of(std::span<Byte> whole, std::size_t page) {
        const std::span<Byte> rest = whole.subspan(std::min(page * room, whole.size()));
        return rest.first(std::min(rest.size(), room));
    }
};

}  // namespace

HostSync::HostSync(Waiter& waiter, int radix, std::vector<Member> members,
                   SyncArea::OwnedBlock mine)
    : waiter_(waiter), radix_(radix), members_(std::move(members)), mine_(std::move(mine)) {
    seat_ = static_cast<int>(std::ranges::find(members_, mine_.get(), &Member::block) -
                             members_.begin());
    for (const Member& member : members_) step_ = std::max(step_, member.block->first_step.load());
    for (int heard = 1; heard < size(); heard *= radix_) ++rounds_;
}

int HostSync::seat_of(int pe) const {
    // Ranks may count PEs downwards.
    const int sign = members_.front().pe <= members_.back().pe ? 1 : -1;
    const auto found = std::ranges::lower_bound(
        members_, sign * pe, {}, [&](const Member& member) { return sign * member.pe; });
    return found != members_.end() && found->pe == pe ? static_cast<int>(found - members_.begin())
                                                      : -1;
}

// A dissemination barrier: after each round a member has heard, at first or second hand, from radix
// times as many members. A small team needs one round.
void HostSync::exchange(const void* payload, std::size_t bytes) {
    const auto* const from = static_cast<const std::byte*>(payload);
    turn_ ^= 1;
    SyncBlock::Slot& mine = mine_->slots[turn_];
    const std::uint64_t last_step = step_ + rounds_;
    const auto has_yet_to_arrive = [&](int pe) {
        const int member = seat_of(pe);
        return member >= 0 && slot(member).step.load() < last_step &&
               (!parting_ || waiter_.is_gone(pe));
    };

    // Back to back, or a member that polls would take the cache line away between the two.
    const std::uint64_t first_step = step_ + 1;
    cpu::copy(mine.payload.data(), from, bytes);
    mine.step.store(first_step, std::memory_order_release);
    cpu::copy(my_payload_.data(), from, bytes);

    for (int heard = 1; heard < size(); heard *= radix_) {
        const std::uint64_t step = ++step_;
        if (step != first_step) mine.step.store(step, std::memory_order_release);
        const int reach = std::min(size(), heard * radix_);
        for (int back = heard; back < reach; back += heard) {
            const auto& theirs = slot(seat_ - back + (seat_ < back ? size() : 0)).step;
            waiter_.wait([&] { return theirs.load(std::memory_order_acquire) >= step; },
                         has_yet_to_arrive);
        }
    }
    // Everyone has finished with our other slot, so the next sync need not wait to own it.
    os::prefetch_for_write(&mine_->slots[turn_ ^ 1]);
}

std::vector<Blob> HostSync::gather(ByteView mine, std::size_t longest) {
    std::vector<Blob> all(seat_ == 0 ? members_.size() : 0);
    for (std::size_t page = 0; page < Page::count_for(longest); ++page) {
        exchange_page(mine, page);
        for (int seat = 0; Blob & value : all) read_page(seat++, page, value);
    }
    return all;
}

void HostSync::spread(Blob& value) {
    for (std::size_t page = 0; page < Page::count_for(value.size()); ++page) {
        exchange_page(seat_ == 0 ? value : ByteView(), page);
        if (seat_ != 0) read_page(0, page, value);
    }
}

void HostSync::exchange_page(ByteView value, std::size_t page) {
    Page mine;  // NOLINT(*-member-init): filled as needed
    mine.whole_bytes = value.size();
    const ByteView part = Page::part_of(value, page);
    std::ranges::copy(part, mine.bytes.begin());
    exchange(&mine, offsetof(Page, bytes) + part.size());
}

void HostSync::read_page(int seat, std::size_t page, Blob& value) const {
    value.resize(value_of<std::size_t>(seat));
    const std::span<std::byte> part = Page::part_of(std::span(value), page);
    std::copy_n(payload_of(seat) + offsetof(Page, bytes), part.size(), part.begin());
}

}  // namespace farside::job

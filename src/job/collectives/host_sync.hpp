#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>
#include <vector>

#include "base/codec.hpp"
#include "job/health/waiter.hpp"
#include "job/symmetric/sync_area.hpp"

namespace farside::job {

// The syncs of those members of a team that are mapped here. Each has a seat, in the order of their
// ranks.
class HostSync {
  public:
    static constexpr std::size_t max_payload = sizeof(SyncBlock::Slot::payload);

    struct Member {
        int pe;
        SyncBlock* block;
    };
    // A member hears from `radix` others in each round.
    HostSync(Waiter& waiter, int radix, std::vector<Member> members, SyncArea::OwnedBlock mine);

    int size() const { return static_cast<int>(members_.size()); }
    int seat() const { return seat_; }
    int pe_at(int seat) const { return members_[static_cast<std::size_t>(seat)].pe; }
    // -1 if it has none.
    int seat_of(int pe) const;

    // Returns once every member has called it. What each did before is then visible.
    void sync() { exchange(nullptr, 0); }
    // A sync that carries up to max_payload bytes from each member to all. They can be read until
    // this PE's next sync.
    void exchange(const void* payload, std::size_t bytes);
    const std::byte* payload_of(int seat) const {
        return seat == seat_ ? my_payload_.data() : slot(seat).payload.data();
    }
    template <typename Value>
    void exchange(const Value& value) {
        static_assert(std::is_trivially_copyable_v<Value> && sizeof value <= max_payload);
        exchange(&value, sizeof value);
    }
    template <typename Value>
    Value value_of(int seat) const {
        Value value;
        std::memcpy(&value, payload_of(seat), sizeof value);
        return value;
    }

    // These take as many syncs as the bytes need.
    // Gives seat 0 everyone's bytes, and the others nothing. All name the same `longest`.
    std::vector<Blob> gather(ByteView mine, std::size_t longest);
    // Gives everyone seat 0's.
    void spread(Blob& value);

    // For the job's last syncs, which PEs come to after they have left.
    void expect_leavers() { parting_ = true; }

  private:
    SyncBlock::Slot& slot(int seat) const {
        return members_[static_cast<std::size_t>(seat)].block->slots[turn_];
    }
    void exchange_page(ByteView value, std::size_t page);
    void read_page(int seat, std::size_t page, Blob& value) const;

    Waiter& waiter_;
    int radix_;
    std::vector<Member> members_;
    int seat_ = 0;
    SyncArea::OwnedBlock mine_;
    bool parting_ = false;
    std::uint64_t rounds_ = 0;
    std::uint64_t step_ = 0;
    std::size_t turn_ = 0;
    // Reading our own slot would fetch its cache line back from whoever read it last.
    alignas(16) std::array<std::byte, max_payload> my_payload_{};
};

}  // namespace farside::job

#include "job/sync_area.hpp"

#include <algorithm>

namespace farside::job {

SyncArea::SyncArea(const SymmetricMemory& memory, int pe)
    : memory_(memory),
      pe_(pe),
      capacity_((memory.plan().sync_bytes - sizeof(Offers)) / sizeof(SyncBlock)) {}

SyncArea::OwnedBlock SyncArea::allocate() {
    const std::scoped_lock lock(mutex_);
    if (released_.empty()) {
        if (used_ == capacity_) return {nullptr, {this}};
        released_.push_back(used_++);
    }
    SyncBlock& mine = block(pe_, released_.back());
    released_.pop_back();
    mine.first_step = std::max(mine.slots[0].step.load(), mine.slots[1].step.load());
    return {&mine, {this}};
}

void SyncArea::release(SyncBlock* block) {
    const std::scoped_lock lock(mutex_);
    released_.push_back(index_of(*block));
}

SyncArea::Index SyncArea::index_of(const SyncBlock& mine) const {
    return static_cast<Index>(&mine - &block(pe_, 0));
}

SyncBlock& SyncArea::block(int pe, Index index) const {
    return reinterpret_cast<SyncBlock*>(memory_.sync_area(pe) + sizeof(Offers))[index];
}

bool SyncArea::offer(SyncBlock& mine, const Label& label) {
    const std::scoped_lock lock(mutex_);
    Offers& table = offers(pe_);
    auto* const entry =
        std::ranges::find_if(table.entries, [](const auto& used) { return used == 0; });
    if (entry == table.entries.end()) return false;
    for (std::size_t i = 0; i < label.size(); ++i) mine.label.at(i) = label.at(i);
    *entry = index_of(mine) + 1;
    table.high_water =
        std::max(table.high_water.load(), static_cast<Index>(entry - table.entries.begin() + 1));
    return true;
}

void SyncArea::withdraw(const SyncBlock& mine) {
    for (std::atomic<Index>& entry : offers(pe_).entries) {
        if (entry != index_of(mine) + 1) continue;
        entry = 0;
        return;
    }
}

SyncBlock* SyncArea::find_offer(int pe, const Label& label) const {
    const Offers& table = offers(pe);
    for (const std::atomic<Index>& entry : std::span(table.entries).first(table.high_water)) {
        const Index offered = entry;
        if (offered == 0) continue;
        SyncBlock& theirs = block(pe, offered - 1);
        const auto matches = [&] {
            return std::equal(label.begin(), label.end(), theirs.label.begin());
        };
        // Another team's offer can be withdrawn, and its block relabelled, while we read it.
        if (matches() && entry == offered && matches()) return &theirs;
    }
    return nullptr;
}

}  // namespace farside::job

#include "job/symmetric/sync_area.hpp"

#include <algorithm>

namespace farside::job {

SyncArea::SyncArea(const SymmetricMemory& memory, int pe)
    : memory_(memory),
      pe_(pe),
      capacity_((memory.plan().sync_bytes - sizeof(Header)) / sizeof(SyncBlock)) {}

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
    return reinterpret_cast<SyncBlock*>(&header(pe) + 1)[index];
}

bool SyncArea::offer(SyncBlock& mine, const Label& label) {
    const std::scoped_lock lock(mutex_);
    Header& table = header(pe_);
    auto* const entry =
        std::ranges::find_if(table.offers, [](const auto& used) { return used == 0; });
    if (entry == table.offers.end()) return false;
    for (std::size_t i = 0; i < label.size(); ++i) mine.label.at(i) = label.at(i);
    *entry = index_of(mine) + 1;
    table.most_offers =
        std::max(table.most_offers.load(), static_cast<Index>(entry - table.offers.begin() + 1));
    return true;
}

void SyncArea::withdraw(const SyncBlock& mine) {
    for (std::atomic<Index>& entry : header(pe_).offers) {
        if (entry != index_of(mine) + 1) continue;
        entry = 0;
        return;
    }
}

std::optional<SyncArea::Index> SyncArea::find_offer(int pe, const Label& label) const {
    const Header& table = header(pe);
    for (const auto& entry : std::span(table.offers).first(table.most_offers)) {
        const Index offered = entry;
        if (offered == 0) continue;
        const auto matches = [&] {
            return std::ranges::equal(label, block(pe, offered - 1).label, std::equal_to());
        };
        // Another team's offer can be withdrawn, and its block relabelled, while we read it.
        if (matches() && entry == offered && matches()) return offered - 1;
    }
    return std::nullopt;
}

}  // namespace farside::job

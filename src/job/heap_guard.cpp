#include "job/heap_guard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "base/poison.hpp"

namespace farside::job {

void HeapGuard::add(os::Bytes room, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    blocks_.erase(blocks_.lower_bound(room.data()), blocks_.lower_bound(room.data() + room.size()));
    blocks_[room.data()] = {bytes, room.subspan(bytes)};
    poison(room.subspan(bytes));
}

void HeapGuard::inspect(const std::byte* block) const {
    const std::shared_lock lock(mutex_);
    const Block& found = blocks_.at(block);
    const auto spoilt =
        std::ranges::find_if(found.margin, [](std::byte byte) { return byte != poison_byte; });
    if (spoilt == found.margin.end()) return;
    throw Error(
        "a store has changed byte {} of the block at {}, which has only {}; check the "
        "indices that are used with it",
        &*spoilt - block, fmt::ptr(block), found.bytes);
}

void HeapGuard::remove(const std::byte* block) {
    const std::scoped_lock lock(mutex_);
    blocks_.at(block).freed = true;
}

void HeapGuard::check(const void* address, std::size_t bytes) const {
    const auto* const first = static_cast<const std::byte*>(address);
    const std::shared_lock lock(mutex_);
    const auto next = blocks_.upper_bound(first);
    if (next == blocks_.begin()) throw Error("address {} is in no block of the heap", address);
    const auto& [start, block] = *std::prev(next);
    const auto offset = static_cast<std::size_t>(first - start);
    if (block.freed) {
        throw Error("address {} is in no block; the one of {} bytes at {} has been freed", address,
                    block.bytes, fmt::ptr(start));
    }
    if (offset > block.bytes || bytes > block.bytes - offset) {
        throw Error(
            "{} bytes at offset {} run past the end of the symmetric heap's block at {}, "
            "which has {}; check the count and the index",
            bytes, offset, fmt::ptr(start), block.bytes);
    }
}

}  // namespace farside::job

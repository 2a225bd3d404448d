#include "job/symmetric/heap_guard.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "base/poison.hpp"
#include "os/memory/memory_checker.hpp"

namespace farside::job {

HeapGuard::HeapGuard(std::vector<os::Bytes> heaps, bool tells_checker)
    : heaps_(std::move(heaps)), has_checker_(tells_checker) {
    if (has_checker_) std::ranges::for_each(heaps_, os::memory_checker::on_reserved);
}

HeapGuard::~HeapGuard() {
    for (auto& [start, block] : blocks_) recycle(block);
}

template <typename Visit>
void HeapGuard::for_each_copy(const Block& block, Visit visit) const {
    if (!has_checker_) return;
    const auto offset = static_cast<std::size_t>(block.bytes.data() - heaps_.front().data());
    for (const os::Bytes& heap : heaps_) {
        visit(heap.subspan(offset, block.bytes.size()),
              heap.subspan(offset + block.bytes.size(), block.margin.size()),
              &heap == &heaps_.front());
    }
}

void HeapGuard::mark_freed(Block& block) const {
    if (std::exchange(block.freed, true)) return;
    for_each_copy(block, [](os::Bytes bytes, os::Bytes /*margin*/, bool ours) {
        os::memory_checker::on_freed(bytes, ours);
    });
}

void HeapGuard::recycle(Block& block) const {
    mark_freed(block);
    for_each_copy(block, [](os::Bytes bytes, os::Bytes after, bool /*ours*/) {
        os::memory_checker::on_recycled(bytes, after);
    });
}

void HeapGuard::add(os::Bytes room, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    auto old = blocks_.lower_bound(room.data());
    if (old != blocks_.begin() && os::end_of(std::prev(old)->second.margin) > os::start_of(room))
        --old;
    for (; old != blocks_.end() && old->first < room.data() + room.size(); old = blocks_.erase(old))
        recycle(old->second);
    const Block& block = blocks_[room.data()] = {room.first(bytes), room.subspan(bytes)};
    for_each_copy(block, os::memory_checker::on_allocated);
    if (!has_checker_) poison(block.margin);
}

std::size_t HeapGuard::inspect(const std::byte* block) const {
    check(block, 1, true);
    const std::shared_lock lock(mutex_);
    const Block& found = blocks_.at(block);
    if (has_checker_ || !poisoning) return found.bytes.size();
    const auto spoilt =
        std::ranges::find_if(found.margin, [](std::byte byte) { return byte != poison_byte; });
    if (spoilt == found.margin.end()) return found.bytes.size();
    throw Error(
        "a store has changed byte {} of the block at {}, which has only {}; check the "
        "indices that are used with it",
        &*spoilt - block, fmt::ptr(block), found.bytes.size());
}

void HeapGuard::remove(const std::byte* block) {
    const std::scoped_lock lock(mutex_);
    mark_freed(blocks_.at(block));
}

void HeapGuard::after_fork_in_child() const noexcept {
    for (const auto& [start, block] : blocks_) {
        if (!block.freed) os::memory_checker::on_allocated(block.bytes, {}, false);
    }
}

void HeapGuard::check(const void* address, std::size_t bytes, bool writes) const {
    const auto* const first = static_cast<const std::byte*>(address);
    const std::shared_lock lock(mutex_);
    const auto next = blocks_.upper_bound(first);
    if (next == blocks_.begin()) throw Error("address {} is in no block of the heap", address);
    const auto& [start, block] = *std::prev(next);
    const auto offset = static_cast<std::size_t>(first - start);
    const std::size_t size = block.bytes.size();
    if (!block.freed && offset <= size && bytes <= size - offset) return;

    os::memory_checker::check(address, bytes, writes);
    if (block.freed) {
        throw Error("address {} is in no block; the one of {} bytes at {} has been freed", address,
                    size, fmt::ptr(start));
    }
    throw Error(
        "{} bytes at offset {} run past the end of the symmetric heap's block at {}, "
        "which has {}; check the count and the index",
        bytes, offset, fmt::ptr(start), size);
}

}  // namespace farside::job

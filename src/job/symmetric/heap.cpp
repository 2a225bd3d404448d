#include "job/symmetric/heap.hpp"

#include <fmt/format.h>

#include <cstring>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/poison.hpp"
#include "job/symmetric/heap_keys.hpp"

namespace farside::job {
namespace {

// From this size on, touching only what is needed beats touching everything.
constexpr std::size_t sparse_from = 256 * KiB;
// Smaller blocks keep their pages when freed: a loop that allocates would fault them in each time.
constexpr std::size_t return_from = 32 * MiB;
constexpr std::size_t most_in_quarantine = 64 * MiB;

}  // namespace

void* Heap::take(std::size_t bytes, std::size_t alignment) {
    if (alignment > memory_.plan().heap_alignment()) return nullptr;
    std::optional<std::size_t> offset = ranges_.allocate(with_margin(bytes), alignment);
    while (!offset && !quarantine_.empty()) {
        end_quarantine_of_oldest();
        offset = ranges_.allocate(with_margin(bytes), alignment);
    }
    if (!offset) offset = ranges_.allocate(bytes, alignment);
    return offset ? &memory_.heap()[*offset] : nullptr;
}

void Heap::end_quarantine_of_oldest() {
    ranges_.free(offset_of(quarantine_.front().data()));
    quarantined_bytes_ -= quarantine_.front().size();
    quarantine_.pop_front();
}

// A block does without, rather than fail.
std::size_t Heap::with_margin(std::size_t bytes) const {
    return memory_.guard() == nullptr ? bytes : std::max(bytes, bytes + HeapGuard::margin);
}

void* Heap::put_under_guard(void* block, std::size_t bytes) const {
    if (block != nullptr && memory_.guard() != nullptr)
        memory_.guard()->add(block_at(block), bytes);
    return block;
}

// Lets other PEs reach it.
void* Heap::expose(void* block, std::size_t bytes) {
    if (block == nullptr) return nullptr;
    memory_.extend_heap_to(offset_of(block) + bytes);
    if (keys_ != nullptr) keys_->cover(offset_of(block), bytes, bytes >= return_from);
    return block;
}

void* Heap::allocate(std::size_t bytes, std::size_t alignment) {
    return expose(put_under_guard(take(bytes, alignment), bytes), bytes);
}

void* Heap::allocate_zeroed(std::size_t bytes) {
    void* block = take(bytes, 1);
    if (block == nullptr) return nullptr;
    put_under_guard(block, bytes);  // first, or a memory checker would object to the zeroes
    if (bytes < sparse_from) {
        std::memset(block, 0, bytes);
    } else {
        discard(block_at(block).first(bytes), true);
    }
    return expose(block, bytes);
}

void* Heap::reallocate(void* block, std::size_t bytes) {
    const os::Bytes old = block_at(block);
    const HeapGuard* const guard = memory_.guard();
    const os::Bytes used = guard == nullptr ? old : old.first(guard->inspect(old.data()));
    if (ranges_.resize(offset_of(block), with_margin(bytes)) ||
        ranges_.resize(offset_of(block), bytes)) {
        // A chunk that the new end cuts would otherwise never lie within a freed block.
        if (keys_ != nullptr && bytes < old.size() && old.size() >= return_from) {
            keys_->uncover(offset_of(block), old.size());
        }
        if (bytes < old.size()) return_to_system(old.subspan(bytes));
        return expose(put_under_guard(block, bytes), bytes);
    }
    const bool sparse = old.size() >= sparse_from;
    auto* moved = static_cast<std::byte*>(sparse ? allocate_zeroed(bytes) : allocate(bytes));
    if (moved == nullptr) return nullptr;
    if (sparse) {
        memory_.heap_file().copy_touched(used, offset_of(block), moved);
    } else {
        std::memcpy(moved, block, used.size());
    }
    free(block);
    return moved;
}

void Heap::free(void* block) {
    const os::Bytes room = block_at(block);
    if (HeapGuard* guard = memory_.guard()) {
        guard->inspect(room.data());
        if (room.size() < return_from && !guard->has_checker()) poison(room);
        guard->remove(room.data());
    }
    return_to_system(room);
    if (!quarantines_) {
        ranges_.free(offset_of(block));
        return;
    }
    while (quarantined_bytes_ > most_in_quarantine) end_quarantine_of_oldest();
    quarantine_.push_back(room);
    quarantined_bytes_ += room.size();
}

os::Bytes Heap::block_at(void* block) const {
    const std::optional<std::size_t> size = ranges_.size_of(offset_of(block));
    if (!size) {
        throw Error("address {} is not the start of a block on the symmetric heap; was it freed?",
                    block);
    }
    return {static_cast<std::byte*>(block), *size};
}

std::string Heap::explain_failure(std::size_t bytes, std::size_t alignment) const {
    const MemoryPlan& plan = memory_.plan();
    if (bytes <= plan.heap_bytes && alignment > plan.heap_alignment()) {
        return fmt::format("an alignment of {} is beyond this heap's largest, {}",
                           format_bytes(alignment), format_bytes(plan.heap_alignment()));
    }
    const bool fragmented = bytes <= ranges_.capacity() - ranges_.used();
    return fmt::format(
        "no {} for {} ({} bytes): {} of each PE's heap is in use, and its limit of {} is {}",
        fragmented ? "single gap" : "room", format_bytes(bytes), bytes,
        format_bytes(ranges_.used()), format_bytes(plan.heap_bytes), plan.explain_limit());
}

std::size_t Heap::offset_of(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) -
           reinterpret_cast<std::uintptr_t>(memory_.heap().data());
}

void Heap::discard(os::Bytes range, bool must_be_zero) const {
    const auto discard_part = [&](os::Bytes part, bool pinned) {
        if (!pinned) memory_.heap_file().discard(part, offset_of(part.data()));
        if (pinned && must_be_zero) std::memset(part.data(), 0, part.size());
    };
    if (keys_ == nullptr) {
        discard_part(range, false);
    } else {
        keys_->for_each_part(range, discard_part);
    }
}

void Heap::return_to_system(os::Bytes range) const {
    if (range.size() < return_from) return;
    if (keys_ != nullptr) keys_->uncover(offset_of(range.data()), range.size());
    discard(range, false);
}

}  // namespace farside::job

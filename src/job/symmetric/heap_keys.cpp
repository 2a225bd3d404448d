#include "job/symmetric/heap_keys.hpp"

#include <algorithm>
#include <bit>

#include "base/bytes.hpp"
#include "rma/engine.hpp"

namespace farside::job {
namespace {

// Beyond these, the heap is reached in software.
constexpr std::size_t most_chunks = 16 * KiB;
constexpr std::size_t granule = 256 * KiB;

}  // namespace

HeapKeys::HeapKeys(Network& network, os::Bytes heap)
    : network_(network),
      heap_(heap),
      rails_pin_(std::ranges::any_of(network.engine().rails(),
                                     [](const auto& rail) { return rail->info().pins; })) {}

void HeapKeys::cover(std::size_t offset, std::size_t bytes, bool large) {
    const std::scoped_lock lock(mutex_);
    const std::size_t end = offset + bytes;
    if (large) fill_gaps(align_up(offset, granule), align_down(end, granule));
    // A larger heap grows in larger steps, which keeps the chunks few.
    const std::size_t step = std::clamp(std::bit_floor(end / 16), granule, 16 * MiB);
    fill_gaps(align_down(offset, granule),
              std::min(align_up(end, large ? granule : step), heap_.size()));
}

void HeapKeys::fill_gaps(std::size_t start, std::size_t end) {
    while (start < end && chunks_.size() < most_chunks) {
        const Part part = part_at(start, end - start);
        if (part.chunk == nullptr) {
            Chunk& chunk = chunks_[start];
            chunk.bytes = part.bytes;
            chunk.mine = network_.try_register(heap_.subspan(start, part.bytes));
            chunk.entry = network_.keys().publish(chunk.mine.get());
        }
        start += part.bytes;
    }
}

void HeapKeys::uncover(std::size_t offset, std::size_t bytes) {
    std::vector<Chunk> dropped;  // outside the lock, since that waits for peers
    const std::scoped_lock lock(mutex_);
    auto chunk = chunks_.lower_bound(offset);
    while (chunk != chunks_.end() && chunk->first + chunk->second.bytes <= offset + bytes) {
        network_.keys().withdraw(chunk->second.entry);
        dropped.push_back(std::move(chunk->second));
        chunk = chunks_.erase(chunk);
    }
}

void HeapKeys::for_each_part(os::Bytes range, const std::function<void(os::Bytes, bool)>& visit) {
    const std::scoped_lock lock(mutex_);
    while (!range.empty()) {
        const Part part = part_at(os::start_of(range) - os::start_of(heap_), range.size());
        visit(range.first(part.bytes), rails_pin_ && part.chunk != nullptr && part.chunk->mine);
        range = range.subspan(part.bytes);
    }
}

HeapKeys::Part HeapKeys::part_at(std::size_t offset, std::size_t bytes) {
    const auto next = chunks_.upper_bound(offset);
    if (next != chunks_.begin()) {
        auto& [start, chunk] = *std::prev(next);
        if (offset < start + chunk.bytes) {
            return {std::min(bytes, start + chunk.bytes - offset), start, &chunk};
        }
    }
    return {next == chunks_.end() ? bytes : std::min(bytes, next->first - offset), 0, nullptr};
}

// The chunk outlasts this call, since the caller is using a block in it.
HeapKeys::Stretch HeapKeys::find(int pe, std::size_t offset, std::size_t bytes) {
    std::unique_lock lock(mutex_);
    const Part part = part_at(offset, bytes);
    if (part.chunk == nullptr) return {nullptr, 0, part.bytes};
    if (!part.chunk->theirs.contains(pe)) {
        lock.unlock();
        std::shared_ptr<rma::RemoteRegion> region = network_.keys().fetch(pe, part.chunk->entry);
        lock.lock();
        part.chunk->theirs.try_emplace(pe, std::move(region));
    }
    return {part.chunk->theirs[pe], offset - part.chunk_start, part.bytes};
}

}  // namespace farside::job

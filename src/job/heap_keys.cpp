#include "job/heap_keys.hpp"

#include <algorithm>
#include <bit>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "job/channel.hpp"
#include "rma/engine.hpp"

namespace farside::job {
namespace {

// Beyond these, the heap is reached in software.
constexpr std::size_t most_chunks = 16 * KiB;
constexpr std::size_t granule = 256 * KiB;

// An entry is a key after its length, or zeroes. Its size depends on the number of rails.
std::size_t entry_bytes(std::size_t rails) {
    Key widest;
    widest.rails.resize(rails);
    return sizeof(std::uint16_t) + widest.pack().size();
}

}  // namespace

HeapKeys::HeapKeys(Network& network, os::Bytes heap)
    : network_(network),
      heap_(heap),
      rails_pin_(std::ranges::any_of(network.engine().rails(),
                                     [](const auto& rail) { return rail->info().pins; })),
      list_(os::Mapping::try_allocate(most_chunks * entry_bytes(network.engine().rails().size()))) {
    if (!list_) throw Error("there is no address space for the heap's keys; raise `ulimit -v`");
}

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
    const std::size_t stride = list().size() / most_chunks;
    while (start < end && chunks_.size() < most_chunks) {
        const Part part = part_at(start, end - start);
        if (part.chunk == nullptr) {
            if (free_entries_.empty()) free_entries_.push_back(chunks_.size());
            Chunk& chunk = chunks_[start];
            chunk.bytes = part.bytes;
            chunk.entry = free_entries_.back();
            free_entries_.pop_back();
            chunk.mine = network_.try_register(heap_.subspan(start, part.bytes));
            Blob entry;
            Encoder{entry}(chunk.mine ? chunk.mine->packed_key : Blob());
            std::ranges::copy(entry, &list()[chunk.entry * stride]);
        }
        start += part.bytes;
    }
}

void HeapKeys::uncover(std::size_t offset, std::size_t bytes) {
    std::vector<Chunk> dropped;  // outside the lock, since that waits for peers
    const std::scoped_lock lock(mutex_);
    auto chunk = chunks_.lower_bound(offset);
    while (chunk != chunks_.end() && chunk->first + chunk->second.bytes <= offset + bytes) {
        free_entries_.push_back(chunk->second.entry);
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
        std::shared_ptr<rma::RemoteRegion> region = fetch(pe, part.chunk->entry);
        lock.lock();
        part.chunk->theirs.try_emplace(pe, std::move(region));
    }
    return {part.chunk->theirs[pe], offset - part.chunk_start, part.bytes};
}

std::shared_ptr<rma::RemoteRegion> HeapKeys::fetch(int pe, std::size_t entry) const {
    rma::RemoteRegion& their_list = network_.heap_key_list(pe);
    Blob bytes(their_list.key().size / most_chunks);
    Channel(&network_).get(bytes, their_list, entry * bytes.size());
    ByteView key;
    Decoder{bytes, "list of heap keys"}(key);
    return key.empty() ? nullptr : network_.unpack(pe, key);
}

}  // namespace farside::job

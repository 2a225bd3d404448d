#pragma once

#include <farside/nvshmem/state.h>

#include <atomic>
#include <list>
#include <vector>

#include "base/error.hpp"
#include "gpu/cuda_pages.hpp"
#include "gpu/staging.hpp"
#include "job/job.hpp"
#include "memory/range_allocator.hpp"
#include "os/memory/sparse_array.hpp"

namespace farside::nvshmem {

// An object on one PE, already checked.
struct Place {
    std::byte* mapped = nullptr;  // null if the network must reach it
    int pe = 0;
    std::size_t offset = 0;
};

// Every PE throws it at once, so the job can go on.
struct HeapCannotGrow : Error {
    using Error::Error;
};

// A piece of the heap that has memory behind it. Every PE has the same, and no block spans two.
struct Chunk {
    enum class Use : std::uint8_t {
        reserved,  // for the library
        initial,   // for blocks, and never given back
        grown,     // for blocks
        buffer,    // the program's own memory
    };

    Use use;
    std::size_t offset;
    os::Bytes range;
    os::Bytes for_nics;  // the pages' first mapping, since drivers can pin no other
    RangeAllocator blocks;
    std::vector<gpu::Memory> mappings;  // of ours, and of the neighbours'
};

// Finds what belongs to the chunk that has an offset. Any thread may, while others come and go.
template <typename T>
class ChunkTable {
  public:
    explicit ChunkTable(std::size_t span) : span_(span), by_page_(span / gpu::large_page) {}

    T* find(std::size_t offset) const {
        return offset < span_ ? by_page_[offset / gpu::large_page].load(std::memory_order_acquire)
                              : nullptr;
    }
    void set(const Chunk& chunk, T* value) {
        for (std::size_t at = 0; at < chunk.range.size(); at += gpu::large_page)
            by_page_[(chunk.offset + at) / gpu::large_page] = value;
    }

  private:
    std::size_t span_;
    os::SparseArray<std::atomic<T*>> by_page_;
};

// The symmetric heap: a long range of addresses on this PE's GPU, with the library's part at its
// end, and as much again for each neighbour whose heap is mapped there.
class Heap {
  public:
    // Each has a key in the job's own heap.
    static constexpr std::size_t most_chunks = 1024;

    // Collective.
    Heap(job::Job& job, const std::vector<int>& neighbours, int gpu, const Settings& settings);

    Staging& staging() const { return staging_; }
    const gpu::Gpu& gpu() const { return staging_.gpu(); }
    std::size_t span() const { return capacity_ + reserved_bytes; }
    // Only its members' addresses are of use here.
    kernel::Reserved& reserved() const {
        return *reinterpret_cast<kernel::Reserved*>(start() + capacity_);
    }
    // But for what is in the host's memory.
    kernel::State state() const;
    // Lists a team's PEs for kernels, and returns where they start in State::lists.
    int list_for_kernels(std::size_t team, std::span<const int> pes) const;

    // These are the same on every PE.
    bool maps_neighbours() const { return maps_neighbours_; }
    bool native_atomics() const { return native_atomics_; }

    // Collective. It may throw HeapCannotGrow. A `buffer` has the memory, unless it is null.
    const Chunk& add_chunk(job::Job& job, Chunk::Use use, std::size_t bytes,
                           void* buffer = nullptr);
    void remove_chunk(const Chunk& chunk);
    const std::list<Chunk>& chunks() const { return chunks_; }
    const Chunk* chunk_at(const void* address) const { return table_.find(offset_of(address)); }

    // Null if no chunk has room. The same calls give the same offsets.
    void* allocate(std::size_t bytes, std::size_t alignment);
    void free(void* block);
    void zero(os::Bytes range) const;

    std::byte* start() const { return addresses_[0].get(); }
    bool contains(const void* address, std::size_t bytes) const;
    // Throws unless it is the program's. An empty range is valid anywhere.
    Place locate(const void* address, std::size_t bytes, int pe) const;
    // Unchecked.
    Place place_of(const void* address, int pe) const;
    [[noreturn]] void refuse_pe(int pe) const;
    [[noreturn]] static void refuse_range(const void* address, std::size_t bytes);

  private:
    static constexpr std::size_t reserved_bytes =
        align_up(sizeof(kernel::Reserved), gpu::large_page);

    Chunk new_chunk(Chunk::Use use, std::size_t offset, std::size_t bytes) const;
    void meet_neighbours(job::Job& job, const std::vector<int>& neighbours, const gpu::Pages& pages,
                         Chunk& first);
    using Failed = std::function<void(int pe, const Error& why)>;
    void map_neighbours(job::Job& job, const gpu::Pages& pages, Chunk& chunk, const Failed& failed);
    const Chunk& keep(Chunk chunk);
    std::size_t offset_of(const void* address) const;

    Staging& staging_;
    int pe_;
    std::size_t neighbours_;
    bool shares_;                         // neighbours try to map each other
    std::size_t capacity_;                // of the program's part
    std::vector<gpu::Memory> addresses_;  // ours first
    std::vector<std::byte*> heaps_;       // by PE
    RangeAllocator vacant_;               // for chunks
    std::list<Chunk> chunks_;
    ChunkTable<Chunk> table_;
    gpu::Memory tables_;  // for kernels: `heaps_`, then State::lists
    bool maps_neighbours_ = false;
    bool native_atomics_ = false;
};

}  // namespace farside::nvshmem

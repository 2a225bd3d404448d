// The memory that kernels share with the host library for the direct path, on the terms of state.h.
#pragma once

#include "constants.h"

#ifdef __CUDACC__
#define FARSIDE_NVSHMEM_ANYWHERE __host__ __device__
#else
#define FARSIDE_NVSHMEM_ANYWHERE
#endif

// NOLINTBEGIN(*-c-arrays): kernels cannot call std::array
namespace farside::kernel {

// What one NIC calls a queue of a peer's.
struct Route {
    uint16_t address_handle;
    uint16_t queue_pair;
    uint32_t queue_key;
};

// An RDMA write or read.
struct Message {
    uint64_t local;
    uint64_t remote;
    uint32_t local_key;
    uint32_t remote_key;
    Route route;
    uint32_t bytes;
    int pe;
    bool writes;
    bool is_value;  // `local` is the data itself, and needs no key
};

struct Completion {
    bool is_new;     // or else the NIC has yet to write it
    uint8_t status;  // 0 for success
    uint16_t entry;  // the low bits of its number
};

// A queue's part of the host's memory, which its NIC has registered.
struct QueueLog {
    static constexpr uint32_t most_entries = 512;

    struct Note {
        uint64_t value;  // the source of a small put
        int pe;          // for an error's message
    };

    // Copies of the queue's.
    alignas(64) uint64_t rung;
    alignas(64) uint64_t completed;
    alignas(64) Note notes[most_entries];  // by entry
};

// A NIC's send queue and its completions. Entry n goes in slot n % size. This is on the GPU.
struct Queue {  // NOLINT(*.Padding): different threads write its counters
    void* entries;
    uint32_t* doorbell;
    const char* completions;
    QueueLog* log;
    uint32_t log_key;
    uint32_t nic;
    uint32_t size;
    uint32_t batch;  // the most entries that may be written ahead of the doorbell
    uint32_t completion_count;
    uint32_t completion_bytes;

    alignas(128) uint64_t reserved;
    alignas(128) uint64_t rung;
    uint64_t doorbells;
    alignas(128) uint64_t completed;  // all entries before this one are
    uint32_t lock;                    // for the rest
    uint64_t reaped;                  // completions
    bool done[QueueLog::most_entries];

    FARSIDE_NVSHMEM_ANYWHERE const uint32_t* completion(uint64_t number) const {
        return reinterpret_cast<const uint32_t*>(
            completions + ((number & (completion_count - 1)) * completion_bytes));
    }
};

// What NICs call one PE's copy of a chunk of the heap.
struct ChunkKeys {
    static constexpr unsigned most_nics = 4;

    uint64_t base;  // to add to an offset in the heap
    uint32_t by_nic[most_nics];
};

// On the GPU.
struct Direct {  // NOLINT(*.Padding): kernels write only its last word
    static constexpr unsigned most_nics = ChunkKeys::most_nics;
    static constexpr size_t page_bytes = size_t{2} << 20;
    static constexpr size_t longest_transfer = size_t{1} << 20;

    Queue* queues;
    uint32_t queue_count;
    size_t span;                    // of the heap's addresses
    const uint16_t* chunk_by_page;  // from 1, or 0 for none
    const ChunkKeys* keys;          // by chunk, and then by PE with our local ones last
    const Route* routes;            // by PE, and then by NIC
    const uint64_t* fetched;        // by answer; the queues' log_key covers it

    alignas(128) uint64_t quieted;  // the proxy's requests before this one are complete
};

}  // namespace farside::kernel
// NOLINTEND(*-c-arrays)

// How kernels drive a NIC's send queue: reserving, ringing and completing. They wait only for the
// NIC and for each other. frontends/nvshmem/direct/queues.hpp watches for errors meanwhile.
#pragma once

#include "efa_format.h"
#include "threads.h"

namespace farside::kernel {

namespace nic = efa;

// For the holder of the queue's lock. Completions come in any order.
static __device__ inline void take_completions(Queue& queue) {
    constexpr unsigned at_once = 4;  // each load is a round trip over PCIe
    for (bool more = true; more;) {
        uint32_t words[at_once];  // NOLINT(*-c-arrays)
        for (unsigned i = 0; i < at_once; ++i)
            words[i] = load(queue.completion(queue.reaped + i), cuda::memory_order_relaxed);
        for (unsigned i = 0; i < at_once && more; ++i) {
            const Completion completion =
                nic::completion_in(words[i], queue.reaped, queue.completion_count);
            more = completion.is_new;
            if (!more) break;
            ++queue.reaped;
            // An entry that has failed stays open, until the host ends the job.
            if (completion.status == 0) queue.done[completion.entry & (queue.size - 1)] = true;
        }
    }
}

// Returns whether more entries are complete now.
static __device__ __attribute__((noinline)) inline bool try_reap(Queue& queue) {
    const GpuWord<uint32_t> lock(queue.lock);
    if (lock.load(cuda::memory_order_relaxed) != 0 ||
        lock.exchange(1, cuda::memory_order_acquire) != 0)
        return false;
    take_completions(queue);
    const uint64_t before = GpuWord<uint64_t>(queue.completed).load(cuda::memory_order_relaxed);
    uint64_t completed = before;
    for (; queue.done[completed & (queue.size - 1)]; ++completed)
        queue.done[completed & (queue.size - 1)] = false;
    if (completed != before) {
        __threadfence_system();  // what gets have brought is read only after their completions
        store(&queue.log->completed, completed, cuda::memory_order_relaxed);
        GpuWord<uint64_t>(queue.completed).store(completed, cuda::memory_order_release);
    }
    lock.store(0, cuda::memory_order_release);
    return completed != before;
}

// Until all entries before `end` are complete.
static __device__ inline void drain(Queue& queue, uint64_t end) {
    while (GpuWord<uint64_t>(queue.completed).load(cuda::memory_order_acquire) < end) {
        if (!try_reap(queue)) pause();
    }
}

static __device__ inline void wait_until_rung(Queue& queue, uint64_t end) {
    while (GpuWord<uint64_t>(queue.rung).load(cuda::memory_order_acquire) < end) pause();
}

static __device__ __attribute__((noinline)) inline void write_entry(Queue& queue,
                                                                    const Message& given,
                                                                    uint64_t number) {
    Message message = given;
    const uint64_t slot = number & (queue.size - 1);
    QueueLog::Note& note = queue.log->notes[slot];
    store(&note.pe, message.pe, cuda::memory_order_relaxed);
    if (message.is_value) {
        store(&note.value, message.local, cuda::memory_order_relaxed);
        message.local = reinterpret_cast<uintptr_t>(&note.value);
        message.local_key = queue.log_key;
    }
    const nic::Entry entry = nic::entry_for(message, number, queue.size);
    uint64_t* word = reinterpret_cast<nic::Entry*>(queue.entries)[slot].words;
    for (const uint64_t value : entry.words) store(word++, value, cuda::memory_order_relaxed);
    __threadfence_system();  // the NIC must see the entry, and the data, before the doorbell
}

// Doorbells must reach the NIC in the order of their entries.
static __device__ __attribute__((noinline)) inline void ring_doorbell(Queue& queue, uint64_t first,
                                                                      uint64_t end) {
    wait_until_rung(queue, first);
    ++queue.doorbells;
    store(&queue.log->rung, end, cuda::memory_order_relaxed);
    store(queue.doorbell, nic::doorbell_for(end), cuda::memory_order_release);
    __threadfence_system();
    GpuWord<uint64_t>(queue.rung).store(end, cuda::memory_order_release);
}

// Until the entries before `end` may be written.
static __device__ inline void wait_for_room(Queue& queue, uint64_t end) {
    if (end > queue.size) drain(queue, end - queue.size);
    if (end > queue.batch) wait_until_rung(queue, end - queue.batch);
}

// Returns the number after its entry's. Lanes that come here together share one reservation and,
// up to the NIC's batch, one doorbell. So all of a warp must name the same queue.
static __device__ __attribute__((noinline)) inline uint64_t submit(Queue& queue,
                                                                   const Message& message) {
    const Lanes lanes;
    uint64_t first = 0;
    if (lanes.rank() == 0)
        first =
            GpuWord<uint64_t>(queue.reserved).fetch_add(lanes.size(), cuda::memory_order_relaxed);
    first = lanes.from_leader(first);
    for (unsigned start = 0; start < lanes.size(); start += queue.batch) {
        const unsigned end =
            start + queue.batch < lanes.size() ? start + queue.batch : lanes.size();
        if (lanes.rank() == 0) wait_for_room(queue, first + end);
        lanes.sync();
        if (lanes.rank() >= start && lanes.rank() < end)
            write_entry(queue, message, first + lanes.rank());
        lanes.sync();
        if (lanes.rank() == 0) ring_doorbell(queue, first + start, first + end);
    }
    lanes.sync();  // the host knows only of entries that have been rung for
    return first + lanes.rank() + 1;
}

}  // namespace farside::kernel

// The direct path: a kernel's puts and gets as entries of a NIC's queue. What cannot go this way is
// left to the proxy.
#pragma once

#include "queues.h"
#include "ring.h"

namespace farside::kernel {

// How many entries own_queue() has had, up to one that this thread has written.
enum class Sent : uint64_t { nothing };  // NOLINT(*-enum-size): it holds any count

// Blocks and their warps take turns among the queues.
static __device__ inline Queue& own_queue() {
    const unsigned warp = blockIdx.x + blockIdx.y + blockIdx.z + (Group::block().rank() / 32);
    return state().direct->queues[warp % state().direct->queue_count];
}

// With those of other threads.
static __device__ inline Sent all_sent() {
    return Sent{GpuWord<uint64_t>(own_queue().reserved).load(cuda::memory_order_relaxed)};
}

// The caller may be polling a peer that waits for our staging.
static __device__ inline void await(Sent sent) {
    drain(own_queue(), static_cast<uint64_t>(sent));
    help_staging();
}

// Null unless one chunk has all of that range. `pe` may be the one after the last, for local keys.
static __device__ inline const ChunkKeys* keys_for(size_t offset, size_t bytes, int pe) {
    const Direct& direct = *state().direct;
    if (offset >= direct.span || bytes > direct.span - offset) return nullptr;
    const size_t chunk = direct.chunk_by_page[offset / Direct::page_bytes];
    if (chunk == 0 || chunk != direct.chunk_by_page[(offset + bytes - 1) / Direct::page_bytes])
        return nullptr;
    return direct.keys + ((chunk - 1) * (static_cast<size_t>(state().pes) + 1)) + pe;
}

// The message has its size, and its local side.
static __device__ inline Sent try_send(Message& message, int pe, size_t offset) {
    const ChunkKeys* const theirs = keys_for(offset, message.bytes, pe);
    if (theirs == nullptr) return Sent::nothing;
    Queue& queue = own_queue();
    message.pe = pe;
    message.route =
        state().direct->routes[(static_cast<size_t>(pe) * Direct::most_nics) + queue.nic];
    message.remote = theirs->base + offset;
    message.remote_key = theirs->by_nic[queue.nic];
    return Sent{submit(queue, message)};
}

static __device__ inline Message message_of(bool writes, size_t bytes, uint64_t local) {
    Message message{};
    message.writes = writes;
    message.bytes = static_cast<uint32_t>(bytes);
    message.local = local;
    return message;
}

// The buffer must be in the heap. The proxy stripes a long transfer over all the NICs.
static __device__ __attribute__((noinline)) inline Sent try_transfer(bool writes, int pe,
                                                                     size_t offset,
                                                                     const void* buffer,
                                                                     size_t bytes) {
    if (bytes > Direct::longest_transfer) return Sent::nothing;
    const ChunkKeys* const ours = keys_for(offset_of(buffer), bytes, state().pes);
    if (ours == nullptr) return Sent::nothing;
    Message message = message_of(writes, bytes, ours->base + offset_of(buffer));
    message.local_key = ours->by_nic[own_queue().nic];
    return try_send(message, pe, offset);
}

static __device__ __attribute__((noinline)) inline Sent try_send_value(int pe, size_t offset,
                                                                       size_t bytes,
                                                                       uint64_t value) {
    Message message = message_of(true, bytes, value);
    message.is_value = true;
    return try_send(message, pe, offset);
}

// Up to 8 bytes, by either path.
static __device__ inline Sent send_value(int pe, size_t offset, size_t bytes, uint64_t value) {
    if (state().direct != nullptr && keys_for(offset, bytes, pe) != nullptr)
        return try_send_value(pe, offset, bytes, value);
    post(request_for(Request::Kind::put_value, {nullptr, pe, offset}, bytes, value));
    return Sent::nothing;
}

// The same. It lands in the host's memory, in a word that is ours until we have read it.
static __device__ __attribute__((noinline)) inline uint64_t fetch_value(int pe, size_t offset,
                                                                        size_t bytes) {
    if (state().direct == nullptr || keys_for(offset, bytes, pe) == nullptr)
        return ask(request_for(Request::Kind::get_value, {nullptr, pe, offset}, bytes));
    const Question question = reserve_answer();
    const uint64_t* const word =
        state().direct->fetched + (static_cast<uint64_t>(question) % Ring::answer_count);
    Message message = message_of(false, bytes, reinterpret_cast<uintptr_t>(word));
    message.local_key = own_queue().log_key;
    await(try_send(message, pe, offset));
    const uint64_t value = load(word, cuda::memory_order_relaxed);
    release_answer(question);
    return value;
}

// Waits for all that this GPU has put in the queues so far.
static __device__ __attribute__((noinline)) inline void drain_queues() {
    for (unsigned i = 0; i < state().direct->queue_count; ++i) {
        Queue& queue = state().direct->queues[i];
        drain(queue, GpuWord<uint64_t>(queue.reserved).load(cuda::memory_order_relaxed));
    }
}

}  // namespace farside::kernel

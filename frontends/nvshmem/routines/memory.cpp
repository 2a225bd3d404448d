// The host's routines for the heap, and for registering buffers.

#include <farside/nvshmem/host.h>
#include <fmt/format.h>

#include "base/log.hpp"
#include "nvshmem/process.hpp"

namespace farside::nvshmem {
namespace {

// A barrier that checks that all PEs make the same call. Their heaps would otherwise drift apart.
void agree_on(std::size_t size_or_offset) {
    library().device().quiet();
    job::Team& world = library().job().world();
    world.exchange(size_or_offset);
    for (int pe = 1; pe < world.size(); ++pe) {
        if (world.value_of<std::size_t>(pe) != world.value_of<std::size_t>(0))
            throw Error("PEs 0 and {} differ in this call; all must pass the same size or block",
                        pe);
    }
}

void* refuse_together(const Error& error) {
    if (library().pe() == 0)
        log("PE 0: {} returns null on every PE: {}", lifecycle::current_routine, error.what());
    return nullptr;
}

// Collective. The heap doubles, within bounds, unless the GPUs are short of memory.
void grow(Device& device, std::size_t bytes) {
    std::size_t size = 0;
    std::vector<const Chunk*> unused;
    for (const Chunk& chunk : device.heap().chunks()) {
        size += chunk.blocks.capacity();
        if (chunk.use == Chunk::Use::grown && chunk.blocks.used() == 0) unused.push_back(&chunk);
    }
    try {
        device.add_chunk(Chunk::Use::grown, std::max(bytes, std::clamp(size, 16 * MiB, 512 * MiB)));
    } catch (const HeapCannotGrow&) {
        for (const Chunk* chunk : unused) device.remove_chunk(*chunk);
        library().job().world().sync();  // a chunk's memory is free once all have unmapped it
        device.add_chunk(Chunk::Use::grown, bytes);
    }
}

enum class Zeroed : bool { no, yes };

void* allocate(std::size_t bytes, std::size_t alignment, Zeroed zeroed) {
    Device& device = library().device();
    if (bytes == 0) return nullptr;
    const auto take = [&] {
        void* const block = device.heap().allocate(bytes, alignment);
        if (block != nullptr && zeroed == Zeroed::yes)
            device.heap().zero({static_cast<std::byte*>(block), bytes});
        agree_on(bytes);
        return block;
    };
    if (void* const block = take()) return block;
    try {
        grow(device, bytes);
    } catch (const HeapCannotGrow& error) {
        return refuse_together(error);
    }
    return take();
}

void release(void* block) {
    if (block == nullptr || is_past_exit()) return;
    Heap& heap = library().taken_device().heap();
    heap.free(block);
    agree_on(heap.place_of(block, library().pe()).offset);
}

// A query, so what is out of range is an answer and not an error.
void* pointer(const void* address, int pe) {
    Device* const device = library().device_if_taken();
    const bool valid = device != nullptr && device->heap().contains(address, 1) && pe >= 0 &&
                       pe < library().job().pes();
    return valid ? device->heap().place_of(address, pe).mapped : nullptr;
}

void* register_symmetric(void* buffer, std::size_t bytes, int flags) {
    Device& device = library().device();
    agree_on(bytes);
    required(buffer, "buffer");
    if (flags != 0 || bytes == 0)
        return refuse_together(Error("it takes no flags, and a size above 0"));
    try {
        return device.add_chunk(Chunk::Use::buffer, bytes, buffer).range.data();
    } catch (const HeapCannotGrow& error) {
        return refuse_together(error);
    }
}

int unregister_symmetric(void* block, std::size_t bytes) {
    Device& device = library().taken_device();
    const Chunk* const chunk = device.heap().chunk_at(block);
    const bool is_valid = chunk != nullptr && chunk->use == Chunk::Use::buffer &&
                          chunk->range.data() == block &&
                          chunk->range.size() == align_up(bytes, gpu::large_page);
    agree_on(is_valid ? chunk->offset : SIZE_MAX);
    if (is_valid) {
        device.remove_chunk(*chunk);
        return NVSHMEMX_SUCCESS;
    }
    return status_of(
        [&] { throw Error("no buffer of {} bytes is registered at {}", bytes, fmt::ptr(block)); });
}

int register_local(void* start, std::size_t bytes) {
    Device& device = library().taken_device();
    return status_of([&] { device.register_buffer({static_cast<std::byte*>(start), bytes}); });
}

int unregister_local(const void* start) {
    Device& device = library().taken_device();
    return status_of([&] { device.unregister_buffer(required(start, "start")); });
}

}  // namespace
}  // namespace farside::nvshmem

using namespace farside::nvshmem;

NVSHMEM_ROUTINE(void*, nvshmem_malloc, (size_t size), allocate(size, 1, Zeroed::no))
NVSHMEM_ROUTINE(void*, nvshmem_calloc, (size_t count, size_t size),
                allocate(farside::kernel::bytes_of(count, size), 1, Zeroed::yes))
NVSHMEM_ROUTINE(void*, nvshmem_align, (size_t alignment, size_t size),
                allocate(size, alignment, Zeroed::no))
NVSHMEM_ROUTINE(void, nvshmem_free, (void* block), release(block))

SERVICE(void*, pointer, (const char* routine, const void* address, int pe), pointer(address, pe))

NVSHMEM_ROUTINE(void*, nvshmemx_buffer_register_symmetric, (void* buffer, size_t bytes, int flags),
                register_symmetric(buffer, bytes, flags))
NVSHMEM_ROUTINE(int, nvshmemx_buffer_unregister_symmetric, (void* block, size_t bytes),
                unregister_symmetric(block, bytes))
NVSHMEM_ROUTINE(int, nvshmemx_buffer_register, (void* start, size_t bytes),
                register_local(start, bytes))
NVSHMEM_ROUTINE(int, nvshmemx_buffer_unregister, (void* start), unregister_local(start))
NVSHMEM_ROUTINE(void, nvshmemx_buffer_unregister_all, (),
                library().taken_device().unregister_buffer(nullptr))

// The host's routines for the heap, and for puts and gets.

#include <farside/nvshmem/host.h>

#include "base/log.hpp"
#include "cuda/process.hpp"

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

enum class Zeroed : bool { no, yes };

void* allocate(std::size_t bytes, std::size_t alignment, Zeroed zeroed) {
    Heap& heap = library().device().heap();
    if (bytes == 0) return nullptr;
    void* const block = heap.allocate(bytes, alignment);
    if (block == nullptr && library().pe() == 0)
        log("PE 0: {} returns null on every PE: {}", front::current_routine,
            heap.explain_failure(bytes));
    if (block != nullptr && zeroed == Zeroed::yes)
        heap.zero({static_cast<std::byte*>(block), bytes});
    agree_on(bytes);
    return block;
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

Place locate(const void* address, std::size_t bytes, int pe) {
    return library().taken_device().heap().locate(address, bytes, pe);
}

void put(void* dest, const void* source, std::size_t bytes, int pe, bool blocking) {
    if (bytes != 0) required(source, "source");
    library().taken_device().put(locate(dest, bytes, pe), source, bytes, job::Blocking{blocking});
}

void get(void* dest, const void* source, std::size_t bytes, int pe, bool blocking) {
    if (bytes != 0) required(dest, "dest");
    library().taken_device().get(dest, locate(source, bytes, pe), bytes, job::Blocking{blocking});
}

void order(void (Device::*operation)()) {
    if (Device* const device = library().device_if_taken()) (device->*operation)();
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
SERVICE(void*, locate, (const char* routine, const void* address, size_t bytes, int pe),
        locate(address, bytes, pe).mapped)
SERVICE(void, put,
        (const char* routine, void* dest, const void* source, size_t bytes, int pe, bool blocking),
        put(dest, source, bytes, pe, blocking))
SERVICE(void, get,
        (const char* routine, void* dest, const void* source, size_t bytes, int pe, bool blocking),
        get(dest, source, bytes, pe, blocking))
SERVICE(void, fence, (const char* routine), order(&Device::fence))
SERVICE(void, quiet, (const char* routine), order(&Device::quiet))

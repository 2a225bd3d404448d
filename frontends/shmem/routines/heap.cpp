// The symmetric heap, and pointers into other PEs' memory.

#include <bit>
#include <cstdint>

#include "base/log.hpp"
#include "shmem/active_sets.hpp"
#include "shmem/library.hpp"
#include "shmem/routines/entry.hpp"
#include "shmem/window.hpp"

namespace farside::shmem {
namespace {

// The start of every routine that changes the heap. The quiet of its barrier would come too late.
template <typename... Values>
void enter(Library& library, fmt::format_string<Values...> format, Values&&... values) {
    if (is_checking()) library.default_context().quiet();
    check_collective(library.job.world(), format, std::forward<Values>(values)...);
}

// The end of every allocation. All PEs get the same answer, so one of them explains a failure.
void* publish(Library& library, void* block, std::size_t bytes, std::size_t alignment = 1) {
    if (block == nullptr && library.job.pe() == 0) {
        log("PE 0: {} returns null on every PE: {}", current_routine,
            library.job.heap().explain_failure(bytes, alignment));
    }
    if (block != nullptr && library.detector)
        library.detector->on_allocated(this_site(), {static_cast<std::byte*>(block), bytes});
    update_window_heap(library.job);
    library.barrier_all();
    return block;
}

void* allocate(std::size_t bytes, std::size_t alignment = 1) {
    Library& current = library();
    if (bytes == 0) return nullptr;
    if (!std::has_single_bit(alignment)) {
        throw Error("alignment {} is invalid; use a power of two", alignment);
    }
    enter(current, "size={}, alignment={}", bytes, alignment);
    return publish(current, current.job.heap().allocate(bytes, alignment), bytes, alignment);
}

void* allocate_zeroed(std::size_t count, std::size_t size) {
    Library& current = library();
    std::size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    if (bytes == 0) return nullptr;
    enter(current, "count={}, size={}", count, size);
    return publish(current, current.job.heap().allocate_zeroed(bytes), bytes);
}

// Waits until no PE uses the block.
void vacate(Library& library, void* block, std::size_t new_size) {
    const os::Bytes bytes = library.job.heap().block_at(block);
    if (new_size == 0) {
        enter(library, "ptr={}", Symmetric{block});
    } else {
        enter(library, "ptr={}, size={}", Symmetric{block}, new_size);
    }
    library.barrier_all();
    forget_active_sets_in(bytes);
    if (library.detector) library.detector->on_freed(this_site(), bytes);
}

void release(void* block) {
    Library& current = library();
    if (block == nullptr) return;
    vacate(current, block, 0);
    current.job.heap().free(block);
}

void* reallocate(void* block, std::size_t bytes) {
    if (block == nullptr) return allocate(bytes);
    if (bytes == 0) {
        release(block);
        return nullptr;
    }
    Library& current = library();
    vacate(current, block, bytes);
    return publish(current, current.job.heap().reallocate(block, bytes), bytes);
}

// These are queries, so what is out of range is an answer and not an error.
void* pointer(shmem_team_t team, const void* address, int pe) {
    Library& current = library();
    if (team == SHMEM_TEAM_INVALID) return nullptr;
    const job::PeRange pes = current.handles.team(team).members->pes();
    const std::optional<job::SymmetricAddress> found = current.job.memory().find(address, 1);
    if (!found || pe < 0 || pe >= pes.size) return nullptr;
    if (current.detector) current.detector->on_pointer(pes.at(pe));
    return current.job.memory().pointer(*found, pes.at(pe));
}

bool accessible(const void* address, int pe) {
    const job::Job& job = library().job;
    const std::optional<job::SymmetricAddress> found = job.memory().find(address, 1);
    return found && pe >= 0 && pe < job.pes() && job.memory().reaches(pe, *found);
}

}  // namespace
}  // namespace farside::shmem

using namespace farside::shmem;

ROUTINE(void*, _malloc, (size_t size), allocate(size))
ROUTINE(void*, _malloc_with_hints, (size_t size, long /*hints*/), allocate(size))
ROUTINE(void*, _calloc, (size_t count, size_t size), allocate_zeroed(count, size))
ROUTINE(void*, _align, (size_t alignment, size_t size), allocate(size, alignment))
ROUTINE(void*, _realloc, (void* ptr, size_t size), reallocate(ptr, size))
ROUTINE(void, _free, (void* ptr), release(ptr))

ROUTINE(void*, _ptr, (const void* dest, int pe), pointer(SHMEM_TEAM_WORLD, dest, pe))
ROUTINE(void*, _team_ptr, (shmem_team_t team, const void* dest, int pe), pointer(team, dest, pe))
ROUTINE(int, _addr_accessible, (const void* addr, int pe), accessible(addr, pe))

UNPREFIXED_ROUTINE(void*, shmalloc, (size_t size), allocate(size))
UNPREFIXED_ROUTINE(void*, shmemalign, (size_t alignment, size_t size), allocate(size, alignment))
UNPREFIXED_ROUTINE(void*, shrealloc, (void* ptr, size_t size), reallocate(ptr, size))
UNPREFIXED_ROUTINE(void, shfree, (void* ptr), release(ptr))

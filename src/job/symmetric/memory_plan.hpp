#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace farside::job {

enum class HeapLimit : std::uint8_t { setting, memory, control_group, address_space, file_size };

// How large each PE's shared memory may grow. Until it is touched, that is only address space.
struct MemoryPlan {
    std::size_t heap_bytes;
    std::size_t sync_bytes;  // for the library's own use
    HeapLimit limit;

    // What this process can afford when it maps `pes` of them. Throws if `heap_size` is too much.
    static MemoryPlan for_this_process(int pes, std::optional<std::size_t> heap_size);

    // What both can afford.
    MemoryPlan common_with(const MemoryPlan& other) const;

    std::size_t total_bytes() const { return heap_bytes + sync_bytes; }
    // Each PE's own heap starts at a multiple of this.
    std::size_t heap_alignment() const;
    // Of heaps that lie side by side.
    std::size_t spacing() const;
    // An address from which this process has room for so many, as it has from any below. 0 if none.
    std::uintptr_t find_vacancy(int pes) const;
    // Names the limit and how to lift it.
    const char* explain_limit() const;
};

}  // namespace farside::job

#include "job/symmetric/memory_plan.hpp"

#include <algorithm>
#include <bit>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/limits.hpp"
#include "os/memory/mapping.hpp"

namespace farside::job {
namespace {

constexpr std::size_t largest_sync_area = 256 * MiB;  // 400,000 live teams
constexpr std::size_t smallest_sync_area = 64 * KiB;

bool can_reserve(const MemoryPlan& plan, std::size_t copies) {
    return plan.total_bytes() < SIZE_MAX / 2 / copies &&
           os::Mapping::try_reserve(plan.total_bytes() * copies, plan.heap_alignment());
}

}  // namespace

MemoryPlan MemoryPlan::for_this_process(int pes, std::optional<std::size_t> heap_size) {
    const auto copies = static_cast<std::size_t>(pes);
    const auto whole_pages = [](std::size_t bytes) { return align_down(bytes, os::page_size()); };
    const std::size_t sync_share =
        std::min(os::address_space_limit() / 16 / copies, os::file_size_limit() / 8);
    MemoryPlan plan{whole_pages(os::machine_memory()),
                    whole_pages(std::clamp(sync_share, smallest_sync_area, largest_sync_area)),
                    HeapLimit::memory};

    if (heap_size) {
        plan.heap_bytes = align_up(*heap_size, os::page_size());
        plan.limit = HeapLimit::setting;
        if (!can_reserve(plan, copies)) {
            throw Error(
                "SHMEM_SYMMETRIC_SIZE asks for {} on each of {} PEs, which is more address space "
                "than this process has; lower or unset it, or raise `ulimit -v`",
                format_bytes(*heap_size), pes);
        }
        return plan;
    }

    const auto lower_to = [&](std::size_t bytes, HeapLimit limit) {
        if (bytes >= plan.heap_bytes) return;
        plan.heap_bytes = whole_pages(bytes);
        plan.limit = limit;
    };
    lower_to(os::control_group_memory_limit(), HeapLimit::control_group);
    lower_to(os::file_size_limit() - std::min(os::file_size_limit(), plan.sync_bytes),
             HeapLimit::file_size);
    // Leave the program as much address space as we take.
    while (plan.heap_bytes != 0 && !can_reserve(plan, 2 * copies)) {
        lower_to(plan.heap_bytes / 4 * 3, HeapLimit::address_space);
        plan.sync_bytes =
            whole_pages(std::clamp(plan.heap_bytes, smallest_sync_area, plan.sync_bytes));
    }
    return plan;
}

MemoryPlan MemoryPlan::common_with(const MemoryPlan& other) const {
    MemoryPlan common = other.heap_bytes < heap_bytes ? other : *this;
    common.sync_bytes = std::min(sync_bytes, other.sync_bytes);
    return common;
}

std::size_t MemoryPlan::heap_alignment() const {
    return std::clamp(std::bit_floor(heap_bytes), os::page_size(), GiB);
}

std::size_t MemoryPlan::spacing() const { return align_up(total_bytes(), heap_alignment()); }

// The kernel hands out addresses from the top down, so the margin is for what is mapped meanwhile.
std::uintptr_t MemoryPlan::find_vacancy(int pes) const {
    constexpr std::size_t margin = 16 * GiB;
    const std::uintptr_t start =
        os::start_of(os::Mapping::try_reserve(spacing() * static_cast<std::size_t>(pes)).range());
    return align_down(start - std::min(start, margin), GiB);
}

const char* MemoryPlan::explain_limit() const {
    switch (limit) {
        case HeapLimit::setting:
            return "SHMEM_SYMMETRIC_SIZE; raise or unset it";
        case HeapLimit::memory:
            return "this machine's memory; for a larger, sparse heap set SHMEM_SYMMETRIC_SIZE";
        case HeapLimit::control_group:
            return "the control group's memory limit; raise it, or set SHMEM_SYMMETRIC_SIZE";
        case HeapLimit::address_space:
            return "the address space for all PEs' heaps; raise `ulimit -v`, or use fewer PEs";
        case HeapLimit::file_size:
            return "the file size limit; raise `ulimit -f`";
    }
    __builtin_unreachable();
}

}  // namespace farside::job

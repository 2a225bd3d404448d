#include "job/symmetric/symmetric_memory.hpp"

#include <fmt/format.h>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/operations.hpp"
#include "os/memory/memory_checker.hpp"

namespace farside::job {

SymmetricMemory::SymmetricMemory(int pe, int pes, const MemoryPlan& plan, os::MemoryFile file,
                                 const Globals& globals, std::uintptr_t wish)
    : plan_(plan),
      file_(std::move(file)),
      globals_(globals),
      segments_(1 + globals.image().variables.size() + globals.image().constants.size()) {
    auto next = segments_.begin();
    const auto add = [&](os::Bytes range, bool writable) {
        Segment& segment = *next++;
        segment.start = range.data();
        segment.size = range.size();
        segment.writable = writable;
        segment.views = os::SparseArray<std::byte*>(static_cast<std::size_t>(pes));
        segment.views[static_cast<std::size_t>(pe)] = range.data();
    };
    add({map(file_.fd(), plan.total_bytes(), plan.heap_alignment(), wish), 0}, true);
    heaps_.push_back(heap());
    for (const auto& variables : globals.image().variables) add(variables.exact, true);
    for (const os::Bytes constants : globals.image().constants) add(constants, false);
}

std::byte* SymmetricMemory::map(int fd, std::size_t bytes, std::size_t alignment,
                                std::uintptr_t wish) {
    const os::Mapping& mapping =
        mappings_.emplace_back(os::Mapping::of_file(fd, 0, bytes, alignment, wish));
    os::include_in_core_dumps(mapping.range(), false);
    return mapping.data();
}

void SymmetricMemory::attach(int pe, int heap_fd, int globals_fd, std::uintptr_t wish) {
    const auto peer = static_cast<std::size_t>(pe);
    auto segment = segments_.begin();
    heaps_.emplace_back(map(heap_fd, plan_.total_bytes(), os::page_size(), wish), plan_.heap_bytes);
    (segment++)->views[peer] = heaps_.back().data();
    if (globals_fd < 0) return;

    const auto& variables = globals_.image().variables;
    std::byte* file = nullptr;
    for (std::size_t index = 0; index < variables.size(); ++index) {
        if (index == 0) file = map(globals_fd, globals_.file_bytes(), os::page_size());
        const std::ptrdiff_t lead = variables[index].exact.data() - variables[index].pages.data();
        (segment++)->views[peer] = file + globals_.file_offset(index) + lead;
    }
    for (; segment != segments_.end(); ++segment) segment->views[peer] = segment->start;
}

SymmetricAddress SymmetricMemory::locate(const void* first, std::size_t blocks,
                                         std::size_t block_bytes, std::ptrdiff_t stride,
                                         Access access) const {
    if (blocks == 0 || block_bytes == 0) return {};
    const Reach reach = reach_of(blocks, block_bytes, stride);
    return locate(static_cast<const std::byte*>(first) - reach.below, reach.bytes, access) +
           reach.below;
}

void SymmetricMemory::extend_heap_to(std::size_t bytes) {
    std::atomic<std::size_t>& size = segments_[heap_segment].size;
    bytes = align_up(bytes, os::page_size());
    if (bytes <= size.load()) return;
    os::include_in_core_dumps(heap().first(bytes), true);
    size.store(bytes);
}

void SymmetricMemory::start_checking(bool tells_checker) {
    guard_ = std::make_unique<HeapGuard>(heaps_, tells_checker);
}

void SymmetricMemory::after_fork_in_child() const noexcept {
    file_.make_private(mappings_.front().range(), 0);
    if (!guard_ || !guard_->has_checker()) return;
    // Or Valgrind's search for leaks would read every page.
    for (const os::Mapping& mapping : mappings_) os::memory_checker::on_reserved(mapping.range());
    guard_->after_fork_in_child();
}

void SymmetricMemory::refuse(const void* address, std::size_t bytes) const {
    if (find(address, bytes)) {
        throw Error("address {} is a constant and cannot be written; drop its `const`", address);
    }
    if (const std::optional<SymmetricAddress> start = find(address, 1)) {
        throw Error(
            "{} bytes at address {} run {} bytes past the end of {}; check the count", bytes,
            address, bytes - (segments_[start->segment].size.load() - start->offset),
            start->segment == heap_segment ? "the symmetric heap" : "the symmetric globals");
    }
    throw Error(
        "address {} is not symmetric; use the symmetric heap, or a global or static variable of "
        "the executable itself",
        address);
}

std::byte* SymmetricMemory::checked_pointer(SymmetricAddress address, int pe) const {
    if (reaches(pe, address)) return pointer(address, pe);
    throw Error(
        "globals are not symmetric with PE {}, which runs another executable, or loaded the "
        "library while other threads ran; use the heap",
        pe);
}

}  // namespace farside::job

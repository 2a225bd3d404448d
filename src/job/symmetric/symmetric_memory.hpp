#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "job/symmetric/globals.hpp"
#include "job/symmetric/heap_guard.hpp"
#include "job/symmetric/memory_plan.hpp"
#include "os/memory/mapping.hpp"
#include "os/memory/memory_file.hpp"
#include "os/memory/sparse_array.hpp"

namespace farside::job {

// Names one object on every PE, wherever each has it mapped.
struct SymmetricAddress {
    std::size_t segment = 0;
    std::size_t offset = 0;

    SymmetricAddress operator+(std::size_t bytes) const { return {segment, offset + bytes}; }
    auto operator<=>(const SymmetricAddress&) const = default;
};

// An object on one PE, already checked.
struct Place {
    std::byte* mapped = nullptr;  // null if the network must reach it
    int pe = 0;
    SymmetricAddress address;
};

enum class Access : std::uint8_t { read, write };

// Every PE's heap and globals, as this process sees them.
class SymmetricMemory {
  public:
    struct Segment {
        std::byte* start = nullptr;
        std::atomic<std::size_t> size = 0;  // the heap's grows while other threads communicate
        bool writable = true;
        os::SparseArray<std::byte*> views;  // by PE; null where it is not mapped
    };
    static constexpr std::size_t heap_segment = 0;
    static constexpr std::size_t first_globals_segment = 1;

    // `file` has room for `plan`: the heap, then the sync area. Here and below, `wish` is where to
    // map it if possible, or 0.
    SymmetricMemory(int pe, int pes, const MemoryPlan& plan, os::MemoryFile file,
                    const Globals& globals, std::uintptr_t wish);
    // `globals_fd` is -1 if its globals are not symmetric with ours.
    void attach(int pe, int heap_fd, int globals_fd, std::uintptr_t wish);
    // For the PEs that only the network reaches. Until this is called, all count as running it.
    void ask_who_runs_our_program(std::function<bool(int pe)> ask) { ask_ = std::move(ask); }

    // Nothing unless the whole range is symmetric.
    std::optional<SymmetricAddress> find(const void* address, std::size_t bytes) const {
        for (std::size_t index = 0; index < segments_.size(); ++index) {
            const Segment& segment = segments_[index];
            const std::size_t size = segment.size.load(std::memory_order_relaxed);
            const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) -
                                       reinterpret_cast<std::uintptr_t>(segment.start);
            if (offset < size && bytes <= size - offset) return SymmetricAddress{index, offset};
        }
        return std::nullopt;
    }

    // The same, but it throws. An empty range is valid anywhere.
    SymmetricAddress locate(const void* address, std::size_t bytes, Access access) const {
        if (bytes == 0) return {};
        const std::optional<SymmetricAddress> found = find(address, bytes);
        if (!found || (access == Access::write && !segments_[found->segment].writable)) {
            refuse(address, bytes);
        }
        if (guard_ && found->segment == heap_segment)
            guard_->check(address, bytes, access == Access::write);
        return *found;
    }
    // Locates the first of several blocks, and checks them all.
    SymmetricAddress locate(const void* first, std::size_t blocks, std::size_t block_bytes,
                            std::ptrdiff_t stride, Access access) const;

    // Null if this process cannot load and store there.
    std::byte* pointer(SymmetricAddress address, int pe) const {
        const Segment& segment = segments_[address.segment];
        std::byte* view = segment.views[static_cast<std::size_t>(pe)];
        // Constants are the same everywhere, so ours stand in for the peer's.
        if (view == nullptr && !segment.writable && has_our_globals(pe)) view = segment.start;
        return view == nullptr ? nullptr : view + address.offset;
    }
    bool is_mapped(int pe) const {
        return segments_[heap_segment].views[static_cast<std::size_t>(pe)] != nullptr;
    }
    bool reaches(int pe, SymmetricAddress address) const {
        return address.segment == heap_segment || pointer(address, pe) != nullptr ||
               has_our_globals(pe);
    }
    Place on(int pe, SymmetricAddress address) const {
        const Segment& segment = segments_[address.segment];
        std::byte* const view = segment.views[static_cast<std::size_t>(pe)];
        if (view != nullptr) return {view + address.offset, pe, address};
        const bool plain =
            address.segment == heap_segment || (segment.writable && !ask_ && !is_mapped(pe));
        return {plain ? nullptr : checked_pointer(address, pe), pe, address};
    }

    const MemoryPlan& plan() const { return plan_; }
    std::span<const Segment> segments() const { return segments_; }
    SymmetricAddress sync_area() const { return {heap_segment, plan_.heap_bytes}; }

    // This PE's heap, to its limit, and the file behind it.
    os::Bytes heap() const { return mappings_.front().range().first(plan_.heap_bytes); }
    const os::MemoryFile& heap_file() const { return file_; }
    // Addresses count as symmetric up to the highest that was ever allocated.
    void extend_heap_to(std::size_t bytes);

    // From now on, a range must lie within one of the heap's blocks.
    void start_checking(bool tells_checker);
    // Null before then.
    HeapGuard* guard() const { return guard_.get(); }

    void after_fork_in_child() const noexcept;

  private:
    std::byte* map(int fd, std::size_t bytes, std::size_t alignment, std::uintptr_t wish = 0);
    // Apart from those that are mapped.
    bool has_our_globals(int pe) const { return !is_mapped(pe) && (!ask_ || ask_(pe)); }
    [[noreturn]] void refuse(const void* address, std::size_t bytes) const;
    // Throws unless that PE has it.
    std::byte* checked_pointer(SymmetricAddress address, int pe) const;

    MemoryPlan plan_;
    os::MemoryFile file_;
    const Globals& globals_;
    std::vector<os::Mapping> mappings_;  // our own file's comes first
    std::vector<os::Bytes> heaps_;       // in those
    std::vector<Segment> segments_;      // the heap, the variables, the constants
    std::function<bool(int pe)> ask_;
    std::unique_ptr<HeapGuard> guard_;
};

}  // namespace farside::job

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace farside::os {

using Bytes = std::span<std::byte>;

std::size_t page_size();

inline std::uintptr_t start_of(Bytes range) {
    return reinterpret_cast<std::uintptr_t>(range.data());
}
inline std::uintptr_t end_of(Bytes range) { return start_of(range) + range.size(); }
inline bool contains(Bytes outer, Bytes inner) {
    return start_of(outer) <= start_of(inner) && end_of(inner) <= end_of(outer);
}
inline Bytes between(std::uintptr_t start, std::uintptr_t end) {
    return {reinterpret_cast<std::byte*>(start), end - start};
}
Bytes pages_around(Bytes range);

// Owns a range of address space. Sizes and offsets are whole pages.
class Mapping {
  public:
    Mapping() = default;
    Mapping(Mapping&& other) noexcept : range_(std::exchange(other.range_, {})) {}
    Mapping& operator=(Mapping other) noexcept {
        std::swap(range_, other.range_);
        return *this;
    }
    ~Mapping();

    // Address space only. The result is empty if there is not that much.
    static Mapping try_reserve(std::size_t size, std::size_t alignment = page_size());
    // Private zeroes that cost only what is touched. The result is empty on failure.
    static Mapping try_allocate(std::size_t size);
    // At the address `wish` if that is free, and not 0.
    static Mapping of_file(int fd, std::size_t offset, std::size_t size,
                           std::size_t alignment = page_size(), std::uintptr_t wish = 0);
    // The result is empty on failure.
    static Mapping try_view(int fd, std::size_t size, bool writable);

    // Replaces the memory at `address` with this mapping's pages, and gives up owning them.
    bool move_onto(std::byte* address) noexcept;

    // Gives up owning the range, which stays for as long as the process.
    void leave_mapped() { range_ = {}; }

    Bytes range() const { return range_; }
    std::byte* data() const { return range_.data(); }
    explicit operator bool() const { return !range_.empty(); }

  private:
    explicit Mapping(Bytes range) : range_(range) {}
    Bytes range_;
};

// Replaces `range` with a view of a file.
void map_file_onto(Bytes range, int fd, std::size_t offset);

// A core dump would otherwise commit and write every page of a sparse mapping.
void include_in_core_dumps(Bytes range, bool include) noexcept;

}  // namespace farside::os

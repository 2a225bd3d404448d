#include "os/memory/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace farside::os {
namespace {

constexpr int read_write = PROT_READ | PROT_WRITE;

Bytes map_anonymous(std::size_t size, int protection, std::uintptr_t wish = 0) {
    void* start = ::mmap(reinterpret_cast<void*>(wish), size, protection,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? Bytes{} : Bytes{static_cast<std::byte*>(start), size};
}

void unmap(Bytes range) {
    if (!range.empty()) ::munmap(range.data(), range.size());
}

}  // namespace

std::size_t page_size() { return static_cast<std::size_t>(::getpagesize()); }

Bytes pages_around(Bytes range) {
    return between(align_down(start_of(range), page_size()), align_up(end_of(range), page_size()));
}

Mapping::~Mapping() { unmap(range_); }

Mapping Mapping::try_reserve(std::size_t size, std::size_t alignment) {
    const Bytes padded = map_anonymous(size + alignment - page_size(), PROT_NONE);
    if (padded.empty()) return {};
    const auto start = reinterpret_cast<std::uintptr_t>(padded.data());
    const std::size_t lead = align_up(start, alignment) - start;
    unmap(padded.first(lead));
    unmap(padded.subspan(lead + size));
    return Mapping(padded.subspan(lead, size));
}

Mapping Mapping::try_allocate(std::size_t size) { return Mapping(map_anonymous(size, read_write)); }

Mapping Mapping::of_file(int fd, std::size_t offset, std::size_t size, std::size_t alignment,
                         std::uintptr_t wish) {
    Mapping mapping(wish == 0 ? Bytes() : map_anonymous(size, PROT_NONE, wish));
    if (!mapping || start_of(mapping.range()) != wish) {
        mapping = {};  // first, in case address space is short
        mapping = try_reserve(size, alignment);
    }
    if (!mapping) {
        throw Error(Fault::no_resources,
                    "cannot reserve {} of address space; raise `ulimit -v` or vm.max_map_count",
                    format_bytes(size));
    }
    map_file_onto(mapping.range(), fd, offset);
    return mapping;
}

Mapping Mapping::try_view(int fd, std::size_t size, bool writable) {
    // Touching a page beyond the file's end would be fatal.
    if (::lseek(fd, 0, SEEK_END) < static_cast<off_t>(size)) return {};
    void* start = ::mmap(nullptr, size, writable ? read_write : PROT_READ, MAP_SHARED, fd, 0);
    return start == MAP_FAILED ? Mapping() : Mapping({static_cast<std::byte*>(start), size});
}

bool Mapping::move_onto(std::byte* address) noexcept {
    if (::mremap(data(), range_.size(), range_.size(), MREMAP_MAYMOVE | MREMAP_FIXED, address) ==
        MAP_FAILED) {
        return false;
    }
    range_ = {};
    return true;
}

void map_file_onto(Bytes range, int fd, std::size_t offset) {
    if (::mmap(range.data(), range.size(), read_write, MAP_SHARED | MAP_FIXED, fd,
               static_cast<off_t>(offset)) == MAP_FAILED) {
        throw_errno("map {} bytes of shared memory", range.size());
    }
}

void include_in_core_dumps(Bytes range, bool include) noexcept {
    ::madvise(range.data(), range.size(), include ? MADV_DODUMP : MADV_DONTDUMP);
}

}  // namespace farside::os

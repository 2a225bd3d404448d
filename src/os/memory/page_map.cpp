#include "os/memory/page_map.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>

#include "os/fd.hpp"

namespace farside::os {
namespace {

// Empty if the kernel does not say.
std::vector<bool> read_page_map(int page_map, const void* start, std::size_t pages) {
    constexpr std::uint64_t present_or_swapped = std::uint64_t{3} << 62;
    std::vector<std::uint64_t> entries(pages);
    const std::size_t first = reinterpret_cast<std::uintptr_t>(start) / page_size();
    const std::size_t bytes = pages * sizeof(std::uint64_t);
    if (::pread(page_map, entries.data(), bytes,
                static_cast<off_t>(first * sizeof(std::uint64_t))) != static_cast<ssize_t>(bytes)) {
        return {};
    }
    std::vector<bool> touched(pages);
    for (std::size_t i = 0; i < pages; ++i) touched[i] = (entries[i] & present_or_swapped) != 0;
    return touched;
}

}  // namespace

std::vector<bool> touched_pages(Bytes pages) {
    const std::size_t count = pages.size() / page_size();
    const Fd page_map(::open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
    // Under an emulator the map may describe other addresses. Our own stack frame shows that.
    const bool truthful =
        read_page_map(page_map.get(), __builtin_frame_address(0), 1) == std::vector<bool>{true};
    std::vector<bool> touched;
    if (truthful) touched = read_page_map(page_map.get(), pages.data(), count);
    touched.resize(count, true);
    return touched;
}

}  // namespace farside::os

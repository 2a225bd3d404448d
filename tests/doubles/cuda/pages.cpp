// The stand-in's virtual memory calls. A handle is a descriptor of a memory file.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "allocations.hpp"
#include "driver.hpp"

using namespace gpu_double;

namespace {

// What this process has created and mapped counts against the GPU's capacity.
std::mutex pages_mutex;
auto& created = *new std::unordered_map<ino_t, std::size_t>;  // the sizes of those still unmapped
auto& charged = *new std::unordered_map<const void*, std::size_t>;
std::atomic<std::size_t> bytes_in_use = 0;

struct stat status_of(std::uint64_t handle) {
    struct stat status{};
    fstat(static_cast<int>(handle), &status);
    return status;
}

int copy_of(std::uint64_t file) { return fcntl(static_cast<int>(file), F_DUPFD_CLOEXEC, 3); }

int give_copy(std::uint64_t* handle, int file) {
    *handle = static_cast<std::uint64_t>(copy_of(static_cast<std::uint64_t>(file)));
    return 0;
}

std::byte* map_nothing(void* start, std::size_t bytes) {
    void* const made = mmap(
        start, bytes, PROT_NONE,
        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start != nullptr ? MAP_FIXED : 0), -1, 0);
    require(made != MAP_FAILED, "there are addresses enough");
    return static_cast<std::byte*>(made);
}

}  // namespace

extern "C" {

int cuMemCreate(std::uint64_t* handle, std::size_t bytes, const void* /*properties*/,
                std::uint64_t /*flags*/) {
    if (bytes % large_page != 0) return invalid_value;
    if (bytes > capacity - bytes_in_use) return out_of_memory;
    *handle = static_cast<std::uint64_t>(make_dirty_file(bytes));
    const std::scoped_lock lock(pages_mutex);
    created[status_of(*handle).st_ino] = bytes;
    return 0;
}

int cuMemRelease(std::uint64_t handle) { return close(static_cast<int>(handle)); }

int cuMemRetainAllocationHandle(std::uint64_t* handle, void* address) {
    const std::optional<Allocation> found = find(address);
    return found && found->reserved == nullptr && found->gpu != pinned
               ? give_copy(handle, found->file)
               : invalid_value;
}

int cuMemExportToShareableHandle(int* file, std::uint64_t handle, int /*type*/,
                                 std::uint64_t /*flags*/) {
    if (is_set("DOUBLE_WITHOUT_EXPORT")) return invalid_value;
    *file = copy_of(handle);
    return 0;
}

int cuMemImportFromShareableHandle(std::uint64_t* handle, std::uint64_t file, int /*type*/) {
    if (is_set("DOUBLE_WITHOUT_IPC") || !S_ISREG(status_of(file).st_mode)) return invalid_value;
    return give_copy(handle, static_cast<int>(file));
}

int cuMemAddressReserve(std::byte** start, std::size_t bytes, std::size_t /*alignment*/,
                        void* /*wish*/, std::uint64_t /*flags*/) {
    std::byte* const wide = map_nothing(nullptr, bytes + large_page);
    const std::size_t lead = large_page - (reinterpret_cast<std::uintptr_t>(wide) % large_page);
    *start = wide + lead;
    munmap(wide, lead);
    munmap(*start + bytes, large_page - lead);
    return 0;
}

int cuMemAddressFree(std::byte* start, std::size_t bytes) { return munmap(start, bytes); }

// Nothing reaches it until cuMemSetAccess.
int cuMemMap(std::byte* start, std::size_t bytes, std::size_t offset, std::uint64_t handle,
             std::uint64_t /*flags*/) {
    const struct stat status = status_of(handle);
    if (offset != 0 || bytes != static_cast<std::size_t>(status.st_size) || find(start))
        return invalid_value;
    require(mmap(start, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, static_cast<int>(handle), 0) !=
                MAP_FAILED,
            "there is room");
    add({start, bytes, start, copy_of(handle), current_gpu(), nullptr});
    const std::scoped_lock lock(pages_mutex);
    if (created.erase(status.st_ino) != 0) bytes_in_use += charged[start] = bytes;
    return 0;
}

int cuMemSetAccess(std::byte* start, std::size_t bytes, const void* /*permissions*/,
                   std::size_t /*count*/) {
    return mprotect(start, bytes, PROT_READ | PROT_WRITE);
}

int cuMemUnmap(std::byte* start, std::size_t bytes) {
    close(remove(start).file);
    map_nothing(start, bytes);
    const std::scoped_lock lock(pages_mutex);
    bytes_in_use -= charged.erase(start) * bytes;
    return 0;
}
}

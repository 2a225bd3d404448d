#include "gpu/cuda_pages.hpp"

#include <fmt/format.h>

#include "os/program/shared_library.hpp"

namespace farside::gpu {
namespace {

// The driver's constants and structures.
constexpr int exports_files_attribute = 103;
constexpr int rdma_with_pages_attribute = 110;
constexpr int file_handle = 1;

struct Location {
    int type = 1;  // a GPU
    int gpu = 0;
};
struct Properties {
    int type = 1;  // pinned
    int handle_types = 0;
    Location location;
    void* for_windows = nullptr;
    std::uint8_t compression = 0;
    std::uint8_t for_rdma = 0;
    std::array<std::uint8_t, 6> reserved{};
};
struct Permission {
    Location location;
    int flags = 3;  // to read and write
};

struct PageCalls {
    int (*create)(std::uint64_t*, std::size_t, const Properties*, std::uint64_t) = nullptr;
    int (*retain)(std::uint64_t*, void*) = nullptr;
    int (*release)(std::uint64_t) = nullptr;
    int (*share)(int*, std::uint64_t, int, std::uint64_t) = nullptr;
    int (*receive)(std::uint64_t*, std::intptr_t, int) = nullptr;
    int (*reserve)(std::byte**, std::size_t, std::size_t, std::byte*, std::uint64_t) = nullptr;
    int (*unreserve)(std::byte*, std::size_t) = nullptr;
    int (*map)(std::byte*, std::size_t, std::size_t, std::uint64_t, std::uint64_t) = nullptr;
    int (*unmap)(std::byte*, std::size_t) = nullptr;
    int (*permit)(std::byte*, std::size_t, const Permission*, std::size_t) = nullptr;

    PageCalls() {
        const os::SharedLibrary library(driver_file);
        library.find("cuMemCreate", create);
        library.find("cuMemRetainAllocationHandle", retain);
        library.find("cuMemRelease", release);
        library.find("cuMemExportToShareableHandle", share);
        library.find("cuMemImportFromShareableHandle", receive);
        library.find("cuMemAddressReserve", reserve);
        library.find("cuMemAddressFree", unreserve);
        library.find("cuMemMap", map);
        library.find("cuMemUnmap", unmap);
        library.find("cuMemSetAccess", permit);
    }
};

const PageCalls& page_calls() {
    static const PageCalls instance;
    return instance;
}

}  // namespace

Pages Pages::create(const Gpu& gpu, std::size_t bytes) {
    const Gpu::Current current(gpu);
    Properties properties;
    properties.handle_types = gpu.attribute(exports_files_attribute) != 0 ? file_handle : 0;
    properties.location.gpu = gpu.number();
    properties.for_rdma = gpu.attribute(rdma_with_pages_attribute) != 0 ? 1 : 0;
    std::uint64_t handle = 0;
    expect_done(page_calls().create(&handle, bytes, &properties, 0),
                fmt::format("allocate {} on GPU {}", format_bytes(bytes), gpu.number()));
    return {gpu, handle};
}

Pages Pages::behind(const Gpu& gpu, void* address) {
    const Gpu::Current current(gpu);
    std::uint64_t handle = 0;
    expect_done(page_calls().retain(&handle, address),
                fmt::format("find an allocation of cuMemCreate's at {}", fmt::ptr(address)));
    return {gpu, handle};
}

Pages Pages::receive(const Gpu& gpu, int file) {
    const Gpu::Current current(gpu);
    std::uint64_t handle = 0;
    expect_done(page_calls().receive(&handle, file, file_handle),
                "take another process's GPU memory");
    return {gpu, handle};
}

// NOLINTNEXTLINE(*-exception-escape): the driver is loaded already
Pages::~Pages() { page_calls().release(handle_); }

os::Fd Pages::share() const {
    const Gpu::Current current(gpu_);
    int file = -1;
    expect_done(page_calls().share(&file, handle_, file_handle, 0), "share GPU memory");
    return os::Fd(file);
}

Memory Pages::map(os::Bytes range) const {
    const Gpu::Current current(gpu_);
    const std::size_t bytes = range.size();
    expect_done(page_calls().map(range.data(), bytes, 0, handle_, 0), "map GPU memory");
    Memory mapping = gpu_.own(
        range.data(), [bytes](std::byte* start) { return page_calls().unmap(start, bytes); });
    Permission permission;
    permission.location.gpu = gpu_.number();
    expect_done(page_calls().permit(range.data(), bytes, &permission, 1),
                fmt::format("let GPU {} reach that memory", gpu_.number()));
    return mapping;
}

Memory reserve_addresses(const Gpu& gpu, std::size_t bytes) {
    const Gpu::Current current(gpu);
    std::byte* first = nullptr;
    expect_done(page_calls().reserve(&first, bytes, large_page, nullptr, 0),
                fmt::format("reserve {} of addresses", format_bytes(bytes)));
    return gpu.own(first,
                   [bytes](std::byte* start) { return page_calls().unreserve(start, bytes); });
}

}  // namespace farside::gpu

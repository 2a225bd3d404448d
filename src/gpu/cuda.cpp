#include "gpu/cuda.hpp"

#include <cstdint>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "os/program/shared_library.hpp"
#include "os/threads.hpp"

namespace farside::gpu {
namespace {

// The driver's constants.
constexpr int memory_type_attribute = 2;
constexpr int synchronous_copies_attribute = 6;
constexpr int ordinal_attribute = 9;
constexpr unsigned device_memory = 2;
constexpr int flush_options_attribute = 117;
constexpr int write_ordering_attribute = 118;
constexpr int owner_scope = 100;
constexpr int native_atomics_attribute = 3;
constexpr unsigned portable_and_mapped = 1 | 2;
constexpr unsigned lazy_peer_access = 1;
constexpr unsigned non_blocking = 1;
// So that a kernel of ours need not queue behind a large grid. CUDA clamps it.
constexpr int most_urgent = -100;
constexpr int dma_buf_handle = 1;

// Addresses on a GPU are 64-bit integers to the driver, and are passed as pointers are.
struct Driver {
    int (*init)(unsigned) = nullptr;
    int (*explain)(int, const char**) = nullptr;
    int (*get_device)(int*, int) = nullptr;
    int (*get_attribute)(int*, int, int) = nullptr;
    int (*get_pair_attribute)(int*, int, int, int) = nullptr;
    int (*get_pci_address)(char*, int, int) = nullptr;
    int (*find_by_pci_address)(int*, const char*) = nullptr;
    int (*retain_context)(void**, int) = nullptr;
    int (*current_device)(int*) = nullptr;
    int (*set_context)(void*) = nullptr;
    int (*push_context)(void*) = nullptr;
    int (*pop_context)(void**) = nullptr;
    int (*exchange_capture_mode)(int*) = nullptr;
    int (*synchronize)() = nullptr;
    int (*total_memory)(std::size_t*, int) = nullptr;
    int (*pin)(std::byte*, std::size_t, unsigned) = nullptr;
    int (*unpin)(std::byte*) = nullptr;
    int (*find_pinned)(std::byte**, std::byte*, unsigned) = nullptr;
    int (*allocate)(std::byte**, std::size_t) = nullptr;
    int (*free)(std::byte*) = nullptr;
    int (*allocate_pinned)(std::byte**, std::size_t, unsigned) = nullptr;
    int (*free_pinned)(std::byte*) = nullptr;
    int (*find_allocation)(std::byte**, std::size_t*, const void*) = nullptr;
    int (*share)(Handle*, std::byte*) = nullptr;
    int (*map)(std::byte**, Handle, unsigned) = nullptr;
    int (*unmap)(std::byte*) = nullptr;
    int (*get_pointer_attribute)(void*, int, const void*) = nullptr;
    int (*set_pointer_attribute)(const void*, int, const void*) = nullptr;
    int (*export_range)(void*, const void*, std::size_t, int, std::uint64_t) = nullptr;
    int (*flush_writes)(int, int) = nullptr;
    int (*create_stream)(void**, unsigned, int) = nullptr;
    int (*destroy_stream)(void*) = nullptr;
    int (*finish_stream)(void*) = nullptr;
    int (*copy)(void*, const void*, std::size_t, void*) = nullptr;
    int (*fill)(void*, unsigned char, std::size_t, void*) = nullptr;

    std::string failure;  // why it is of no use

    void find_functions(const os::SharedLibrary& library) {
        library.find("cuInit", init);
        library.find("cuGetErrorString", explain);
        library.find("cuDeviceGet", get_device);
        library.find("cuDeviceGetAttribute", get_attribute);
        library.find("cuDeviceGetP2PAttribute", get_pair_attribute);
        library.find("cuDeviceGetPCIBusId", get_pci_address);
        library.find("cuDeviceGetByPCIBusId", find_by_pci_address);
        library.find("cuDevicePrimaryCtxRetain", retain_context);
        library.find("cuCtxGetDevice", current_device);
        library.find("cuCtxSetCurrent", set_context);
        library.find("cuCtxPushCurrent_v2", push_context);
        library.find("cuCtxPopCurrent_v2", pop_context);
        library.find("cuThreadExchangeStreamCaptureMode", exchange_capture_mode);
        library.find("cuCtxSynchronize", synchronize);
        library.find("cuDeviceTotalMem_v2", total_memory);
        library.find("cuMemHostRegister_v2", pin);
        library.find("cuMemHostUnregister", unpin);
        library.find("cuMemHostGetDevicePointer_v2", find_pinned);
        library.find("cuMemAlloc_v2", allocate);
        library.find("cuMemFree_v2", free);
        library.find("cuMemHostAlloc", allocate_pinned);
        library.find("cuMemFreeHost", free_pinned);
        library.find("cuMemGetAddressRange_v2", find_allocation);
        library.find("cuIpcGetMemHandle", share);
        library.find("cuIpcOpenMemHandle_v2", map);
        library.find("cuIpcCloseMemHandle", unmap);
        library.find("cuPointerGetAttribute", get_pointer_attribute);
        library.find("cuPointerSetAttribute", set_pointer_attribute);
        library.find("cuMemGetHandleForAddressRange", export_range);
        library.find("cuFlushGPUDirectRDMAWrites", flush_writes);
        library.find("cuStreamCreateWithPriority", create_stream);
        library.find("cuStreamDestroy_v2", destroy_stream);
        library.find("cuStreamSynchronize", finish_stream);
        library.find("cuMemcpyAsync", copy);
        library.find("cuMemsetD8Async", fill);
    }
    std::string reason(int result) const {
        const char* text = nullptr;
        return explain(result, &text) == 0 ? text : fmt::format("error {}", result);
    }
};

Driver load_driver() {
    Driver loaded;
    try {
        loaded.find_functions(os::SharedLibrary(driver_file));
    } catch (const Error& error) {
        loaded.failure =
            fmt::format("this needs NVIDIA's driver for CUDA 11.7 or later: {}", error.what());
        return loaded;
    }
    const os::StartingServiceThreads meanwhile;
    if (const int result = loaded.init(0)) {
        loaded.failure =
            fmt::format("CUDA cannot start: {}; check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
                        loaded.reason(result));
    }
    return loaded;
}

const Driver& driver() {
    static const auto* const instance = new Driver(load_driver());
    return *instance;
}

}  // namespace

void expect_done(int result, std::string_view attempt) {
    if (result != 0)
        throw Error(Fault::no_resources, "CUDA cannot {}: {}", attempt, driver().reason(result));
}

bool has_driver() { return driver().failure.empty(); }

void require_driver() {
    if (!has_driver()) throw Error(Fault::unsupported, "{}", driver().failure);
}

std::optional<int> chosen_gpu() {
    int gpu = 0;
    return has_driver() && driver().current_device(&gpu) == 0 ? std::optional(gpu) : std::nullopt;
}

std::optional<int> gpu_of(const void* address) {
    unsigned type = 0;
    int gpu = 0;
    const bool found = has_driver() &&
                       driver().get_pointer_attribute(&type, memory_type_attribute, address) == 0 &&
                       type == device_memory &&
                       driver().get_pointer_attribute(&gpu, ordinal_attribute, address) == 0;
    return found ? std::optional(gpu) : std::nullopt;
}

int count_gpus() {
    int count = 0;
    for (int device = 0; has_driver() && driver().get_device(&device, count) == 0;) ++count;
    return count;
}

std::string pci_address_of(int gpu) {
    int device = 0;
    std::array<char, 32> address{};
    const bool found = has_driver() && driver().get_device(&device, gpu) == 0 &&
                       driver().get_pci_address(address.data(), address.size(), device) == 0;
    return found ? address.data() : "";
}

Gpu::Gpu(int number) : number_(number) {
    require_driver();
    expect_done(driver().get_device(&device_, number), fmt::format("find GPU {}", number));
    const os::StartingServiceThreads meanwhile;
    expect_done(driver().retain_context(&context_, device_), fmt::format("open GPU {}", number));
    needs_flush_ = attribute(write_ordering_attribute) < owner_scope &&
                   (attribute(flush_options_attribute) & 1) != 0;
}

int Gpu::attribute(int which) const {
    int value = 0;
    return driver().get_attribute(&value, which, device_) == 0 ? value : 0;
}

Gpu::Current::Current(const Gpu& gpu) {
    expect_done(driver().push_context(gpu.context_), "use the GPU");
    // Otherwise our waits would fail, and spoil the graph, while another thread captures one.
    driver().exchange_capture_mode(&capture_mode_);
}

Gpu::Current::~Current() {  // NOLINT(*-exception-escape): the driver is loaded already
    driver().exchange_capture_mode(&capture_mode_);
    void* popped = nullptr;
    driver().pop_context(&popped);
}

void Gpu::choose() const { expect_done(driver().set_context(context_), "use the GPU"); }

// At exit, and after a kernel's fault, this fails and nothing is left to do.
Memory Gpu::own(std::byte* start, std::function<int(std::byte*)> give_back) const {
    return {start, [context = context_, give_back = std::move(give_back)](std::byte* same) {
                if (driver().push_context(context) != 0) return;
                give_back(same);
                void* popped = nullptr;
                driver().pop_context(&popped);
            }};
}

std::size_t Gpu::total_memory() const {
    std::size_t bytes = 0;
    expect_done(driver().total_memory(&bytes, device_), "tell the size of the GPU's memory");
    return bytes;
}

Memory Gpu::pin(os::Bytes range) const {
    constexpr int pinned_already = 712;
    const Current current(*this);
    unsigned type = 0;
    if (driver().get_pointer_attribute(&type, memory_type_attribute, range.data()) == 0)
        return nullptr;
    const int result = driver().pin(range.data(), range.size(), portable_and_mapped);
    if (result == pinned_already) return nullptr;
    expect_done(result, "pin host memory");
    return own(range.data(), driver().unpin);
}

std::pair<std::byte*, Memory> Gpu::map_ring(os::Bytes range, Ring where) const {
    constexpr int pageable_access_attribute = 88;
    constexpr unsigned on_a_device = 4;
    constexpr unsigned read_only = 8;
    const Current current(*this);
    const os::Bytes pages = os::pages_around(range);
    std::byte* address = nullptr;
    // It may share a page with another.
    if (driver().find_pinned(&address, range.data(), 0) == 0) return {address, nullptr};
    // Only the NIC's driver knows which kind of memory it is.
    int result = 0;
    for (const unsigned kind : {0U, on_a_device, read_only, on_a_device | read_only}) {
        result = driver().pin(pages.data(), pages.size(), portable_and_mapped | kind);
        if (result == 0) break;
    }
    if (result != 0 && where == Ring::on_host && attribute(pageable_access_attribute) != 0)
        return {range.data(), nullptr};
    expect_done(result,
                where == Ring::on_nic
                    ? "map a NIC's queue, which needs its driver's option PeerMappingOverride=1"
                    : "map a NIC's completions");
    Memory mapping = own(pages.data(), driver().unpin);
    expect_done(driver().find_pinned(&address, range.data(), 0), "find a NIC's ring");
    return {address, std::move(mapping)};
}

Memory Gpu::allocate(std::size_t bytes) const {
    const Current current(*this);
    std::byte* start = nullptr;
    expect_done(driver().allocate(&start, bytes),
                fmt::format("allocate {} on GPU {}", format_bytes(bytes), number_));
    return own(start, driver().free);
}

Memory Gpu::allocate_pinned(std::size_t bytes) const {
    const Current current(*this);
    std::byte* start = nullptr;
    expect_done(driver().allocate_pinned(&start, bytes, portable_and_mapped), "pin host memory");
    return own(start, driver().free_pinned);
}

void Gpu::synchronize() const {
    const Current current(*this);
    expect_done(driver().synchronize(), "finish the GPU's work");
}

std::optional<Gpu::Shared> Gpu::try_share(os::Bytes range) const {
    const Current current(*this);
    std::byte* start = nullptr;
    std::size_t bytes = 0;
    Handle handle{};
    if (driver().find_allocation(&start, &bytes, range.data()) != 0 ||
        !os::contains({start, bytes}, range) || driver().share(&handle, start) != 0) {
        return std::nullopt;
    }
    return Shared{handle, static_cast<std::size_t>(range.data() - start)};
}

Memory Gpu::try_map(const Handle& handle) const {
    const Current current(*this);
    std::byte* start = nullptr;
    if (driver().map(&start, handle, lazy_peer_access) != 0) return nullptr;
    return own(start, driver().unmap);
}

bool Gpu::shares_atomics_with(const std::string& pci_address) const {
    int other = 0;
    int native = 0;
    if (driver().find_by_pci_address(&other, pci_address.c_str()) != 0) return false;
    if (other == device_) return true;
    return driver().get_pair_attribute(&native, native_atomics_attribute, device_, other) == 0 &&
           native != 0;
}

// Memory from CUDA's newer allocators refuses the attribute, and is none the worse for trying.
void Gpu::prepare_for_nics(os::Bytes range) const {
    const Current current(*this);
    const unsigned yes = 1;
    driver().set_pointer_attribute(&yes, synchronous_copies_attribute, range.data());
}

os::Fd Gpu::try_export_dma_buf(os::Bytes pages) const {
    const Current current(*this);
    int fd = -1;
    const int result = driver().export_range(&fd, pages.data(), pages.size(), dma_buf_handle, 0);
    return result == 0 ? os::Fd(fd) : os::Fd();
}

void Gpu::flush_rdma_writes() const {
    if (needs_flush_) expect_done(driver().flush_writes(0, owner_scope), "flush a NIC's writes");
}

os::Bytes find_variable(Image image, void* handle, const char* name) {
    // Only CUDA 12 has libraries.
    int (*find)(std::byte**, std::size_t*, void*, const char*) = nullptr;
    os::SharedLibrary(driver_file)
        .find(image == Image::module ? "cuModuleGetGlobal_v2" : "cuLibraryGetGlobal", find);
    std::byte* start = nullptr;
    std::size_t bytes = 0;
    expect_done(find(&start, &bytes, handle, name), fmt::format("find {}", name));
    return {start, bytes};
}

CopyQueue::CopyQueue(const Gpu& gpu)
    : stream_(nullptr, [](void* stream) { driver().destroy_stream(stream); }) {
    const Gpu::Current current(gpu);
    void* stream = nullptr;
    expect_done(driver().create_stream(&stream, non_blocking, most_urgent), "create a stream");
    stream_.reset(stream);
}

void CopyQueue::copy(void* to, const void* from, std::size_t bytes) const {
    expect_done(driver().copy(to, from, bytes, stream_.get()), "copy memory");
}

void CopyQueue::zero(os::Bytes range) const {
    expect_done(driver().fill(range.data(), 0, range.size(), stream_.get()), "zero GPU memory");
}

void CopyQueue::finish() const {
    expect_done(driver().finish_stream(stream_.get()), "copy memory");
}

}  // namespace farside::gpu

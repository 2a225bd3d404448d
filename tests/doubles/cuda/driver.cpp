#include "driver.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "allocations.hpp"

namespace gpu_double {
namespace {

constexpr int no_device = 100;
constexpr int invalid_context = 201;

struct Handle {
    pid_t process;
    int file;
    std::size_t bytes;
    std::array<char, 48> unused;
};

struct Stream {
    std::mutex mutex;
    std::vector<std::function<void()>> queued;

    void finish() {
        const std::scoped_lock lock(mutex);
        for (const auto& step : queued) step();
        queued.clear();
    }
    void add(std::function<void()> step) {
        const std::scoped_lock lock(mutex);
        queued.push_back(std::move(step));
    }
};

std::mutex allocations_mutex;
auto& allocations = *new std::map<const std::byte*, Allocation, std::greater<>>;
std::atomic<bool> hides = false;
std::atomic<std::size_t> copy_count = 0;

// A context is its GPU's number, plus one.
thread_local std::array<std::uintptr_t, 8> contexts{};
thread_local std::size_t depth = 0;
thread_local int capture_mode = 0;

}  // namespace

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

void require(bool holds, const char* rule) {
    if (holds) return;
    std::fprintf(stderr, "broken rule of CUDA's: %s\n", rule);
    std::abort();
}

int current_gpu() {
    require(contexts.at(depth) != 0, "a context is current");
    return static_cast<int>(contexts.at(depth)) - 1;
}

std::optional<Allocation> find(const void* address) {
    const std::scoped_lock lock(allocations_mutex);
    const auto found = allocations.lower_bound(static_cast<const std::byte*>(address));
    if (found == allocations.end() || address >= found->first + found->second.bytes)
        return std::nullopt;
    return found->second;
}

void add(const Allocation& allocation) {
    const std::scoped_lock lock(allocations_mutex);
    allocations[allocation.start] = allocation;
}

Allocation remove(const std::byte* start) {
    const std::scoped_lock lock(allocations_mutex);
    const auto gone = allocations.extract(start);
    require(!gone.empty(), "only an allocation is freed");
    return gone.mapped();
}

// The ends are enough to show who thinks that it is zeroed.
int make_dirty_file(std::size_t bytes) {
    const int file = memfd_create("gpu", MFD_CLOEXEC);
    require(ftruncate(file, static_cast<off_t>(bytes)) == 0, "an allocation has a size");
    const std::string dirt(std::min<std::size_t>(bytes, 1 << 20), 0x5a);
    for (const std::size_t offset : {std::size_t{0}, bytes - dirt.size()})
        require(pwrite(file, dirt.data(), dirt.size(), static_cast<off_t>(offset)) >= 0,
                "there is room");
    return file;
}

namespace {

std::byte* reach(const void* address, std::size_t bytes) {
    auto* const first = static_cast<std::byte*>(const_cast<void*>(address));
    const std::optional<Allocation> in = find(address);
    if (!in) return nullptr;
    require(first + bytes <= in->start + in->bytes, "a copy lies within its allocation");
    return in->view + (first - in->start);
}

int map(std::byte** start, int file, std::size_t bytes, int gpu) {
    const bool hidden = hides && gpu != pinned;
    void* const reserved =
        mmap(nullptr, bytes + large_page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *start = reinterpret_cast<std::byte*>(
        (reinterpret_cast<std::uintptr_t>(reserved) + large_page - 1) & ~(large_page - 1));
    void* const view = mmap(hidden ? nullptr : *start, bytes, PROT_READ | PROT_WRITE,
                            MAP_SHARED | (hidden ? 0 : MAP_FIXED), file, 0);
    require(view != MAP_FAILED, "there is room");
    add({*start, bytes, static_cast<std::byte*>(view), file, gpu, reserved});
    return 0;
}

int allocate(std::byte** start, std::size_t bytes, int gpu) {
    return bytes > capacity ? out_of_memory : map(start, make_dirty_file(bytes), bytes, gpu);
}

int release(std::byte* start) {
    current_gpu();
    const BlockingCall call;
    wait_for_work(true);
    const Allocation allocation = remove(start);
    if (allocation.view != start) munmap(allocation.view, allocation.bytes);
    munmap(allocation.reserved, allocation.bytes + large_page);
    return close(allocation.file);
}

// An aligned word is never torn, wherever its other end lies.
template <typename Word>
bool try_copy_word(void* to, const void* from, std::size_t bytes) {
    if (bytes != sizeof(Word)) return false;
    Word word = 0;
    if (reinterpret_cast<std::uintptr_t>(from) % bytes == 0) {
        word = __atomic_load_n(static_cast<const Word*>(from), __ATOMIC_ACQUIRE);
    } else {
        std::memcpy(&word, from, bytes);
    }
    if (reinterpret_cast<std::uintptr_t>(to) % bytes == 0) {
        __atomic_store_n(static_cast<Word*>(to), word, __ATOMIC_RELEASE);
    } else {
        std::memcpy(to, &word, bytes);
    }
    return true;
}

}  // namespace

int gpus() {
    const char* const given = std::getenv("DOUBLE_GPUS");
    return given == nullptr ? 2 : std::stoi(given);
}

void hide_memory(bool hidden) { hides = hidden; }

std::byte* view_of(const void* address) { return reach(address, 0); }

void copy(void* to, const void* from, std::size_t bytes) {
    if (!try_copy_word<std::uint64_t>(to, from, bytes) &&
        !try_copy_word<std::uint32_t>(to, from, bytes) &&
        !try_copy_word<std::uint16_t>(to, from, bytes))
        std::memmove(to, from, bytes);
}

void catch_up(void* stream) { static_cast<Stream*>(stream)->finish(); }

std::size_t copies() { return copy_count; }

}  // namespace gpu_double

using namespace gpu_double;

extern "C" {

int cuInit(unsigned /*flags*/) { return is_set("DOUBLE_WITHOUT_GPUS") ? no_device : 0; }

int cuGetErrorString(int error, const char** text) {
    *text = error == no_device ? "no CUDA-capable device is detected" : "invalid argument";
    if (error == out_of_memory) *text = "out of memory";
    return 0;
}

int cuDeviceGet(int* device, int number) {
    *device = number;
    return number >= 0 && number < gpus() ? 0 : invalid_value;
}

// Like a GPU before Hopper, it has to be told to flush what NICs have written.
int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
    const std::map<int, int> known{
        {103, 1}, {110, 1}, {117, 1}, {118, is_set("DOUBLE_WITHOUT_FLUSH") ? 100 : 0}};
    require(known.contains(attribute), "only attributes for RDMA and for sharing are asked for");
    *value = known.at(attribute);
    return 0;
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
    *bytes = capacity;
    return 0;
}

int cuDeviceGetP2PAttribute(int* value, int attribute, int from, int to) {
    require(attribute == 3 && from != to, "only atomics between two GPUs are asked about");
    *value = is_set("DOUBLE_WITHOUT_ATOMICS") ? 0 : 1;
    return 0;
}

// In strict/topology.xml, each shares a switch with the NIC of its number.
int cuDeviceGetPCIBusId(char* address, int size, int device) {
    std::snprintf(address, static_cast<std::size_t>(size), "0000:%d4:00.0", device + 1);
    return 0;
}

int cuDeviceGetByPCIBusId(int* device, const char* address) {
    return cuDeviceGet(device, address[5] - '1');
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
    *context = reinterpret_cast<void*>(static_cast<std::uintptr_t>(device) + 1);
    return 0;
}

int cuCtxGetDevice(int* device) {
    if (contexts.at(depth) == 0) return invalid_context;
    *device = current_gpu();
    return 0;
}

int cuCtxSetCurrent(void* context) {
    contexts.at(depth) = reinterpret_cast<std::uintptr_t>(context);
    return 0;
}

int cuCtxPushCurrent_v2(void* context) {
    ++depth;
    return cuCtxSetCurrent(context);
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
    std::swap(*mode, capture_mode);
    return 0;
}

int cuCtxPopCurrent_v2(void** context) {
    *context = reinterpret_cast<void*>(contexts.at(depth--));
    return 0;
}

int cuCtxSynchronize() {
    current_gpu();
    wait_for_work(true);
    return 0;
}

int cuModuleGetGlobal_v2(void** start, std::size_t* bytes, const Image* image, const char* name) {
    current_gpu();
    *start = image->variable;
    *bytes = image->bytes;
    return std::strcmp(name, image->name) == 0 ? 0 : invalid_value;
}
int cuLibraryGetGlobal(void** start, std::size_t* bytes, const Image* image, const char* name) {
    return cuModuleGetGlobal_v2(start, bytes, image, name);
}

int cuMemAlloc_v2(std::byte** start, std::size_t bytes) {
    return allocate(start, bytes, current_gpu());
}
int cuMemFree_v2(std::byte* start) { return release(start); }

int cuMemHostAlloc(std::byte** start, std::size_t bytes, unsigned /*flags*/) {
    current_gpu();
    return allocate(start, bytes, pinned);
}
int cuMemFreeHost(std::byte* start) { return release(start); }

int cuMemHostRegister_v2(std::byte* start, std::size_t bytes, unsigned /*flags*/) {
    current_gpu();
    if (is_set("DOUBLE_WITHOUT_PINNING")) return invalid_value;
    add({start, bytes, start, -1, pinned, nullptr});
    return 0;
}
int cuMemHostGetDevicePointer_v2(std::byte** on_gpu, std::byte* start, unsigned /*flags*/) {
    current_gpu();
    *on_gpu = start;
    return find(start) ? 0 : invalid_value;
}
int cuMemHostUnregister(std::byte* start) {
    remove(start);
    return 0;
}

int cuMemGetAddressRange_v2(std::byte** start, std::size_t* bytes, const void* address) {
    current_gpu();
    const std::optional<Allocation> found = find(address);
    if (!found) return invalid_value;
    *start = found->start;
    *bytes = found->bytes;
    return 0;
}

int cuIpcGetMemHandle(Handle* handle, std::byte* start) {
    const std::optional<Allocation> found = find(start);
    if (!found || found->start != start || found->reserved == nullptr) return invalid_value;
    *handle = {getpid(), found->file, found->bytes, {}};
    return 0;
}

int cuIpcOpenMemHandle_v2(std::byte** start, Handle handle, unsigned /*flags*/) {
    require(handle.process != getpid(), "a handle is for another process");
    if (is_set("DOUBLE_WITHOUT_IPC")) return invalid_value;
    const std::string path =
        "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    return file < 0 ? invalid_value : map(start, file, handle.bytes, current_gpu());
}
int cuIpcCloseMemHandle(std::byte* start) { return release(start); }

int cuPointerGetAttribute(int* value, int attribute, const void* address) {
    require(attribute == 2 || attribute == 9, "only a pointer's type and device are asked for");
    const std::optional<Allocation> found = find(address);
    if (!found && !is_set("DOUBLE_OWNS_ALL_MEMORY")) return invalid_value;
    const int gpu = found ? found->gpu : 0;
    const int type = gpu == pinned ? 1 : 2;
    *value = attribute == 2 ? type : gpu;
    return 0;
}

int cuPointerSetAttribute(const void* /*value*/, int /*attribute*/, const void* address) {
    return find(address) ? 0 : invalid_value;
}

// Only from an allocation's start, since any file stands in for a dma-buf.
int cuMemGetHandleForAddressRange(int* file, const void* start, std::size_t /*bytes*/, int /*kind*/,
                                  std::uint64_t /*flags*/) {
    const std::optional<Allocation> found = find(start);
    if (!found || found->start != start) return invalid_value;
    *file = fcntl(found->file, F_DUPFD_CLOEXEC, 3);
    return 0;
}

int cuFlushGPUDirectRDMAWrites(int /*target*/, int /*scope*/) { return current_gpu() < 0; }

int cuStreamCreate(Stream** stream, unsigned flags) {
    require(current_gpu() >= 0 && flags == 1, "a stream waits for none of the program's");
    *stream = new Stream;
    return 0;
}

int cuStreamCreateWithPriority(Stream** stream, unsigned flags, int /*priority*/) {
    return cuStreamCreate(stream, flags);
}

int cuStreamSynchronize(Stream* stream) {
    require(capture_mode == 2, "a wait is allowed while another thread captures a graph");
    current_gpu();
    wait_for_turn();
    stream->finish();
    wait_for_stream(stream);
    return 0;
}

int cuStreamDestroy_v2(Stream* stream) {
    stream->finish();
    delete stream;
    return 0;
}

// Memory that is not pinned is free again at once.
int cuMemcpyAsync(void* to, const void* from, std::size_t bytes, Stream* stream) {
    current_gpu();
    wait_for_turn();
    ++copy_count;
    void* const known_to = reach(to, bytes);
    const void* const known_from = reach(from, bytes);
    if (known_to != nullptr && known_from != nullptr) {
        stream->add([=] { copy(known_to, known_from, bytes); });
        return 0;
    }
    stream->finish();
    copy(known_to != nullptr ? known_to : to, known_from != nullptr ? known_from : from, bytes);
    return 0;
}

int cuMemsetD8Async(void* start, unsigned char value, std::size_t bytes, Stream* stream) {
    current_gpu();
    wait_for_turn();
    std::byte* const view = reach(start, bytes);
    if (view == nullptr) return invalid_value;
    stream->add([=] { std::memset(view, value, bytes); });
    return 0;
}
}

#include "net.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <mutex>
#include <utility>

namespace harness {
namespace {

// Places in a plugin's table.
namespace slot {
enum : std::uint8_t {
    init = 1,
    devices,
    get_properties,
    listen,
    connect,
    accept,
    reg_mr,
    reg_mr_dma_buf,
    dereg_mr,
    isend,
    irecv,
    iflush,
    test,
    close_send,
    close_recv,
    close_listen,
};
enum : std::uint8_t { make_vdevice = 19, finalize };
}  // namespace slot

constexpr void* none = nullptr;

struct Log {
    std::mutex mutex;
    std::vector<std::string> lines;
};
// Plugins log until the process has ended.
Log& the_log = *new Log;
thread_local std::array<char, 1024> last_line;

}  // namespace

// NOLINTNEXTLINE(*-variadic-functions): it is NCCL's signature
void logger(int level, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/,
            const char* format, ...) {
    std::va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(last_line.data(), last_line.size(), format, arguments);
    va_end(arguments);
    const std::scoped_lock lock(the_log.mutex);
    the_log.lines.push_back((level == 2 ? "WARN " : "") + std::string(last_line.data()));
}

void expect_success(const std::function<int()>& call) {
    last_line[0] = '\0';
    if (const int result = call(); result != success) throw Failure(result, last_line.data());
}

std::vector<std::string> take_log() {
    const std::scoped_lock lock(the_log.mutex);
    return std::exchange(the_log.lines, {});
}

void* Net::load(const std::string& path) {
    void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw std::runtime_error(dlerror());
    return library;
}

// The descriptor stays open, since the loader knows a library by its path.
void* Net::load_copy(const std::string& path) {
    const std::string copy = "/proc/self/fd/" + std::to_string(memfd_create("plugin", MFD_CLOEXEC));
    std::ofstream(copy) << std::ifstream(path).rdbuf();
    return load(copy);
}

template <typename... Arguments>
void Net::call(std::size_t slot, Arguments... arguments) const {
    const auto function = [&] {
        return reinterpret_cast<int (*)(Arguments...)>(table_[slot])(arguments...);
    };
    expect_success(std::ref(function));
}

Net::Net(void* library, int version)
    : table_(static_cast<void**>(
          dlsym(library, ("ncclNetPlugin_v" + std::to_string(version)).c_str()))),
      version_(version) {
    if (table_ == nullptr) throw std::runtime_error(dlerror());
    int traffic_class = -1;
    if (version == 9) call(slot::init, logger);
    if (version == 10) call(slot::init, logger, none);
    if (version >= 11) call(slot::init, &context_, std::uint64_t{1}, &traffic_class, logger, none);
}

Net::~Net() {
    if (version_ >= 11) reinterpret_cast<int (*)(void*)>(table_[slot::finalize])(context_);
}

int Net::devices() const {
    int count = -1;
    call(slot::devices, &count);
    return count;
}

Properties Net::properties(int device) const {
    constexpr std::byte untouched{0xee};
    alignas(8) std::array<std::byte, 160> raw{};
    raw.fill(untouched);
    call(slot::get_properties, device, raw.data());
    const auto at = [&]<typename T>(std::size_t offset, T value) {
        std::memcpy(static_cast<void*>(&value), &raw.at(offset), sizeof(T));
        return value;
    };
    const std::size_t limits = version_ >= 12 ? 104 : 88;
    const std::size_t end = limits + (version_ >= 11 ? 24 : 16);
    if (!std::all_of(&raw.at(end), raw.end(), [&](std::byte each) { return each == untouched; }))
        throw std::runtime_error("getProperties wrote beyond its structure");
    const char* const path = at(8, "");
    Properties found{at(0, ""),   path == nullptr ? "" : path,
                     at(16, 0UL), at(24, 0),
                     at(36, 0),   at(48, 0),
                     at(52, 0),   at(56, 0),
                     {},          std::min(at(limits, 0UL), at(limits + 8, 0UL))};
    for (std::size_t i = 0; std::cmp_less(i, at(64, 0)); ++i)
        found.members.push_back(at(68 + (4 * i), 0));
    found.forces_flush = at(32, 0) == 1;
    return found;
}

int Net::fuse(const std::vector<int>& members) const {
    std::array<int, 9> counted{static_cast<int>(members.size())};
    std::ranges::copy(members, &counted[1]);
    int device = -1;
    call(slot::make_vdevice, &device, counted.data());
    return device;
}

void* Net::listen(Handle& handle, int device) const {
    void* listener = nullptr;
    if (version_ < 11) call(slot::listen, device, handle.data(), &listener);
    if (version_ >= 11) call(slot::listen, context_, device, handle.data(), &listener);
    return listener;
}

void* Net::connect(Handle& handle, int device) const {
    void* sender = nullptr;
    void* offload = nullptr;
    int traffic_class = -1;
    if (version_ == 9) call(slot::connect, device, handle.data(), &sender, &offload);
    if (version_ == 10)
        call(slot::connect, device, &traffic_class, handle.data(), &sender, &offload);
    if (version_ >= 11) call(slot::connect, context_, device, handle.data(), &sender, &offload);
    return sender;
}

void* Net::accept(void* listener) const {
    void* receiver = nullptr;
    void* offload = nullptr;
    call(slot::accept, listener, &receiver, &offload);
    return receiver;
}

void* Net::add_memory(void* connection, Bytes range, int pointer) const {
    void* memory = nullptr;
    call(slot::reg_mr, connection, range.data(), range.size(), pointer, &memory);
    return memory;
}

void* Net::add_dma_buf(void* connection, Bytes range, std::uint64_t offset, int fd) const {
    void* memory = nullptr;
    call(slot::reg_mr_dma_buf, connection, range.data(), range.size(), cuda, offset, fd, &memory);
    return memory;
}

void Net::remove_memory(void* connection, void* memory) const {
    call(slot::dereg_mr, connection, memory);
}

void* Net::send(void* sender, const Wanted& data) const {
    void* request = nullptr;
    const auto start = [&](auto... profiling) {
        call(slot::isend, sender, data.buffer.data(), data.buffer.size(), data.tag, data.memory,
             profiling..., &request);
    };
    version_ == 9 ? start() : start(none);
    return request;
}

void* Net::receive(void* receiver, std::span<const Wanted> group, bool optional) const {
    constexpr std::size_t room = 16;
    std::array<void*, room> data{};
    std::array<std::size_t, room> sizes{};
    std::array<int, room> tags{};
    std::array<void*, room> memories{};
    for (std::size_t i = 0; i < group.size(); ++i) {
        data.at(i) = group[i].buffer.data();
        sizes.at(i) = group[i].buffer.size();
        tags.at(i) = group[i].tag;
        memories.at(i) = group[i].memory;
    }
    void* request = optional ? reinterpret_cast<void*>(1) : nullptr;
    const auto start = [&](auto... profiling) {
        call(slot::irecv, receiver, static_cast<int>(group.size()), data.data(), sizes.data(),
             tags.data(), memories.data(), profiling..., &request);
    };
    version_ == 9 ? start() : start(none);
    return request;
}

void* Net::flush(void* receiver, const Wanted& received) const {
    void* const data = received.buffer.data();
    const auto size = static_cast<int>(received.buffer.size());
    void* request = nullptr;
    call(slot::iflush, receiver, 1, &data, &size, &received.memory, &request);
    return request;
}

bool Net::test(void* request, int* sizes) const {
    int done = 0;
    call(slot::test, request, &done, sizes);
    return done != 0;
}

void Net::close_sender(void* sender) const { call(slot::close_send, sender); }

void Net::close_receiver(void* receiver) const { call(slot::close_recv, receiver); }

void Net::close_listener(void* listener) const { call(slot::close_listen, listener); }

}  // namespace harness

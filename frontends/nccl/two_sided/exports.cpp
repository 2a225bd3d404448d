// The network plugin's tables. They only translate arguments, and turn exceptions into results.

#include <algorithm>
#include <cstring>
#include <typeinfo>

#include "nccl/translation.hpp"

namespace farside::nccl {
namespace {

using abi::Result;

// NCCL holds either end as a Connection.
template <typename End>
End& end_at(void* connection) {
    auto& end = object_at<Connection>(connection);
    if (typeid(end) != typeid(End)) throw Error("that connection goes the other way");
    return static_cast<End&>(end);
}

Result count_devices(int* count) {
    return guarded("devices", [&] { *count = devices().count(); });
}

template <int version>
Result get_properties(int index, abi::Properties<version>* out) {
    return guarded("getProperties", [&] {
        const auto all = properties_of<version>(devices().at(index));
        std::memcpy(out, &all,
                    version >= 11 ? sizeof all : offsetof(decltype(all), most_in_multi_request));
    });
}

template <int version>
Result fuse(int* index, const abi::Members<version>* members) {
    return guarded("makeVDevice", [&] {
        if (members->count < 1 || std::cmp_greater(members->count, members->devices.size()))
            throw Error("a device has 1 to {} members, not {}", members->devices.size(),
                        members->count);
        *index =
            devices().fuse({members->devices.data(), static_cast<std::size_t>(members->count)});
    });
}

Result listen(int device, void* handle, void** listener) {
    return guarded("listen", [&] {
        auto made = std::make_unique<Listener>(Plugin::get().network, devices().at(device).rails);
        const Handle packed = made->handle();
        std::memcpy(handle, &packed, sizeof packed);
        *listener = made.release();
    });
}

Result connect(int device, void* handle, void** sender, void** /*offload*/) {
    return guarded("connect", [&] {
        *sender = nullptr;
        Handle aligned;
        std::memcpy(&aligned, handle, sizeof aligned);
        Connection* const made =
            Plugin::get().dialler.connect(devices().at(device).rails, aligned).release();
        std::memcpy(handle, &aligned, sizeof aligned);
        *sender = made;
    });
}

Result accept(void* listener, void** receiver, void** /*offload*/) {
    return guarded("accept", [&] {
        *receiver = nullptr;
        *receiver = static_cast<Connection*>(object_at<Listener>(listener).accept().release());
    });
}

void* add_memory(void* connection, void* data, std::size_t bytes, const RegionOptions& options) {
    const os::Bytes range(static_cast<std::byte*>(data), bytes);
    return const_cast<LocalRegion*>(
        &object_at<Connection>(connection).register_memory(range, options));
}

Result register_memory(void* connection, void* data, std::size_t bytes, int pointer,
                       void** memory) {
    return guarded("regMr", [&] {
        *memory = add_memory(connection, data, bytes, options_for(data, pointer));
    });
}

Result register_dma_buf(void* connection, void* data, std::size_t bytes, int pointer,
                        std::uint64_t offset, int fd, void** memory) {
    return guarded("regMrDmaBuf", [&] {
        *memory = add_memory(connection, data, bytes, options_for(data, pointer, offset, fd));
    });
}

Result deregister(void* connection, void* memory) {
    return guarded("deregMr", [&] {
        if (memory != nullptr) object_at<Connection>(connection).deregister(memory);
    });
}

template <typename... Profiling>
Result send(void* sender, void* data, std::size_t bytes, int tag, void* memory,
            Profiling... /*unused*/, void** request) {
    return guarded("isend", [&] {
        *request = nullptr;
        *request =
            end_at<Sender>(sender).start({static_cast<std::byte*>(data), bytes}, tag, memory);
    });
}

// The buffers of a receive or a flush.
class Buffers {
  public:
    template <typename Size>
    Buffers(int count, void* const* data, const Size* sizes, const int* tags, void* const* memories)
        : count_(static_cast<std::size_t>(count)) {
        if (count < 0 || count_ > most_grouped || (count == 0 && tags != nullptr))
            throw Error("a receive has 1 to {} buffers, not {}", most_grouped, count);
        for (std::size_t i = 0; i < count_; ++i) {
            all_.at(i) = {{static_cast<std::byte*>(data[i]), static_cast<std::size_t>(sizes[i])},
                          tags == nullptr ? 0 : tags[i],
                          memories[i]};
        }
    }
    std::span<const Receiver::Wanted> wanted() const { return std::span(all_).first(count_); }

  private:
    std::size_t count_;
    std::array<Receiver::Wanted, most_grouped> all_;
};

// `*request` may say that completion is optional. It is reported all the same.
template <typename... Profiling>
Result receive(void* receiver, int count, void* const* data, const std::size_t* sizes,
               const int* tags, void* const* memories, Profiling... /*unused*/, void** request) {
    return guarded("irecv", [&] {
        *request = nullptr;
        *request =
            end_at<Receiver>(receiver).start(Buffers(count, data, sizes, tags, memories).wanted());
    });
}

Result flush(void* receiver, int count, void* const* data, const int* sizes, void* const* memories,
             void** request) {
    return guarded("iflush", [&] {
        *request = nullptr;
        *request = end_at<Receiver>(receiver).flush(
            Buffers(count, data, sizes, nullptr, memories).wanted());
    });
}

Result test(void* pointer, int* done, int* sizes) {
    return guarded("test", [&] {
        *done = 0;
        auto& request = object_at<Request>(pointer);
        if (request.owner == nullptr) throw Error("that request has completed already");
        *done = request.owner->test(request, sizes) ? 1 : 0;
    });
}

template <typename T>
Result close(void* pointer) {
    return guarded("close", [&] {
        if (pointer != nullptr) std::unique_ptr<T>(static_cast<T*>(pointer))->close();
    });
}

Result init(abi::Logger logger) {
    return guarded("init", [&] { Plugin::start(logger, false); });
}

// Communicators need nothing of their own, so all have the same context.
Result init_context(void** context, std::uint64_t /*communicator*/, void* /*configuration*/,
                    abi::Logger logger, void* /*profiler*/) {
    return guarded("init", [&] { *context = &Plugin::start(logger, true); });
}

Result finalize(void* /*context*/) { return guarded("finalize", Plugin::finish); }

template <int version>
constexpr abi::Opening<version> opening() {
    constexpr const char* name = plugin_name;
    if constexpr (version == 9) {
        return {name, init, count_devices, get_properties<9>, listen, connect};
    } else if constexpr (version == 10) {
        return {name,
                [](abi::Logger logger, void*) { return init(logger); },
                count_devices,
                get_properties<10>,
                listen,
                [](int device, void*, void* handle, void** sender, void** offload) {
                    return connect(device, handle, sender, offload);
                }};
    } else {
        return {name,
                init_context,
                count_devices,
                get_properties<version>,
                [](void*, int device, void* handle, void** listener) {
                    return listen(device, handle, listener);
                },
                [](void*, int device, void* handle, void** sender, void** offload) {
                    return connect(device, handle, sender, offload);
                }};
    }
}

template <int version, typename... Profiling>
constexpr abi::Table<version, Profiling...> table() {
    return {opening<version>(),
            {accept,
             register_memory,
             register_dma_buf,
             deregister,
             send<Profiling...>,
             receive<Profiling...>,
             flush,
             test,
             close<Connection>,
             close<Connection>,
             close<Listener>,
             {}},
            fuse<version>,
            finalize,
            nullptr};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
constinit auto ncclNetPlugin_v9 = table<9>();
constinit auto ncclNetPlugin_v10 = table<10, void*>();
constinit auto ncclNetPlugin_v11 = table<11, void*>();
constinit auto ncclNetPlugin_v12 = table<12, void*>();
}
#pragma GCC visibility pop

}  // namespace farside::nccl

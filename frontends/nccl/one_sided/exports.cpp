// The one-sided plugin's tables. They only translate arguments, and turn exceptions into results.

#include <cstring>

#include "base/log.hpp"
#include "nccl/one_sided/contexts.hpp"
#include "nccl/translation.hpp"

namespace farside::nccl::one_sided {
namespace {

using abi::Result;

// NCCL counts on a plugin whose init has succeeded. Most programs never use this one, so a refusal
// is no warning.
Result init(void** context, std::uint64_t /*communicator*/, abi::Logger logger) {
    if (const Result result = guarded("init", [&] { *context = &Plugin::start(logger, true); });
        result != Result::success)
        return result;
    if (!gpu::has_driver() || gpu::GdrWindow::is_installed()) return Result::success;
    guarded("init", [] {
        log("the one-sided plugin is off, since its signals need GDRCopy; install libgdrapi.so.2 "
            "and load the module gdrdrv");
        Plugin::finish();
    });
    return Result::system_error;
}

Result finalize(void* /*context*/) { return guarded("finalize", Plugin::finish); }

Result count_devices(int* count) {
    return guarded("devices", [&] { *count = devices().count_physical(); });
}

Result get_properties(int index, abi::Properties<12>* out) {
    return guarded("getProperties", [&] {
        *out = properties_of<12>(devices().at(index));
        out->offload = abi::gin_proxy;
        // Where no NIC reaches a GPU, GDRCopy does.
        if (gpu::has_driver()) out->pointers |= abi::cuda;
    });
}

Result listen(void* /*context*/, int device, void* handle, void** listener) {
    return guarded("listen", [&] {
        Network& network = Plugin::get().network;
        auto point = std::make_unique<MeetingPoint>(
            devices().at(device).rails, std::make_unique<Box>(network.dispatcher().inbox()));
        const Handle packed =
            Contact{network.engine().own_address(), point->box->number()}.pack(point->device);
        std::memcpy(handle, &packed, sizeof packed);
        *listener = point.release();
    });
}

Result connect(void* /*context*/, void* const* handles, int ranks, int rank, void* listener,
               void** group) {
    return guarded("connect", [&] {
        if (rank < 0 || rank >= ranks) throw Error("a group of {} has no rank {}", ranks, rank);
        std::vector<Handle> aligned(static_cast<std::size_t>(ranks));
        for (std::size_t i = 0; i < aligned.size(); ++i)
            std::memcpy(&aligned[i], handles[i], sizeof(Handle));
        *group = new Group(Plugin::get().network, object_at<MeetingPoint>(listener), aligned,
                           static_cast<std::size_t>(rank));
    });
}

Result close_listener(void* listener) {
    return guarded("closeListen", [&] { delete static_cast<MeetingPoint*>(listener); });
}

Result close_group(void* group) {
    return guarded("closeColl", [&] {
        if (group != nullptr) std::unique_ptr<Group>(static_cast<Group*>(group))->leave();
    });
}

template <int version, typename... ForKernels>
Result create_contexts(void* group, const abi::ContextOptions<version>* options, void** contexts,
                       ForKernels... for_kernels) {
    return guarded("createContext", [&] {
        *contexts = new Contexts(object_at<Group>(group), options->contexts);
        ((*for_kernels = nullptr), ...);
    });
}

Result destroy_contexts(void* contexts) {
    return guarded("destroyContext", [&] {
        if (contexts != nullptr)
            std::unique_ptr<Contexts>(static_cast<Contexts*>(contexts))->finish();
    });
}

// No flag matters, since nothing here relies on a NIC's order.
template <typename... ForKernels>
Result register_dma_buf(void* group, void* data, std::size_t bytes, int pointer,
                        std::uint64_t offset, int fd, std::uint64_t /*flags*/, void** window,
                        ForKernels... for_kernels) {
    return guarded("regMrSym", [&] {
        *window = &object_at<Group>(group).add_window({static_cast<std::byte*>(data), bytes}, [&] {
            return options_for(data, pointer, offset, fd);
        });
        ((*for_kernels = *window), ...);
    });
}

template <typename... ForKernels>
Result register_memory(void* group, void* data, std::size_t bytes, int pointer, std::uint64_t flags,
                       void** window, ForKernels... for_kernels) {
    return register_dma_buf(group, data, bytes, pointer, 0, -1, flags, window, for_kernels...);
}

Result deregister(void* group, void* window) {
    return guarded("deregMrSym", [&] {
        if (window != nullptr) object_at<Group>(group).remove_window(object_at<Window>(window));
    });
}

Contexts::Spot spot(void* window, std::uint64_t offset) {
    return {static_cast<Window*>(window), offset};
}

Result put(void* contexts, int context, std::uint64_t from, void* source, std::size_t bytes,
           std::uint64_t to, void* destination, std::uint32_t rank, void** request) {
    return guarded("iput", [&] {
        *request = &object_at<Contexts>(contexts).put({context, rank}, spot(source, from),
                                                      spot(destination, to), bytes, std::nullopt);
    });
}

template <typename... IsStrong>
Result put_signal(void* contexts, int context, std::uint64_t from, void* source, std::size_t bytes,
                  std::uint64_t to, void* destination, std::uint32_t rank, std::uint64_t word,
                  void* signals, std::uint64_t value, std::uint32_t operation,
                  IsStrong... is_strong, void** request) {
    return guarded("iputSignal", [&] {
        if (operation != abi::increment && operation != abi::add)
            throw Error("{} is neither NCCL_NET_SIGNAL_OP_INC nor _ADD", operation);
        const Contexts::Signal signal{spot(signals, word), operation == abi::add ? value : 1,
                                      (is_strong && ...)};
        *request = &object_at<Contexts>(contexts).put({context, rank}, spot(source, from),
                                                      spot(destination, to), bytes, signal);
    });
}

Result get(void* contexts, int context, std::uint64_t from, void* source, std::size_t bytes,
           std::uint64_t to, void* destination, std::uint32_t rank, void** request) {
    return guarded("iget", [&] {
        *request = &object_at<Contexts>(contexts).get({context, rank}, spot(source, from),
                                                      spot(destination, to), bytes);
    });
}

// NCCL asks for it once a get is done. The window is that of the signals, and null if there are
// none.
Result flush(void* contexts, int /*context*/, void* /*window*/, std::uint32_t /*rank*/,
             void** request) {
    return guarded("iflush", [&] {
        *request = nullptr;
        object_at<Contexts>(contexts).group().expose_to_kernels();
    });
}

Result test(void* group, void* pointer, int* done) {
    return guarded("test", [&] {
        *done = 0;
        auto& request = object_at<Contexts::Request>(pointer);
        if (request.owner == nullptr) throw Error("that request has completed already");
        if (!request.owner->test(request)) {
            object_at<Group>(group).make_progress();
            if (!request.owner->test(request)) return;
        }
        *done = 1;
    });
}

// NCCL calls it all the time, which spares the engine's thread a wake-up for each signal.
Result progress(void* contexts) {
    return guarded("rmaProgress", [&] { object_at<Contexts>(contexts).group().make_progress(); });
}

Result query_error(void* contexts, bool* has_error) {
    return guarded("queryLastError",
                   [&] { *has_error = object_at<Contexts>(contexts).has_failed(); });
}

template <int version, typename... ForKernels>
constexpr abi::Grouping<version, ForKernels...> grouping() {
    return {plugin_name,
            init,
            count_devices,
            get_properties,
            listen,
            connect,
            create_contexts<version, ForKernels...>,
            register_memory<ForKernels...>,
            register_dma_buf<ForKernels...>,
            deregister,
            destroy_contexts,
            close_group,
            close_listener};
}

template <typename... IsStrong>
constexpr abi::OneSided<IsStrong...> operations() {
    return {put, put_signal<IsStrong...>, get, flush, test, progress, query_error, finalize};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
constinit abi::RmaTable13 ncclRmaPlugin_v13{grouping<13, void**>(), operations<>()};
constinit abi::RmaTable14 ncclRmaPlugin_v14{grouping<14>(), operations<bool>()};
}
#pragma GCC visibility pop

}  // namespace farside::nccl::one_sided

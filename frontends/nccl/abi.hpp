#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The binary interface of NCCL's network plugins in versions 9 to 12, and of its one-sided plugins
// in versions 13 and 14.
namespace farside::nccl::abi {

// NOLINTBEGIN(*-enum-size): NCCL's are ints
enum class Result : int {
    success = 0,
    system_error = 2,
    internal_error = 3,
    invalid_argument = 4,
    invalid_usage = 5,
    remote_error = 6,
};
enum class Level : int { warning = 2, info = 3 };
// NOLINTEND(*-enum-size)

using Logger = void (*)(Level level, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);
inline constexpr unsigned long init_and_net = 1 | 16;
inline constexpr unsigned long all_subsystems = ~0UL;

inline constexpr std::size_t handle_bytes = 128;
inline constexpr std::size_t most_requests = 32;

// Kinds of pointer.
inline constexpr int host = 1;
inline constexpr int cuda = 2;
inline constexpr int dma_buf = 4;

// The devices that a virtual one is made of.
template <int version>
struct Members {
    int count;
    std::array<int, version >= 12 ? 8 : 4> devices;
};

// Each version's structure ends before the fields that a later one added.
template <int version>
struct Properties {
    const char* name;
    const char* pci_path;
    std::uint64_t guid;
    int pointers;
    int registration_is_global;
    int forces_flush;
    int megabits_per_second;
    int port;
    float latency_us;
    int most_connections;
    int most_grouped;
    int offload;
    int offload_version;
    Members<version> members;
    std::size_t largest_send;
    std::size_t largest_collective;
    int most_in_multi_request;  // since 11
    std::int16_t rail;          // since 12
    std::int16_t plane;
};

// A parameter with no name is one that Farside has no use for.
template <int version>
struct Opening;

template <>
struct Opening<9> {
    const char* name;
    Result (*init)(Logger logger);
    Result (*devices)(int* count);
    Result (*get_properties)(int device, Properties<9>* properties);
    Result (*listen)(int device, void* handle, void** listener);
    Result (*connect)(int device, void* handle, void** sender, void**);
};

template <>
struct Opening<10> {
    const char* name;
    Result (*init)(Logger logger, void*);
    Result (*devices)(int* count);
    Result (*get_properties)(int device, Properties<10>* properties);
    Result (*listen)(int device, void* handle, void** listener);
    Result (*connect)(int device, void*, void* handle, void** sender, void**);
};

template <int version>
struct Opening {
    const char* name;
    Result (*init)(void** context, std::uint64_t, void*, Logger logger, void*);
    Result (*devices)(int* count);
    Result (*get_properties)(int device, Properties<version>* properties);
    Result (*listen)(void* context, int device, void* handle, void** listener);
    Result (*connect)(void* context, int device, void* handle, void** sender, void**);
};

// Since version 10, sends and receives take a `Profiling` pointer.
template <typename... Profiling>
struct Traffic {
    Result (*accept)(void* listener, void** receiver, void**);
    Result (*register_memory)(void* connection, void* data, std::size_t bytes, int pointer,
                              void** memory);
    Result (*register_dma_buf)(void* connection, void* data, std::size_t bytes, int pointer,
                               std::uint64_t offset, int fd, void** memory);
    Result (*deregister)(void* connection, void* memory);
    Result (*send)(void* sender, void* data, std::size_t bytes, int tag, void* memory, Profiling...,
                   void** request);
    Result (*receive)(void* receiver, int count, void* const* data, const std::size_t* sizes,
                      const int* tags, void* const* memories, Profiling..., void** request);
    Result (*flush)(void* receiver, int count, void* const* data, const int* sizes,
                    void* const* memories, void** request);
    Result (*test)(void* request, int* done, int* sizes);
    Result (*close_sender)(void* sender);
    Result (*close_receiver)(void* receiver);
    Result (*close_listener)(void* listener);
    std::array<void*, 2> for_offload;
};

template <int version, typename... Profiling>
struct Table {
    Opening<version> opening;
    Traffic<Profiling...> traffic;
    Result (*fuse)(int* device, const Members<version>* members);
    Result (*finalize)(void* context);  // since 11
    void* set_attributes;
};

// In Properties::offload: NCCL's proxy carries out what kernels ask for.
inline constexpr int gin_proxy = 2;

// A signal's operations.
inline constexpr std::uint32_t increment = 1;
inline constexpr std::uint32_t add = 2;

template <int version>
struct ContextOptions {
    int contexts;
    std::array<int, 2> unused;
};

template <>
struct ContextOptions<13> {
    std::array<int, 2> unused;
    int contexts;
    std::array<int, 2> also_unused;
};

// Version 13 has a last parameter for handles that kernels use, which is `ForKernels`.
template <int version, typename... ForKernels>
struct Grouping {
    const char* name;
    Result (*init)(void** context, std::uint64_t, Logger logger);
    Result (*devices)(int* count);
    Result (*get_properties)(int device, Properties<12>* properties);
    Result (*listen)(void*, int device, void* handle, void** listener);
    Result (*connect)(void*, void* const* handles, int ranks, int rank, void* listener,
                      void** group);
    Result (*create_contexts)(void* group, const ContextOptions<version>* options, void** contexts,
                              ForKernels...);
    Result (*register_memory)(void* group, void* data, std::size_t bytes, int pointer,
                              std::uint64_t, void** window, ForKernels...);
    Result (*register_dma_buf)(void* group, void* data, std::size_t bytes, int pointer,
                               std::uint64_t offset, int fd, std::uint64_t, void** window,
                               ForKernels...);
    Result (*deregister)(void* group, void* window);
    Result (*destroy_contexts)(void* contexts);
    Result (*close_group)(void* group);
    Result (*close_listener)(void* listener);
};

// Since version 14, a signal says whether it `IsStrong`. Before, all were.
template <typename... IsStrong>
struct OneSided {
    Result (*put)(void* contexts, int context, std::uint64_t from, void* source, std::size_t bytes,
                  std::uint64_t to, void* destination, std::uint32_t rank, void** request);
    Result (*put_signal)(void* contexts, int context, std::uint64_t from, void* source,
                         std::size_t bytes, std::uint64_t to, void* destination, std::uint32_t rank,
                         std::uint64_t word, void* signals, std::uint64_t value,
                         std::uint32_t operation, IsStrong..., void** request);
    Result (*get)(void* contexts, int context, std::uint64_t from, void* source, std::size_t bytes,
                  std::uint64_t to, void* destination, std::uint32_t rank, void** request);
    Result (*flush)(void* contexts, int context, void* window, std::uint32_t rank, void** request);
    Result (*test)(void* group, void* request, int* done);
    Result (*progress)(void* contexts);
    Result (*query_error)(void* contexts, bool* has_error);
    Result (*finalize)(void* context);
};

struct RmaTable13 {
    Grouping<13, void**> grouping;
    OneSided<> operations;
};
struct RmaTable14 {
    Grouping<14> grouping;
    OneSided<bool> operations;
};

}  // namespace farside::nccl::abi

// The host's routines that launch kernels. This is all of libfarside-nvshmem-device.

#include <farside/nvshmem/collectives.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace farside::kernel {
namespace {

struct Command {
    enum class Kind : uint8_t {
        put,
        get,
        put_value,
        put_signal,
        wait,
        quiet,
        sync,
        exchange,
        reduce
    };

    Kind kind = Kind::quiet;
    void* dest = nullptr;
    const void* source = nullptr;
    size_t count = 0;        // of bytes, or of a reduction's elements
    int pe = 0;              // or the root
    bool completes = false;  // it blocks, or quiets
    uint64_t* word = nullptr;
    uint64_t value = 0;
    int op = 0;  // of any kind
    nvshmem_team_t team = NVSHMEM_TEAM_WORLD;
    Element element{};
    char routine[64]{};  // NOLINT(*-c-arrays): a kernel cannot read the host's
};

template <typename T>
__device__ void reduce_as(const char* routine, const Command& command) {
    reduce(routine, Group::block(), static_cast<Reduction>(command.op), command.team,
           static_cast<T*>(command.dest), static_cast<const T*>(command.source), command.count);
}

template <typename Signed>
__device__ void reduce_integers(const char* routine, const Command& command) {
    command.element.is_signed ? reduce_as<Signed>(routine, command)
                              : reduce_as<std::make_unsigned_t<Signed>>(routine, command);
}

__device__ void reduce_any(const char* routine, const Command& command) {
    const size_t bytes = command.element.bytes;
    if (command.element.is_real) {
        bytes == 4 ? reduce_as<float>(routine, command) : reduce_as<double>(routine, command);
        return;
    }
    if (bytes == 1) reduce_integers<int8_t>(routine, command);
    if (bytes == 2) reduce_integers<int16_t>(routine, command);
    if (bytes == 4) reduce_integers<int32_t>(routine, command);
    if (bytes == 8) reduce_integers<int64_t>(routine, command);
}

// What comes here is for a PE that is not mapped. The buffer may be the host's, which a kernel must
// not touch.
__device__ void forward(const char* routine, const Command& c) {
    if (c.kind == Command::Kind::get) {
        hand_over(Request::Kind::get, place_of(c.source, c.pe), c.dest, c.count, c.completes);
        return;
    }
    const Signal signal = c.kind == Command::Kind::put_signal
                              ? signal_for(routine, c.word, c.value, c.op, c.pe)
                              : Signal{};
    if (c.count == 0) {
        give(signal);
    } else {
        hand_over(Request::Kind::put, place_of(c.dest, c.pe), c.source, c.count, c.completes,
                  signal);
    }
}

// One kernel does them all, so that there is just one to load.
__global__ void obey(const Command command) {  // NOLINT(*-unnecessary-value-param)
    const Command& c = command;
    const char* const routine = c.routine;
    const Group all = Group::block();
    switch (c.kind) {
        case Command::Kind::put:
        case Command::Kind::get:
        case Command::Kind::put_signal:
            forward(routine, c);
            break;
        case Command::Kind::put_value:
            put(routine, all, c.dest, &c.value, c.count, c.pe, true);
            break;
        case Command::Kind::wait:
            wait_until(routine, c.word, c.op, c.value);
            break;
        case Command::Kind::quiet:
            quiet(routine, all);
            break;
        case Command::Kind::sync:
            sync(routine, all, c.team, c.completes);
            break;
        case Command::Kind::exchange:
            exchange(routine, all, static_cast<Collective>(c.op), c.team, c.dest, c.source, c.count,
                     c.pe);
            break;
        case Command::Kind::reduce:
            reduce_any(routine, c);
            break;
    }
}

int widest_block = 1;

// CUDA loads a kernel at its first use, and may wait for running ones to do so. They could be
// waiting for this one.
const char* load_kernel(const State* /*state*/) {
    cudaFuncAttributes attributes{};
    const cudaError_t result = cudaFuncGetAttributes(&attributes, obey);
    widest_block = std::min(attributes.maxThreadsPerBlock, 512);
    return Module::explain(result);
}
const Module loader(load_kernel);

template <typename... Values>
[[noreturn]] void fail(const char* routine, const char* format, Values... values) {
    std::array<char, 256> cause{};
    std::snprintf(cause.data(), cause.size(), format, values...);
    farside_nvshmem_fail(routine, cause.data());
}

int expect_done(const char* routine, cudaError_t result) {
    if (result != cudaSuccess) fail(routine, "CUDA reports: %s", cudaGetErrorString(result));
    return NVSHMEMX_SUCCESS;
}

// `bytes` is what its threads may have to copy.
int launch(const char* routine, Command command, size_t bytes, cudaStream_t stream) {
    farside_nvshmem_prepare(routine);
    std::snprintf(command.routine, sizeof command.routine, "%s", routine);
    const dim3 block(bytes <= sizeof(uint64_t) ? 1U : static_cast<unsigned>(widest_block));
    std::array<void*, 1> arguments{&command};
    return expect_done(routine,
                       cudaLaunchKernel(obey, dim3(1), block, arguments.data(), 0, stream));
}

// To a mapped PE, a copy engine is quicker, and leaves the cores to the program.
void transfer(const char* routine, Command command, cudaStream_t stream) {
    const bool gets = command.kind == Command::Kind::get;
    farside_nvshmem_prepare(routine);
    void* const mapped = farside_nvshmem_locate(routine, gets ? command.source : command.dest,
                                                command.count, command.pe);
    if (mapped != nullptr && command.count != 0) {
        expect_done(routine,
                    cudaMemcpyAsync(gets ? command.dest : mapped, gets ? mapped : command.source,
                                    command.count, cudaMemcpyDefault, stream));
        command.count = 0;
    }
    if (command.count != 0 || command.kind == Command::Kind::put_signal)
        launch(routine, command, 0, stream);
}

int most_resident_blocks(const char* routine, const void* kernel, dim3 block, size_t shared_bytes) {
    int gpu = 0;
    int processors = 0;
    int each = 0;
    expect_done(routine, cudaGetDevice(&gpu));
    expect_done(routine, cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, gpu));
    expect_done(routine,
                cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                    &each, kernel, static_cast<int>(block.x * block.y * block.z), shared_bytes));
    return processors * each;
}

}  // namespace

namespace on_stream {

using Kind = Command::Kind;

void put(const char* routine, void* dest, const void* source, size_t bytes, int pe, bool blocking,
         cudaStream_t stream) {
    transfer(routine, {Kind::put, dest, source, bytes, pe, blocking}, stream);
}

void get(const char* routine, void* dest, const void* source, size_t bytes, int pe, bool blocking,
         cudaStream_t stream) {
    transfer(routine, {Kind::get, dest, source, bytes, pe, blocking}, stream);
}

void put_value(const char* routine, void* dest, const void* value, size_t bytes, int pe,
               cudaStream_t stream) {
    Command command{Kind::put_value, dest, nullptr, bytes, pe};
    std::memcpy(&command.value, value, bytes);
    launch(routine, command, 0, stream);
}

// NOLINTBEGIN(*-non-const-parameter): the kernel writes to it
void put_signal(const char* routine, void* dest, const void* source, size_t bytes, uint64_t* word,
                uint64_t value, int op, int pe, bool blocking, cudaStream_t stream) {
    transfer(routine, {Kind::put_signal, dest, source, bytes, pe, blocking, word, value, op},
             stream);
}

void wait_for_signal(const char* routine, uint64_t* word, int comparison, uint64_t value,
                     cudaStream_t stream) {
    launch(routine, {Kind::wait, nullptr, nullptr, 0, 0, true, word, value, comparison}, 0, stream);
}
// NOLINTEND(*-non-const-parameter)

void quiet(const char* routine, cudaStream_t stream) { launch(routine, {Kind::quiet}, 0, stream); }

int sync(const char* routine, nvshmem_team_t team, bool quiets, cudaStream_t stream) {
    return launch(routine, {Kind::sync, nullptr, nullptr, 0, 0, quiets, nullptr, 0, 0, team}, 0,
                  stream);
}

int exchange(const char* routine, Collective kind, nvshmem_team_t team, void* dest,
             const void* source, size_t bytes, int root, cudaStream_t stream) {
    return launch(
        routine,
        {Kind::exchange, dest, source, bytes, root, true, nullptr, 0, static_cast<int>(kind), team},
        bytes, stream);
}

int reduce(const char* routine, Reduction op, Element element, nvshmem_team_t team, void* dest,
           const void* source, size_t count, cudaStream_t stream) {
    return launch(routine,
                  {Kind::reduce, dest, source, count, 0, true, nullptr, 0, static_cast<int>(op),
                   team, element},
                  bytes_of(count, element.bytes), stream);
}

int finish(const char* routine) {
    return expect_done(routine, cudaStreamSynchronize(cudaStreamPerThread));
}

}  // namespace on_stream
}  // namespace farside::kernel

int nvshmemx_collective_launch_query_gridsize(const void* kernel, dim3 block, void** /*arguments*/,
                                              size_t shared_bytes, int* blocks) {
    if (blocks == nullptr) farside_nvshmem_fail(__func__, "`blocks` is a null pointer");
    farside_nvshmem_size(__func__, NVSHMEM_TEAM_WORLD);
    *blocks = farside::kernel::most_resident_blocks(__func__, kernel, block, shared_bytes);
    return NVSHMEMX_SUCCESS;
}

int nvshmemx_collective_launch(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
    using farside::kernel::expect_done;
    farside_nvshmem_prepare(__func__);
    const auto most = static_cast<unsigned>(
        farside::kernel::most_resident_blocks(__func__, kernel, block, shared_bytes));
    const unsigned long long blocks = 1ULL * grid.x * grid.y * grid.z;
    if (blocks > most || most == 0) {
        farside::kernel::fail(__func__,
                              "a grid of %llu blocks cannot be resident, since this GPU holds %u "
                              "of them; ask nvshmemx_collective_launch_query_gridsize",
                              blocks, most);
    }
    return expect_done(__func__,
                       cudaLaunchCooperativeKernel(kernel, blocks == 0 ? dim3(most) : grid, block,
                                                   arguments, shared_bytes, stream));
}

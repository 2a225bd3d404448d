// The library's own kernels, and the commands that launch them.

#include <farside/nvshmem/reductions.h>
#include <farside/nvshmem/waits.h>

#include <algorithm>

#include "nvshmem/routines/kernels.hpp"
#include "nvshmem/routines/runtime_errors.hpp"

namespace farside::kernel {
namespace {

using Kind = Command::Kind;

struct Launch {
    Command command;
    bool is_middle = false;    // of a collective, whose syncs are launches of their own
    bool host_buffer = false;  // no kernel reaches the local buffer
    char routine[64]{};        // NOLINT(*-c-arrays): a kernel cannot read the host's
};

// Calls visit() with a value of that type.
template <typename Visit>
__device__ void with_integer(Element element, Visit visit) {
    const bool is_signed = element.kind == Element::Kind::integer;
    if (element.bytes == 1) is_signed ? visit(int8_t{}) : visit(uint8_t{});
    if (element.bytes == 2) is_signed ? visit(int16_t{}) : visit(uint16_t{});
    if (element.bytes == 4) is_signed ? visit(int32_t{}) : visit(uint32_t{});
    if (element.bytes == 8) is_signed ? visit(int64_t{}) : visit(uint64_t{});
}

template <typename Visit>
__device__ void with_number(Element element, Visit visit) {
    if (element.kind == Element::Kind::bfloat) {
        visit(__nv_bfloat16{});
    } else if (element.kind == Element::Kind::real) {
        if (element.bytes == 2) visit(__half{});
        if (element.bytes == 4) visit(float{});
        if (element.bytes == 8) visit(double{});
    } else {
        with_integer(element, visit);
    }
}

__device__ Share share_of_block() { return {blockIdx.x, gridDim.x}; }

__device__ void reduce_by_blocks(const Launch& launch) {
    const Command& c = launch.command;
    const Group all = Group::block();
    Reserved& reserved = *state().reserved;
    Slice slice{launch.routine,
                all,
                c.team,
                static_cast<char*>(c.dest),
                static_cast<const char*>(c.source),
                bytes_of(c.count, c.element.bytes),
                c.kind == Kind::reduce ? Result::whole : Result::scattered,
                launch.is_middle ? &reserved.block_tiles[blockIdx.x] : nullptr};
    narrow(slice, share_of_block());
    // Other teams' reductions may want the same tiles.
    const GpuWord<uint32_t> lock(reserved.block_locks[blockIdx.x]);
    if (launch.is_middle) {
        wait_for(all, [&] { return lock.exchange(1, cuda::memory_order_acquire) == 0; });
    } else {
        sync(launch.routine, all, c.team, false);
    }
    with_number(c.element, [&](auto zero) {
        reduce_slice<decltype(zero)>(slice, static_cast<Reduction>(c.op));
    });
    if (!launch.is_middle) {
        sync(launch.routine, all, c.team, false);
    } else if (all.leads()) {
        lock.store(0, cuda::memory_order_release);
    }
}

__device__ void exchange_by_blocks(const Launch& launch) {
    const Command& c = launch.command;
    Exchange part{launch.routine,
                  Group::block(),
                  static_cast<Collective>(c.op),
                  c.team,
                  static_cast<char*>(c.dest),
                  static_cast<const char*>(c.source),
                  c.count,
                  c.pe};
    narrow(part, share_of_block());
    if (!launch.is_middle) sync(part.routine, part.group, c.team, false);
    read_members(part);
    if (!launch.is_middle) sync(part.routine, part.group, c.team, true);
}

__device__ Request::Kind request_kind(const Launch& launch, bool puts) {
    if (launch.host_buffer) return puts ? Request::Kind::put_from_host : Request::Kind::get_to_host;
    return puts ? Request::Kind::put : Request::Kind::get;
}

// For the leader. Data that comes here is for a PE that is not mapped.
__device__ Question forward(const Launch& launch) {
    const Command& c = launch.command;
    if (c.kind == Kind::get)
        return hand_over(request_kind(launch, false), place_of(c.source, c.pe), c.dest, c.count,
                         c.completes);
    const Signal signal = c.kind == Kind::put_signal
                              ? signal_for(launch.routine, c.word, c.value, c.op, c.pe)
                              : Signal{};
    if (c.count != 0)
        return hand_over(request_kind(launch, true), place_of(c.dest, c.pe), c.source, c.count,
                         c.completes, signal);
    give(signal);
    return Question::none;
}

// The same holds here.
__device__ void forward_strided(const Launch& launch) {
    const Command& c = launch.command;
    const bool puts = c.kind == Kind::put_strided;
    const Place first =
        locate_strided(launch.routine, puts ? c.dest : c.source, c.shape, puts, c.pe);
    const char* const local = static_cast<const char*>(puts ? c.source : c.dest);
    for_each_element(Group::block(), c.shape, puts, first, [&](size_t offset, Place remote) {
        if (puts && !launch.host_buffer) {
            put(Group::thread(), remote, local + offset, c.shape.element, false);
        } else {
            hand_over(request_kind(launch, puts), remote, local + offset, c.shape.element, false);
        }
    });
    quiet(launch.routine, Group::block());
}

// One kernel does them all, so that there is just one to load.
__global__ void obey(const Launch launch) {  // NOLINT(*-unnecessary-value-param)
    const Command& c = launch.command;
    const char* const routine = launch.routine;
    const Group all = Group::block();
    // A stream's quiet covers the host's operations too, and only the proxy knows of those.
    if (state().direct != nullptr && (c.kind == Kind::quiet || c.kind == Kind::sync) && all.leads())
        post(request_for(Request::Kind::fence));
    switch (c.kind) {
        case Kind::put:
        case Kind::get:
        case Kind::put_signal:
            await(all, all.leads() ? forward(launch) : Question::none);
            break;
        case Kind::put_value:
            put(routine, all, c.dest, &c.value, c.count, c.pe, true);
            break;
        case Kind::put_strided:
        case Kind::get_strided:
            forward_strided(launch);
            break;
        case Kind::wait:
            with_integer(c.element, [&](auto zero) {
                using T = decltype(zero);
                all_are_met(watch(routine, static_cast<const T*>(c.dest), c.count, c.ignored, c.op,
                                  static_cast<T>(c.value), static_cast<const T*>(c.source)),
                            true, all);
            });
            break;
        case Kind::quiet:
            quiet(routine, all);
            break;
        case Kind::sync:
            sync(routine, all, c.team, c.completes);
            break;
        case Kind::exchange:
            exchange_by_blocks(launch);
            break;
        case Kind::reduce:
        case Kind::reduce_scatter:
            reduce_by_blocks(launch);
            break;
    }
}

// It ends in a moment whatever comes, since the program may be waiting for all kernels to.
__global__ void move_staged(unsigned most_batches) {
    constexpr unsigned most_polls = 64;
    const Group all = Group::block();
    const GpuWord<uint32_t> runs(state().reserved->mover_runs);
    if (all.leads()) runs.store(1, cuda::memory_order_relaxed);
    for (unsigned batch = 0; batch < most_batches; ++batch) {
        bool has_batch = false;
        for (unsigned poll = 0; all.leads() && !has_batch && poll < most_polls; ++poll) {
            has_batch = try_take_batch(false);
            if (!has_batch) pause();
        }
        if (!all.any(has_batch)) break;
        carry_out_batch(all);
    }
    if (all.leads()) runs.store(0, cuda::memory_order_relaxed);
}

struct Shapes {
    unsigned block = 1;
    unsigned movers_block = 1;
    unsigned most_blocks = 1;
    bool has_proxy = false;
} shapes;

// CUDA loads a kernel at its first use, and may wait for running ones to do so. They could be
// waiting for these.
const char* load_kernels(const State* state) {
    cudaFuncAttributes attributes{};
    int gpu = 0;
    int processors = 0;
    int unused = 0;
    int movers_block = 0;
    // A small block finds room beside the program's.
    for (const cudaError_t result :
         {cudaFuncGetAttributes(&attributes, obey), cudaGetDevice(&gpu),
          cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, gpu),
          cudaOccupancyMaxPotentialBlockSize(&unused, &movers_block, move_staged, 0, 256)}) {
        if (result != cudaSuccess) return Module::explain(result);
    }
    shapes = {static_cast<unsigned>(std::min(attributes.maxThreadsPerBlock, 512)),
              static_cast<unsigned>(movers_block),
              std::min(static_cast<unsigned>(processors), Reserved::most_blocks),
              !state->native_atomics};
    return nullptr;
}
const Module loader(load_kernels);

bool kernels_reach(const void* address) {
    cudaPointerAttributes attributes{};
    return cudaPointerGetAttributes(&attributes, address) == cudaSuccess &&
           attributes.devicePointer == address;
}

// A whole block is for copying, or else for what the host may stage while it waits.
void launch(const char* routine, Launch what, unsigned blocks, cudaStream_t stream) {
    const Kind kind = what.command.kind;
    const bool needs_block = kind >= Kind::exchange ||
                             (shapes.has_proxy && (what.command.completes || kind >= Kind::quiet));
    std::snprintf(what.routine, sizeof what.routine, "%s", routine);
    void* argument = &what;
    expect_done(routine, cudaLaunchKernel(obey, dim3(blocks), dim3(needs_block ? shapes.block : 1),
                                          &argument, 0, stream));
}

// To a mapped PE, a copy engine is quicker, and leaves the cores to the program.
void transfer(const char* routine, Command command, cudaStream_t stream) {
    const bool gets = command.kind == Kind::get;
    void* const mapped = farside_nvshmem_locate(routine, gets ? command.source : command.dest,
                                                command.count, command.pe);
    if (mapped != nullptr && command.count != 0) {
        expect_done(routine,
                    cudaMemcpyAsync(gets ? command.dest : mapped, gets ? mapped : command.source,
                                    command.count, cudaMemcpyDefault, stream));
        command.count = 0;
    }
    if (command.count == 0 && command.kind != Kind::put_signal) return;
    launch(routine,
           {command, false,
            command.count != 0 && !kernels_reach(gets ? command.dest : command.source)},
           1, stream);
}

void transfer_strided(const char* routine, const Command& command, cudaStream_t stream) {
    const bool gets = command.kind == Kind::get_strided;
    const Strided& shape = command.shape;
    // The kernel reports an invalid one.
    const size_t span =
        shape.is_valid() ? shape.span_of(gets ? shape.source_stride : shape.dest_stride) : 0;
    void* const mapped =
        farside_nvshmem_locate(routine, gets ? command.source : command.dest, span, command.pe);
    if (mapped == nullptr || span == 0) {
        launch(routine, {command, false, !kernels_reach(gets ? command.dest : command.source)}, 1,
               stream);
    } else if (const char* const reason = copy_strided(
                   gets ? command.dest : mapped, gets ? mapped : command.source, shape, stream)) {
        fail(routine, "CUDA reports: %s", reason);
    }
}

// A large one has a grid between two syncs. So its blocks need not be resident at once.
void run_collective(const char* routine, const Command& command, cudaStream_t stream) {
    constexpr size_t least_for_a_block = 16384;
    const int members = farside_nvshmem_size(routine, command.team);
    const size_t bytes = command.kind == Kind::exchange
                             ? command.count
                             : bytes_of(command.count, command.element.bytes);
    const size_t from_each =
        command.kind == Kind::reduce ? bytes / static_cast<size_t>(std::max(members, 1)) : bytes;
    const auto blocks =
        static_cast<unsigned>(std::min<size_t>(from_each / least_for_a_block, shapes.most_blocks));
    if (blocks < 2) {
        launch(routine, {command}, 1, stream);
    } else {
        launch(routine, {command::sync(command.team, false)}, 1, stream);
        launch(routine, {command, true}, blocks, stream);
        launch(routine, {command::sync(command.team, true)}, 1, stream);
    }
    // As settle() does in a kernel.
    const int rank = farside_nvshmem_rank(routine, command.team);
    if (command.kind == Kind::reduce_scatter && command.dest == command.source && rank > 0) {
        expect_done(routine, cudaMemcpyAsync(command.dest,
                                             static_cast<char*>(command.dest) +
                                                 (static_cast<size_t>(rank) * bytes),
                                             bytes, cudaMemcpyDefault, stream));
    }
}

}  // namespace

const char* launch_mover(void* stream) {
    unsigned most_batches = 64;
    void* argument = &most_batches;
    return Module::explain(cudaLaunchKernel(move_staged, dim3(1), dim3(shapes.movers_block),
                                            &argument, 0, static_cast<cudaStream_t>(stream)));
}

const char* copy_strided(void* dest, const void* source, const Strided& shape, void* stream) {
    return Module::explain(
        cudaMemcpy2DAsync(dest, static_cast<size_t>(shape.dest_stride) * shape.element, source,
                          static_cast<size_t>(shape.source_stride) * shape.element, shape.element,
                          shape.count, cudaMemcpyDefault, static_cast<cudaStream_t>(stream)));
}

}  // namespace farside::kernel

int farside_nvshmem_enqueue(const char* routine, const farside::kernel::Command* command,
                            cudaStream_t stream) {
    using namespace farside::kernel;
    farside_nvshmem_prepare(routine);
    const Kind kind = command->kind;
    if (kind == Kind::put || kind == Kind::get || kind == Kind::put_signal) {
        transfer(routine, *command, stream);
    } else if (kind == Kind::put_strided || kind == Kind::get_strided) {
        transfer_strided(routine, *command, stream);
    } else if (kind >= Kind::exchange) {
        run_collective(routine, *command, stream);
    } else {
        launch(routine, {*command}, 1, stream);
    }
    return NVSHMEMX_SUCCESS;
}

int farside_nvshmem_finish(const char* routine, cudaStream_t stream) {
    return farside::kernel::expect_done(routine, cudaStreamSynchronize(stream));
}

// Puts and gets in kernels, and the ring that may carry them.

#include <cstdlib>
#include <string>

#include "harness.hpp"

// EXPECT_MAPPED says how many heaps each PE maps.
TEST(pointers_show_the_path) {
    int* const word = stamped<int>(1);
    const char* const expected = std::getenv("EXPECT_MAPPED");
    const int mapped = expected == nullptr ? pes() : std::stoi(expected);
    EXPECT(nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) == mapped);
    EXPECT(nvshmem_ptr(word, me()) == word && nvshmem_ptr(word, pes()) == nullptr);
    run(1, 1, [=] __device__ {
        int count = 0;
        for (int pe = 0; pe < pes(); ++pe) {
            const int* const theirs = static_cast<int*>(nvshmem_ptr(word, pe));
            if (theirs == nullptr) continue;
            EXPECT(*theirs == stamp<int>(pe, 0));
            ++count;
        }
        EXPECT(count == mapped && nvshmem_ptr(&count, me()) == nullptr &&
               nvshmem_ptr(word, -1) == nullptr);
    });
}

TEST(every_type_moves) {
    auto* const all = symmetric<uint64_t>(4 * size_t{32});
    run(1, 1, [=] __device__ {
        uint64_t* room = all;
#define MOVE(type, T)                                                    \
    {                                                                    \
        auto* const cells = reinterpret_cast<T*>(room += 4);             \
        const T two[2] = {static_cast<T>(-2), stamp<T>(me(), 1)};        \
        T back[2] = {};                                                  \
        nvshmem_##type##_p(cells, static_cast<T>(-1), next());           \
        nvshmem_##type##_put(cells + 1, two, 2, next());                 \
        nvshmem_quiet();                                                 \
        nvshmem_##type##_get(back, cells + 2, 2, next());                \
        EXPECT(nvshmem_##type##_g(cells, next()) == static_cast<T>(-1)); \
        EXPECT(back[0] == two[1] && back[1] == 0);                       \
    }
        FARSIDE_NVSHMEM_TYPES(MOVE)  // NOLINT(*-c-arrays)
    });
}

namespace {

// In one of twelve ways, each of which brings this PE the bytes of the one before it.
__device__ void move_by(int way, char* dest, const char* source, size_t bytes) {
    const bool first_warp = threadIdx.x < 32;
    if (way == 0 && thread() == 0) nvshmem_putmem(dest, source, bytes, next());
    if (way == 1 && thread() == 0) nvshmem_put8_nbi(dest, source, bytes, next());
    if (way == 2 && first_warp) nvshmemx_putmem_warp(dest, source, bytes, next());
    if (way == 3 && !first_warp) nvshmemx_char_put_nbi_warp(dest, source, bytes, next());
    if (way == 4) nvshmemx_putmem_block(dest, source, bytes, next());
    if (way == 5) nvshmemx_putmem_nbi_block(dest, source, bytes, next());
    if (way == 6 && thread() == 0) nvshmem_getmem(dest, source, bytes, previous());
    if (way == 7 && thread() == 0) nvshmem_get8_nbi(dest, source, bytes, previous());
    if (way == 8 && !first_warp) nvshmemx_getmem_warp(dest, source, bytes, previous());
    if (way == 9 && first_warp) nvshmemx_char_get_nbi_warp(dest, source, bytes, previous());
    if (way == 10) nvshmemx_getmem_block(dest, source, bytes, previous());
    if (way == 11) nvshmemx_getmem_nbi_block(dest, source, bytes, previous());
}

}  // namespace

struct Shape {
    size_t bytes;
    size_t to;
    size_t from;
};

TEST(every_group_moves_any_size_at_any_alignment) {
    constexpr int ways = 12;
    const char* const source = stamped<char>(100'100);
    for (const Shape shape : {Shape{0, 0, 0},
                              {1, 3, 0},
                              {8, 8, 16},
                              {31, 16, 32},
                              {1007, 4, 12},
                              {1001, 2, 8},
                              {999, 1, 2},
                              {100'003, 32, 16}}) {
        const size_t room = (shape.bytes + 128) / 64 * 64;
        char* const dest = symmetric<char>(ways * room);
        run(1, block_size, [=] __device__ {
            for (int way = 0; way < ways; ++way)
                move_by(way, dest + (static_cast<size_t>(way) * room) + shape.to,
                        source + shape.from, shape.bytes);
        });
        const std::vector<char> got = contents(dest, ways * room);
        for (size_t i = 0; i < got.size(); ++i) {
            const size_t at = (i % room) - shape.to;
            EXPECT(got[i] == (at < shape.bytes ? stamp<char>(previous(), shape.from + at) : 0));
        }
    }
}

TEST(a_blocking_put_frees_its_source_and_a_get_fills_memory_outside_the_heap) {
    constexpr size_t count = 30'000;
    int* const dest = symmetric<int>(count + 100);
    void* outside = nullptr;
    EXPECT(cudaMalloc(&outside, count * sizeof(int)) == cudaSuccess);
    int* const buffer = static_cast<int*>(outside);
    run(1, 1, [=] __device__ {
        for (size_t i = 0; i < count; ++i) buffer[i] = stamp<int>(me(), i);
        nvshmem_int_put(dest + count, buffer, 100, next());
        nvshmem_put32(dest, buffer, count, next());
        for (size_t i = 0; i < count; ++i) buffer[i] = 0;
        nvshmem_quiet();
        nvshmem_get128(buffer, dest, count / 4, next());
        for (size_t i = 0; i < count; ++i) EXPECT(buffer[i] == stamp<int>(me(), i));
    });
    EXPECT(contents(dest + count, 100) == stamps<int>(previous(), 100));
    EXPECT(cudaFree(outside) == cudaSuccess);
}

__device__ void put_and_flag(uint64_t way, long* to, const long* from, size_t count,
                             uint64_t* flag) {
    if (way == 0)
        nvshmemx_long_put_signal_block(to, from, count, flag, 1, NVSHMEM_SIGNAL_SET, next());
    if (way == 1 && thread() >= 32)
        nvshmemx_put64_signal_nbi_warp(to, from, count, flag, 1, NVSHMEM_SIGNAL_ADD, next());
    if (way == 2 && thread() == 0)
        nvshmem_long_put_signal_nbi(to, from, count, flag, 1, NVSHMEM_SIGNAL_ADD, next());
    if (way == 3 && thread() == 0) {
        nvshmem_long_put_nbi(to, from, count, next());
        nvshmem_fence();
        nvshmemx_signal_op(flag, 1, NVSHMEM_SIGNAL_SET, next());
    }
}

TEST(a_flag_follows_a_fence_and_a_signal_its_data) {
    constexpr size_t most = 20'000;
    constexpr uint64_t rounds = 12;
    const long* const source = stamped<long>(most + rounds);
    long* const dest = symmetric<long>(most * rounds);
    auto* const flags = symmetric<uint64_t>(rounds);
    run(1, block_size, [=] __device__ {
        for (uint64_t round = 0; round < rounds; ++round) {
            const size_t count = round < 4 ? 1 : (round < 8 ? 50 : most);  // NOLINT(*-nested-*)
            long* const to = dest + (round * most);
            uint64_t* const flag = flags + round;
            put_and_flag(round % 4, to, source + round, count, flag);
            EXPECT(nvshmem_signal_wait_until(flag, NVSHMEM_CMP_NE, 0) == 1);
            for (size_t i = thread(); i < count; i += threads())
                EXPECT(to[i] == stamp<long>(previous(), round + i));
        }
    });
}

TEST(the_ring_and_its_answers_wrap_around) {
    using farside::kernel::Ring;
    constexpr size_t count = (3 * Ring::slot_count) + 5;
    long* const dest = symmetric<long>(count);
    run(2, block_size, [=] __device__ {
        for (size_t i = thread(); i < count; i += threads())
            nvshmem_long_p(dest + i, stamp<long>(me(), i), next());
        nvshmem_quiet();
        for (size_t i = thread(); i < 2 * Ring::answer_count; i += threads())
            EXPECT(nvshmem_long_g(dest + i, next()) == stamp<long>(me(), i));
    });
    EXPECT(contents(dest, count) == stamps<long>(previous(), count));
}

// One thread takes a slot, and leaves it empty until all others are waiting for room behind it.
TEST(a_full_ring_holds_its_producers_back) {
    using namespace farside::kernel;
    constexpr unsigned producers = 3;
    // None may finish before the ring is full.
    constexpr size_t count = producers * Ring::slot_count;
    long* const dest = symmetric<long>(count);
    run(1, 1 + producers, [=] __device__ {
        if (state().maps_all) return;
        const GpuWord<uint64_t> requests(state().reserved->requests);
        const uint64_t held = thread() == 0 ? requests.fetch_add(1) : 0;
        __syncthreads();
        if (thread() != 0) {
            for (size_t i = thread() - 1; i < count; i += threads() - 1)
                post(request_for(Request::Kind::put_value, place_of(dest + i, next()), 8,
                                 stamp<uint64_t>(me(), i)));
            return;
        }
        const uint64_t when_all_wait = held + Ring::slot_count + threads() - 1;
        while (requests.load() < when_all_wait) farside::kernel::pause();
        for (int i = 0; i < 200; ++i) farside::kernel::pause();
        Ring::Slot& slot = state().ring->slots[held % Ring::slot_count];
        EXPECT(requests.load() == when_all_wait &&
               SystemWord<uint64_t>(slot.filled).load() <= held);
        slot.request = request_for(Request::Kind::fence);
        SystemWord<uint64_t>(slot.filled).store(held + 1, cuda::memory_order_release);
    });
    if (nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) != pes())
        EXPECT(contents(dest, count) == stamps<long>(previous(), count));
}

TEST(a_block_moves_shared_memory) {
    constexpr size_t count = 1003;
    char* const dest = symmetric<char>(count);
    auto* const signal = symmetric<uint64_t>();
    run(1, block_size, [=] __device__ {
        __shared__ char tile[count];  // NOLINT(*-c-arrays)
        for (size_t i = thread(); i < count; i += threads()) tile[i] = stamp<char>(me(), i);
        nvshmemx_putmem_signal_block(dest, tile, count, signal, 1, NVSHMEM_SIGNAL_SET, next());
        nvshmem_signal_wait_until(signal, NVSHMEM_CMP_EQ, 1);
        for (size_t i = thread(); i < count; i += threads()) {
            EXPECT(dest[i] == stamp<char>(previous(), i));
            tile[i] = 0;
        }
        nvshmemx_barrier_all_block();
        nvshmemx_getmem_block(tile, dest, count, next());
        for (size_t i = 0; i < count; ++i) EXPECT(tile[i] == stamp<char>(me(), i));
    });
}

// No kernel is left to take the completions.
TEST(the_hosts_barrier_completes_what_a_kernel_has_started) {
    constexpr size_t count = size_t{1} << 17;
    constexpr size_t parts = 16;
    const auto* const source = stamped<uint64_t>(count);
    auto* const dest = symmetric<uint64_t>(parts * count);
    run(2, 1, [=] __device__ {
        for (size_t part = blockIdx.x; part < parts; part += gridDim.x)
            nvshmem_uint64_put_nbi(dest + (part * count), source, count, next());
    });
    for (size_t part = parts; part != 0; --part)
        EXPECT(contents(dest + (part * count) - 1, 1)[0] == stamp<uint64_t>(previous(), count - 1));
}

#include "bench/measure.hpp"

#include <shmem.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <memory>
#include <random>
#include <stdexcept>

namespace farside::bench {
namespace {

constexpr std::size_t table_words = 8192;
constexpr std::size_t largest = std::size_t{16} << 20;

std::array<long, table_words> global_table;

template <typename T>
auto allocate(std::size_t count) {
    std::unique_ptr<T[], void (*)(void*)> block(  // NOLINT(*-c-arrays)
        static_cast<T*>(shmem_align(4096, count * sizeof(T))), shmem_free);
    if (!block) throw std::runtime_error("the benchmark's buffers do not fit in the heap");
    std::memset(block.get(), 0, count * sizeof(T));
    shmem_barrier_all();
    return block;
}

// The median of 5 samples of at least 4 ms each.
template <typename Round>
double nanoseconds_per(Round round) {
    const auto sample = [&](long rounds) {
        static double elapsed = 0;
        shmem_barrier_all();
        const auto start = std::chrono::steady_clock::now();
        for (long i = 0; i < rounds; ++i) round();
        shmem_barrier_all();
        elapsed = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
                      .count();
        shmem_double_broadcast(SHMEM_TEAM_WORLD, &elapsed, &elapsed, 1, 0);
        return elapsed;
    };
    long rounds = 1;
    sample(rounds);  // takes the page faults
    while (sample(rounds) < 4e6) rounds *= 2;
    std::array<double, 5> samples{};
    std::ranges::generate(samples, [&] { return sample(rounds); });
    std::ranges::sort(samples);
    return samples[samples.size() / 2] / static_cast<double>(rounds);
}

// PE 0 works on PE 1's memory, and the others wait.
template <typename Round>
double one_sided(Round round) {
    return nanoseconds_per([&, active = shmem_my_pe() == 0] {
        if (active) round();
    });
}

Table latency() {
    const auto owner = allocate<long>(1);
    const auto other = allocate<long>(1);
    long* const word = owner.get();
    long* const result = other.get();
    const int me = shmem_my_pe();
    long turn = 0;
    const auto ping_pong = [&] {
        if (me > 1) return;
        ++turn;
        if (me == 0) shmem_long_p(word, turn, 1);
        shmem_long_wait_until(word, SHMEM_CMP_EQ, turn);
        if (me == 1) shmem_long_p(word, turn, 0);
    };
    const auto put_and_quiet = [=] {
        shmem_long_p(word, 1, 1);
        shmem_quiet();
    };
    const auto lock_and_unlock = [=] {
        shmem_set_lock(result);
        shmem_clear_lock(result);
    };
    return {"latency",
            "ns",
            {{"put seen by its target", 8, nanoseconds_per(ping_pong) / 2},
             {"put and quiet", 8, one_sided(put_and_quiet)},
             {"get", 8, one_sided([=] { shmem_long_g(word, 1); })},
             {"fetch-add", 8, one_sided([=] { shmem_long_atomic_fetch_add(word, 1, 1); })},
             {"compare-swap", 8, one_sided([=] { shmem_long_atomic_compare_swap(word, 0, 0, 1); })},
             {"lock and unlock", 8, one_sided(lock_and_unlock)},
             {"barrier", 0, nanoseconds_per(shmem_barrier_all)},
             {"broadcast", 8,
              nanoseconds_per([=] { shmem_long_broadcast(SHMEM_TEAM_WORLD, result, word, 1, 0); })},
             {"sum", 8,
              nanoseconds_per([=] { shmem_long_sum_reduce(SHMEM_TEAM_WORLD, result, word, 1); })}}};
}

Table rate() {
    const auto owner = allocate<long>(table_words);
    long* const table = owner.get();
    std::vector<std::size_t> picks(4096);
    std::ranges::generate(
        picks, [random = std::minstd_rand()]() mutable { return random() % table_words; });
    const auto millions_per_second = [&](auto operation) {
        const double batch = one_sided([&] {
            for (const std::size_t pick : picks) operation(pick);
            shmem_quiet();
        });
        return 1e3 * static_cast<double>(picks.size()) / batch;
    };
    return {"rate",
            "million/s",
            {{"scattered put", 8,
              millions_per_second([=](std::size_t i) { shmem_long_p(table + i, 1, 1); })},
             {"scattered put to globals", 8,
              millions_per_second([](std::size_t i) { shmem_long_p(&global_table[i], 1, 1); })},
             {"scattered get", 8, millions_per_second([=](std::size_t i) {
                  shmem_long_get_nbi(&global_table[i], table + i, 1, 1);
              })},
             {"scattered atomic add", 8, millions_per_second([=](std::size_t i) {
                  shmem_long_atomic_add(table + i, 1, 1);
              })}}};
}

Table bandwidth() {
    const auto to = allocate<double>(largest / sizeof(double));
    const auto from = allocate<double>(largest / sizeof(double));
    Table table{"bandwidth", "GB/s", {}};
    const auto sweep = [&](const char* operation, auto time) {
        for (std::size_t bytes = 64; bytes <= largest; bytes *= 8) {
            table.figures.push_back({operation, bytes, static_cast<double>(bytes) / time(bytes)});
        }
    };
    sweep("put", [&](std::size_t bytes) {
        return one_sided([&] {
            shmem_putmem_nbi(to.get(), from.get(), bytes, 1);
            shmem_quiet();
        });
    });
    sweep("get", [&](std::size_t bytes) {
        return one_sided([&] { shmem_getmem(to.get(), from.get(), bytes, 1); });
    });
    sweep("sum of doubles", [&](std::size_t bytes) {
        return nanoseconds_per([&] {
            shmem_double_sum_reduce(SHMEM_TEAM_WORLD, to.get(), from.get(), bytes / sizeof(double));
        });
    });
    return table;
}

}  // namespace

std::vector<Table> measure() { return {latency(), rate(), bandwidth()}; }

}  // namespace farside::bench

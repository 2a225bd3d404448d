// With no argument, runs the tests. Otherwise runs that scenario.

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "harness.hpp"

void choose_gpu() {
    int count = 0;
    EXPECT(cudaGetDeviceCount(&count) == cudaSuccess);
    EXPECT(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % count) == cudaSuccess);
}

void start() {
    nvshmem_init();
    choose_gpu();
    nvshmem_barrier_all();
}

int main(int argc, char** argv) {
    for (const Case& scenario : scenarios) {
        if (argc != 2 || std::string_view(argv[1]) != scenario.name) continue;
        scenario.body();
        return EXIT_SUCCESS;
    }
    EXPECT(argc == 1 && !tests.empty());
    start();
    for (const Case& test : tests) {
        if (me() == 0) std::puts(test.name);
        test.body();
        for (; !blocks_of_test.empty(); blocks_of_test.pop_back())
            nvshmem_free(blocks_of_test.back());
    }
    nvshmem_finalize();
}

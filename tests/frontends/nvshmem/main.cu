// Runs the scenario of that name, or else the tests whose names start so. --list names the tests.

#include <cstdio>
#include <cstdlib>
#include <cstring>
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

void run_tests(const char* prefix) {
    start();
    int count = 0;
    for (const Case& test : tests) {
        if (std::strncmp(test.name, prefix, std::strlen(prefix)) != 0) continue;
        if (me() == 0) std::puts(test.name);
        test.body();
        ++count;
        for (; !blocks_of_test.empty(); blocks_of_test.pop_back())
            nvshmem_free(blocks_of_test.back());
    }
    EXPECT(count != 0);
    nvshmem_finalize();
}

int main(int argc, char** argv) {
    if (argc == 2 && std::string_view(argv[1]) == "--list") {
        for (const Case& test : tests) std::puts(test.name);
        return EXIT_SUCCESS;
    }
    for (const Case& scenario : scenarios) {
        if (argc != 2 || std::string_view(argv[1]) != scenario.name) continue;
        scenario.body();
        return EXIT_SUCCESS;
    }
    run_tests(argc == 2 ? argv[1] : "");
}

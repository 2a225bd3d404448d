// Latency, message rate and bandwidth from PE 0's kernels to PE 1, which runs none: two PEs on one
// GPU would take turns. It also builds for the tests' double, whose threads are the host's, and for
// NVIDIA's library. With --pair it needs no launcher, and starts both PEs on this host.
//
// usage: oshrun -n 2 nvshmem-bench [BLOCKS THREADS]
//        nvshmem-bench --pair [BLOCKS THREADS]

#include <nvshmem.h>
#include <nvshmemx.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>

constexpr size_t words = size_t{1} << 21;

template <typename Body>
__global__ void repeat(Body body) {  // NOLINT(*-unnecessary-value-param)
    body();
    __syncthreads();
    if (threadIdx.x == 0) nvshmem_quiet();
}

// The median of five launches, after one that warms up.
template <typename Body>
double seconds_for(unsigned blocks, unsigned threads, Body body) {
    std::array<double, 6> times{};
    void* argument = &body;
    for (double& time : times) {
        const auto start = std::chrono::steady_clock::now();
        if (cudaLaunchKernel(repeat<Body>, blocks, threads, &argument, 0, nullptr) != cudaSuccess ||
            cudaDeviceSynchronize() != cudaSuccess)
            nvshmem_global_exit(1);
        time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(times.begin() + 1, times.end());
    return times[3];
}

void measure(uint64_t* data, unsigned blocks, unsigned threads) {
    constexpr int turns = 2000;
    const auto latency = [](const char* name, double seconds) {
        std::printf("%-28s %10.2f us\n", name, seconds / turns * 1e6);
    };
    latency("p and quiet", seconds_for(1, 1, [=] __device__ {
                for (int i = 0; i < turns; ++i) nvshmem_uint64_p(data, 1, 1), nvshmem_quiet();
            }));
    latency("g", seconds_for(1, 1, [=] __device__ {
                for (int i = 0; i < turns; ++i) *data += nvshmem_uint64_g(data + (*data % 2), 1);
            }));
    latency("fetch and add", seconds_for(1, 1, [=] __device__ {
                for (int i = 0; i < turns; ++i)
                    *data += nvshmem_uint64_atomic_fetch_add(data + (*data % 2), 1, 1);
            }));

    // Scattered, so that nothing can join neighbours.
    const double for_values = seconds_for(blocks, threads, [=] __device__ {
        for (size_t i = threadIdx.x + (blockIdx.x * blockDim.x); i < words;
             i += size_t{blockDim.x} * gridDim.x)
            nvshmem_uint64_p(data + (i * 17 % words), i, 1);
    });
    std::printf("%-28s %10.2f million/s\n", "p of 8 bytes", words / for_values / 1e6);

    for (const size_t part : {size_t{512}, size_t{32768}}) {
        const double seconds = seconds_for(blocks, threads, [=] __device__ {
            for (size_t at = blockIdx.x * part; at < words; at += gridDim.x * part)
                nvshmemx_uint64_put_nbi_block(data + at, data + at, part, 1);
        });
        std::printf("put_nbi_block of %-3zu KiB     %10.2f GB/s\n", part / 128,
                    8 * words / seconds / 1e9);
    }
}

// Returns this PE's end of a pipe from PE 0 to PE 1.
int start_pair() {
    std::array<int, 2> ends{};
    const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
    if (child < 0) std::exit(1);
    const int rank = child == 0 ? 1 : 0;
    close(ends[rank == 0 ? 0 : 1]);
    const int end = ends[rank == 0 ? 1 : 0];
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    if (rank == 0) nvshmemx_get_uniqueid(&id);
    if ((rank == 0 ? write(end, &id, sizeof id) : read(end, &id, sizeof id)) != sizeof id)
        std::exit(1);
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    nvshmemx_set_attr_uniqueid_args(rank, 2, &id, &attributes);
    nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes);
    return end;
}

int main(int argc, char** argv) {
    const bool pair = argc > 1 && std::string_view(argv[1]) == "--pair";
    int pipe_end = -1;
    if (pair) {
        --argc, ++argv;
        pipe_end = start_pair();
    } else {
        nvshmem_init();
    }
    const int blocks = argc == 3 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 64;
    const int threads = argc == 3 ? static_cast<int>(std::strtol(argv[2], nullptr, 10)) : 256;
    if (nvshmem_n_pes() != 2 || (argc != 1 && argc != 3) || blocks < 1 || threads < 1) {
        std::fprintf(stderr, "usage: oshrun -n 2 nvshmem-bench [BLOCKS THREADS]\n");
        return 2;
    }
    int gpus = 1;
    cudaGetDeviceCount(&gpus);
    cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus);
    auto* const data = static_cast<uint64_t*>(nvshmem_calloc(words, sizeof(uint64_t)));
    if (data == nullptr) return 1;
    if (nvshmem_my_pe() == 0)
        measure(data, static_cast<unsigned>(blocks), static_cast<unsigned>(threads));
    if (pair) {
        // NVIDIA's barrier is a kernel, so PE 1 waits here until PE 0 has closed the pipe.
        if (char none = 0; nvshmem_my_pe() == 1 && read(pipe_end, &none, 1) != 0) return 1;
        close(pipe_end);
    }
    nvshmem_free(data);
    nvshmem_finalize();
    int status = 0;
    wait(&status);
    return status == 0 ? 0 : 1;
}
